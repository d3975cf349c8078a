"""`awe-spec plan`."""

import shutil
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from awe_spec.core.workspace import Workspace
from awe_spec.data.catalogue.entries import catalogue
from awe_spec.data.catalogue.fetching import download_bytes
from awe_spec.data.splits import AbsentSplits
from awe_spec.execution.backlog import Backlog
from awe_spec.execution.estimate import seconds_for
from awe_spec.execution.fitting import Fit
from awe_spec.execution.parallel.shares import speed_up
from awe_spec.execution.planner import Graph
from awe_spec.execution.selection import Selection
from awe_spec.execution.store import Store
from awe_spec.methods.registry import name_of
from awe_spec.models.device import choose_devices
from awe_spec.spec.fields import Spec
from awe_spec.spec.load import as_spec


@dataclass(frozen=True)
class Plan:
    name: str
    cells: int
    tasks: dict[str, int]
    """Distinct tasks, by kind."""
    to_run: dict[str, int]
    """Those of them that are not cached."""
    trainings: dict[str, int]
    """Distinct fits on shots, by method."""
    trainings_unshared: int
    """How many there would be if every cell trained for itself."""
    images_to_embed: int
    missing_datasets: list[str]
    by_hand: list[str]
    """Those of them that need a login or a password."""
    download_bytes: int
    """For the others."""
    missing_weights: list[str]
    """Not yet used in this workspace, so they may need downloading."""
    device: str
    precision: dict[str, str]
    gflop: float
    seconds: float
    disk_bytes: int
    free_bytes: int


def plan(
    spec: Spec | str | Path,
    workspace: Workspace | None = None,
    *,
    device: str = "auto",
    only: Selection | None = None,
) -> Plan:
    """Say what `run` would do. Nothing is trained, downloaded or written to the registry."""
    spec, workspace = as_spec(spec), workspace or Workspace()
    devices = choose_devices(device)
    with workspace.for_reading() as readable:
        graph = Graph(spec, readable, devices[0], only or Selection(), commit=False)
    backlog = Backlog(graph, Store(workspace))
    trainings = {
        task.key: name_of(task.method)
        for task in graph.tasks
        if isinstance(task, Fit) and "shots" in task.data
    }
    absent = [catalogue()[name] for name, splits in graph.opened.items() if isinstance(splits, AbsentSplits)]
    return Plan(
        name=spec.name,
        cells=len(graph.cells),
        tasks=dict(Counter(task.kind for task in graph.tasks)),
        to_run=dict(Counter(task.kind for task in backlog.tasks)),
        trainings=dict(Counter(trainings.values())),
        trainings_unshared=sum(
            isinstance(task, Fit) and task.key in trainings and task.text is cell.score.fit.text
            for cell in graph.cells
            if cell.eval_set is cell.dataset
            for task in cell.tasks
        ),
        images_to_embed=sum(backlog.embeddings.values()),
        missing_datasets=[entry.name for entry in absent],
        by_hand=[entry.name for entry in absent if entry.steps],
        download_bytes=sum(download_bytes(entry, workspace.data) for entry in absent if not entry.steps),
        missing_weights=[name for name, source in graph.sources.items() if not source.backbone.weights.path],
        device=", ".join(map(str, devices)),
        precision={name: source.backbone.precision for name, source in graph.sources.items()},
        gflop=backlog.gflop(),
        seconds=seconds_for(backlog, speed_up(graph, len(devices))),
        disk_bytes=backlog.disk_bytes(),
        free_bytes=shutil.disk_usage(workspace.root).free,
    )
