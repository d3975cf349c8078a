"""What shards must settle among themselves, since no process is over them."""

from pathlib import Path

from awe_spec.core.errors import AweSpecError
from awe_spec.core.hashing import digest
from awe_spec.core.notes import read_note, write_note
from awe_spec.core.workspace import Workspace
from awe_spec.execution.claims import live_claims
from awe_spec.execution.fitting import Fit
from awe_spec.execution.planner import Graph
from awe_spec.execution.store import Store


def agree_on_precision(graph: Graph, workspace: Workspace) -> None:
    """Shards that resolve `auto` differently would each wait for tasks that no other computes."""
    own = {name: source.backbone.precision for name, source in graph.sources.items()}
    with workspace.lock("shard-precisions"):
        agreed = own | (read_note(_precisions_file(graph, workspace)) or {})
        write_note(_precisions_file(graph, workspace), agreed)
    for name, precision in own.items():
        if agreed[name] != precision:
            raise AweSpecError(
                f"Another shard of {graph.spec.name} runs {name} in {agreed[name]}, and this device would "
                f"use {precision}. Use one kind of device, or give every shard --set protocol.precision=fp32."
            )


def tidy_up(graph: Graph, workspace: Workspace, store: Store) -> None:
    """For the last shard. A checkpoint that one shard made and another read was dropped by neither."""
    _precisions_file(graph, workspace).unlink(missing_ok=True)
    if not graph.spec.protocol.keep_checkpoints:
        fits = {task.key for task in graph.tasks if isinstance(task, Fit)}
        for key in fits - live_claims(workspace).tensors:
            store.drop_tensors(key)


def _precisions_file(graph: Graph, workspace: Workspace) -> Path:
    return workspace.cache / "shards" / f"{digest(graph.spec.resolved())[:32]}.json"
