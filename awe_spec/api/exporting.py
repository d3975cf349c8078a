"""`awe-spec export`."""

import dataclasses
from pathlib import Path
from typing import Literal

from awe_spec.api.tracing import load_checkpoint
from awe_spec.core.errors import AweSpecError, ModelError, suggest
from awe_spec.core.workspace import Workspace
from awe_spec.inputs.backbones import open_backbone
from awe_spec.methods.predictor import Predictor
from awe_spec.results.lock import find_result
from awe_spec.serving.destination import check_destination, refuse_unrelated, writing_model
from awe_spec.serving.model_folder import MODEL_FOLDER, load_model, save_model
from awe_spec.serving.onnx_export import ONNX_FOLDER, write_onnx
from awe_spec.serving.open_clip_export import OPEN_CLIP_FOLDER, tuned_tower, write_open_clip

_LAYOUTS = {"awe-spec": MODEL_FOLDER, "onnx": ONNX_FOLDER, "open-clip": OPEN_CLIP_FOLDER}


def export(
    run_id: str | Path,
    out: str | Path,
    workspace: Workspace | None = None,
    *,
    format: Literal["awe-spec", "onnx", "open-clip"] = "awe-spec",
    replace: bool = False,
) -> Path:
    """Write a result's model, or the one in a model folder, as a self-contained folder.

    `replace` lets it replace an unrelated model.
    """
    workspace, out = workspace or Workspace(), Path(out)
    if format not in _LAYOUTS:
        raise AweSpecError(f"There is no format '{format}'. {suggest(format, _LAYOUTS)}")
    check_destination(out, _LAYOUTS[format])
    if Path(run_id).exists() or not str(run_id).isalnum():
        if Path(run_id).resolve() == out.resolve():
            raise ModelError(f"{out}: is the model to export. Name another folder for --out.")
        classifier = load_model(run_id, "cpu")
    else:
        classifier = _model_of_result(str(run_id), out, workspace, replace)
    with workspace.for_reading() as readable:
        if format == "awe-spec":
            save_model(classifier, out, readable, replace=replace)
            return out
        if format == "open-clip":
            tuned_tower(classifier)  # refuses before anything is fetched
            classifier = _with_text(classifier, readable)
        with writing_model(classifier, out, _LAYOUTS[format], readable, replace) as scratch:
            (write_onnx if format == "onnx" else write_open_clip)(classifier, scratch)
    return out


def _model_of_result(run_id: str, out: Path, workspace: Workspace, replace: bool) -> Predictor:
    result = find_result(run_id, workspace)[1]
    if not replace:
        refuse_unrelated(out, [], {"result": {"run_id": result.run_id}})
    classifier = load_checkpoint(run_id, workspace, device="cpu")
    if not classifier.method.classifies_new_images:
        raise AweSpecError(
            f"{run_id} only labels the test images that it saw, so there is no model to export. "
            "Try frolic-plus."
        )
    return classifier


def _with_text(classifier: Predictor, workspace: Workspace) -> Predictor:
    """A model folder has no text tower, so that comes from the backbone that the model was fitted on."""
    own, provenance = classifier.backbone, classifier.provenance
    if not own.lacks_text:
        return classifier
    name = provenance.get("result", provenance).get("backbone", "")
    remedy = f"The export needs the text tower of {name}, with its weights where they were for the fit."
    try:
        whole = open_backbone(name, Path.cwd(), workspace, own.device, own.precision, fetch=True).backbone
    except ModelError as cause:
        raise ModelError(f"{cause} {remedy}") from None
    if whole.weights.sha256 != own.weights.sha256:
        raise ModelError(f"{whole.weights.path}: not the weights that the model was fitted on. {remedy}")
    return dataclasses.replace(classifier, backbone=whole)
