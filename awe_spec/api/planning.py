"""`awe-spec plan`."""

import shutil
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from awe_spec.core.workspace import Workspace
from awe_spec.data.catalogue.entries import catalogue
from awe_spec.data.catalogue.fetching import download_bytes
from awe_spec.data.splits import AbsentSplits
from awe_spec.inputs.spec_inputs import open_inputs
from awe_spec.methods.registry import name_of
from awe_spec.models.backbone_names import model_names
from awe_spec.models.device import Precision, choose_devices
from awe_spec.models.downloads import Download, downloads_for
from awe_spec.planning.planner import make_plan
from awe_spec.runtime.estimate import seconds_for
from awe_spec.runtime.pending import PendingTasks
from awe_spec.runtime.precision import precisions_of
from awe_spec.runtime.store import Store
from awe_spec.spec.fields import Spec
from awe_spec.spec.load import as_spec
from awe_spec.spec.selection import Selection
from awe_spec.tasks.fit import Fit


@dataclass(frozen=True)
class PlanSummary:
    """What a run would do, and what it would take."""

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
    tied_to_classes: list[str]
    """The methods that get no result on new classes or transfer targets."""
    images_to_embed: int
    missing_datasets: list[str]
    by_hand: list[str]
    """Those of them that need a login or a password."""
    download_bytes: int
    """For the others."""
    missing_weights: list[str]
    """Not yet used in this workspace, so they may need downloading."""
    device: str
    precision: dict[str, Precision]
    gflop: float
    seconds: float
    disk_bytes: int
    free_bytes: int

    def weight_downloads(self) -> list[Download]:
        """Those of the missing weights that this machine lacks. It asks the hub for their sizes."""
        names = (name for backbone in self.missing_weights for name in model_names(backbone))
        return downloads_for(names)


def plan(
    spec: Spec | str | Path,
    workspace: Workspace | None = None,
    *,
    device: str = "auto",
    only: Selection | None = None,
) -> PlanSummary:
    """Say what `run` would do. Nothing is trained, downloaded or written to the registry."""
    spec, workspace = as_spec(spec), workspace or Workspace()
    devices = choose_devices(device)
    with workspace.for_reading() as readable:
        inputs = open_inputs(spec, readable, devices[0], only, fetch=False)
    planned = make_plan(inputs)
    pending = PendingTasks(planned, Store(workspace))
    trainings = {
        task.key: name_of(task.method)
        for task in planned.tasks
        if isinstance(task, Fit) and "shots" in task.data
    }
    # What a cell takes from another dataset would be shared by anyone, so that use is not counted.
    own_uses = Counter(
        task.key
        for cell in planned.cells
        if cell.eval_set is cell.fitted_on
        for task in cell.tasks
        if isinstance(task, Fit) and task.text.title == cell.evaluation.fit.text.title
    )
    absent = [
        catalogue()[name] for name, splits in inputs.datasets.items() if isinstance(splits, AbsentSplits)
    ]
    return PlanSummary(
        name=spec.name,
        cells=len(planned.cells),
        tasks=dict(Counter(task.kind for task in planned.tasks)),
        to_run=dict(Counter(task.kind for task in pending.tasks)),
        trainings=dict(Counter(trainings.values())),
        trainings_unshared=sum(max(1, own_uses[key]) for key in trainings),
        tied_to_classes=spec.grid()["tied_to_classes"],
        images_to_embed=sum(pending.embeddings.values()),
        missing_datasets=[entry.name for entry in absent],
        by_hand=[entry.name for entry in absent if entry.steps],
        download_bytes=sum(download_bytes(entry, workspace.data) for entry in absent if not entry.steps),
        missing_weights=[
            name
            for name, source in inputs.backbones.items()
            if not all(part.weights.path for part in source.backbone.parts)
        ],
        device=", ".join(map(str, devices)),
        precision=precisions_of(planned),
        gflop=pending.gflop(),
        seconds=seconds_for(pending, planned.speed_up_on(len(devices))),
        disk_bytes=pending.disk_bytes(),
        free_bytes=shutil.disk_usage(workspace.root).free,
    )
