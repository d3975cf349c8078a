"""Which stored outputs each spec needs, noted when it runs so that cleaning needs no data."""

import os
from dataclasses import dataclass, field

from awe_spec.core.errors import AweSpecError
from awe_spec.core.hashing import digest
from awe_spec.core.notes import read_note, write_note
from awe_spec.core.workspace import Workspace
from awe_spec.execution.fitting import Fit
from awe_spec.execution.planner import Graph
from awe_spec.results.lock import SUFFIX

_KINDS = ("records", "tensors", "features")


@dataclass
class Claims:
    records: set[str] = field(default_factory=set)
    tensors: set[str] = field(default_factory=set)
    features: set[str] = field(default_factory=set)


def record_claim(graph: Graph, workspace: Workspace, hardware: str, is_slice: bool) -> None:
    spec = graph.spec
    file = os.path.relpath(spec.file, workspace.root) if spec.file else None
    keep = spec.protocol.keep_checkpoints
    needed = {
        "records": {task.key for task in graph.tasks},
        "tensors": {task.key for task in graph.tasks if keep or not isinstance(task, Fit)},
        "features": {source.key for source in graph.sources.values()},
    }
    # A trial with --set, or on other hardware, must not release what the spec as written needs.
    path = workspace.cache / "claims" / f"{digest([spec.name, file, spec.overridden, hardware])[:32]}.json"
    with workspace.lock("claims"):
        earlier = (is_slice and read_note(path)) or {}
        merged = {kind: sorted(keys.union(earlier.get(kind, ()))) for kind, keys in needed.items()}
        write_note(path, {"name": spec.name, "file": file} | merged)


def live_claims(workspace: Workspace) -> Claims:
    """Those of every spec whose file, or whose results, are still there."""
    claims = Claims()
    for path in (workspace.cache / "claims").glob("*.json"):
        if (claim := read_note(path)) is None:
            raise AweSpecError(
                f"{path}: damaged, so what its spec needs is unknown. Run your specs again first."
            )
        if (claim["file"] and (workspace.root / claim["file"]).is_file()) or (
            workspace.results / f"{claim['name']}{SUFFIX}"
        ).is_file():
            for kind in _KINDS:
                getattr(claims, kind).update(claim[kind])
    return claims
