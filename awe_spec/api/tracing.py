"""From a run id back to what it rested on: `awe-spec lineage`, and its checkpoint."""

from typing import Any

from awe_spec.core.errors import AweSpecError, ModelError
from awe_spec.core.workspace import Workspace
from awe_spec.inputs.backbones import open_backbone
from awe_spec.methods.predictor import Predictor
from awe_spec.models.device import choose_device
from awe_spec.provenance.judging import judged_as_recorded
from awe_spec.provenance.lock_entries import recorded_spec
from awe_spec.results.lock import Lock, Result, find_result
from awe_spec.results.rows import Row
from awe_spec.runtime.store import Store


def lineage(run_id: str, workspace: Workspace | None = None) -> dict[str, Any]:
    """Everything recorded about one result, and whether it has gone stale."""
    workspace = workspace or Workspace()
    lock, result = find_result(run_id, workspace)
    judged, _ = judged_as_recorded(lock.model_copy(update={"results": [result]}), workspace)
    marked = judged.results[0].model_copy(update={"basis": result.basis})
    return _lineage(lock, marked, workspace)


def _lineage(lock: Lock, result: Result, workspace: Workspace) -> dict[str, Any]:
    basis = lock.basis_of(result)
    manifests = f"registry/splits/{result.dataset}"
    data = {"manifest": f"{manifests}/dataset.json", "digest": basis.datasets[result.dataset].manifest}
    if result.shots and "shot_lists" not in basis.dataset(result.dataset):
        data["shots"] = f"the first {result.shots} of each class in {manifests}/seed-{result.seed}.json"
    file = Store(workspace).tensor_file(result.checkpoint)
    return {
        "result": result.model_dump(include=set(Row.model_fields), exclude_none=True),
        "spec": lock.name,
        "backbone": {"name": result.backbone} | basis.backbones[result.backbone],
        "dataset": basis.dataset(result.dataset) | data,
        "method": lock.settings_of(result),
        "plugins": basis.plugins.get(result.method, []),
        "metrics": result.metrics,
        "borrowed_from": result.borrowed_from,
        "started_from": result.started_from,
        "curves": {role: lock.curves[key] for role, key in result.curves.items()},
        "checkpoint": {
            "key": result.checkpoint,
            "file": file.relative_to(workspace.root).as_posix() if file else None,
            "shared_with": [
                each.run_id
                for each in lock.results
                if each.checkpoint == result.checkpoint and each.label != result.label
            ],
        },
        "inputs": result.inputs,
        "environments": [lock.environments[key] for key in result.environments],
    }


def load_checkpoint(run_id: str, workspace: Workspace | None = None, *, device: str = "auto") -> Predictor:
    """The model that gave a result, at its alpha. It needs the backbone's weights but no dataset."""
    workspace = workspace or Workspace()
    lock, result = find_result(run_id, workspace)
    state = Store(workspace).tensors(result.checkpoint)
    if state is None:
        raise AweSpecError(
            f"The checkpoint of {result.run_id} is missing or damaged. "
            f"Run `dvc pull`, or run {lock.name} again with protocol.keep_checkpoints on."
        )
    basis = lock.basis_of(result)
    pinned = basis.backbones[result.backbone]
    spec = recorded_spec(basis, workspace, [result.method])
    with workspace.for_reading() as readable:
        backbone = open_backbone(
            result.backbone, spec.base, readable, choose_device(device), pinned["precision"], fetch=True
        ).backbone
    for part, sha256 in zip(
        backbone.parts, [pinned["sha256"], *pinned.get("joined_sha256", ())], strict=True
    ):
        if part.weights.sha256 != sha256:
            raise ModelError(
                f"{part.weights.path}: not the weights that {result.run_id} was trained from. Restore them."
            )
    fitted_on = result.fitted_on or result.dataset
    method = spec.entries[0].candidate(result.chosen).method.for_dataset(fitted_on.partition("/")[0])
    provenance = {
        key: value
        for key, value in _lineage(lock, result, workspace).items()
        if key in ("result", "spec", "backbone", "method", "inputs", "environments")
    }
    return Predictor(
        backbone,
        method,
        state,
        1.0 if result.alpha is None else result.alpha,
        basis.datasets[fitted_on].classes,
        provenance,
        seed=result.seed,
    )
