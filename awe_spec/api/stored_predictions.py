"""`awe-spec predictions`."""

from typing import TYPE_CHECKING

from awe_spec.core.errors import AweSpecError
from awe_spec.core.hashing import digest
from awe_spec.core.workspace import Workspace
from awe_spec.inputs.spec_inputs import open_inputs
from awe_spec.models.device import choose_device
from awe_spec.planning.planner import make_plan
from awe_spec.provenance.lock_entries import recorded_spec
from awe_spec.provenance.staleness import changed_inputs
from awe_spec.results.lock import find_result
from awe_spec.results.predictions import Predictions
from awe_spec.runtime.executor import Executor
from awe_spec.runtime.pending import PendingTasks
from awe_spec.runtime.store import Store
from awe_spec.spec.selection import Selection

if TYPE_CHECKING:
    import pandas


def predictions(
    run_id: str, workspace: Workspace | None = None, *, device: str = "auto", progress: bool = True
) -> pandas.DataFrame:
    """A result's test images, with the columns path, label, prediction and confidence.

    It needs the dataset, for the paths. No model runs unless the stored predictions are missing.
    A method without probabilities has no confidence.
    """
    import pandas

    workspace = workspace or Workspace()
    lock, result = find_result(run_id, workspace)
    basis, store = lock.basis_of(result), Store(workspace)
    spec = recorded_spec(basis, workspace, [result.method])
    only = Selection([result.backbone], [] if result.rests_on_other_datasets else [result.dataset])
    precisions = {result.backbone: basis.backbones[result.backbone]["precision"]}
    with workspace.for_reading() as readable:
        inputs = open_inputs(spec, readable, choose_device(device), only, fetch=True, precisions=precisions)
    plan = make_plan(inputs)
    cell = next(each for each in plan.cells if each.label == result.label)
    if changed := changed_inputs(result, cell):
        raise AweSpecError(f"{result.run_id} is stale (changed: {', '.join(changed)}). Run its spec again.")
    cell = cell.settled(result.chosen)
    if (tensors := store.tensors(cell.evaluation.key)) is None:
        with workspace.in_use():
            executor = Executor(PendingTasks(plan.with_cells([cell]), store), store, workspace, progress)
            executor.finish_tasks()
            tensors = executor.tensors(cell.evaluation)
    stored, classes = Predictions.stored(tensors), cell.eval_set.classes
    predicted = stored.top_classes[:, 0].tolist()
    if not digest(predicted).startswith(result.predictions):
        raise AweSpecError(
            f"{result.run_id}: these predictions differ from the recorded ones, as on other hardware. "
            "Run `dvc pull` for the originals, or run the spec again to record these."
        )
    columns = {
        "path": [file.path for file in cell.eval_set.test.files],
        "label": [classes[label] for label in stored.labels.tolist()],
        "prediction": [classes[label] for label in predicted],
        "confidence": float("nan") if stored.confidence is None else stored.confidence,
    }
    return pandas.DataFrame(columns).sort_values("path", ignore_index=True)
