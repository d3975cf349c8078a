"""A classifier as a folder that needs nothing else: no network, no workspace and no pickle."""

import json
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import awe_spec
from awe_spec.core.errors import DataError, ModelError, first_few
from awe_spec.core.files import read_versioned, write_json, write_text
from awe_spec.core.tensor_files import DamagedFileError, checksum, load_tensors, save_tensors
from awe_spec.core.workspace import Workspace
from awe_spec.methods.predictor import Predictor
from awe_spec.methods.registry import available, name_of
from awe_spec.models.backbone import Backbone
from awe_spec.models.device import choose_device
from awe_spec.models.encoders.families import choose_precision
from awe_spec.models.weights import CONFIG_FILE, WEIGHTS_FILE, from_folder
from awe_spec.serving.origin import succeeds
from awe_spec.serving.staging import readable, recover, staged

MODEL_VERSION = 1
_CARD, _CHECKPOINT, _BACKBONE = "model.json", "checkpoint.safetensors", "backbone"
_DESKTOP_FILES = (".DS_Store", "Thumbs.db", "desktop.ini")
_FOR_MLFLOW = {
    "MLmodel": json.dumps(
        {"flavors": {"python_function": {"loader_module": "awe_spec.serving.mlflow_model", "data": _CARD}}}
    ),
    "requirements.txt": "# Install awe-spec and any plug-in yourself. Serve with --env-manager local.\n",
}


def check_destination(folder: Path) -> None:
    """The folder must be writable, and hold nothing but an earlier model."""
    if Path.cwd().is_relative_to(real := folder.resolve()):
        raise ModelError(f"{real}: is the current folder, which a model would replace. Name a new one.")
    recover(real)
    ours = {
        _CARD,
        _CHECKPOINT,
        _BACKBONE,
        f"{_BACKBONE}/{CONFIG_FILE}",
        f"{_BACKBONE}/{WEIGHTS_FILE}",
        *_FOR_MLFLOW,
    }
    present = {
        path.relative_to(folder).as_posix()
        for path in (*folder.glob("*"), *folder.glob(f"{_BACKBONE}/*"))
        if path.name not in _DESKTOP_FILES and not path.name.startswith("._")
    }
    if folder.is_file() or (present and present != ours):
        found = first_few(sorted(present - ours or present)) or "a file"
        raise ModelError(
            f"{folder}: holds something other than a model ({found}). Name a new or empty folder."
        )
    try:  # the model is built beside its place, and then renamed
        tempfile.TemporaryFile(dir=next(each for each in real.parents if each.exists())).close()
    except OSError as cause:
        raise ModelError(f"{folder}: cannot be written ({cause.strerror}). Name another folder.") from None


def refuse_unrelated(folder: Path, classes: Sequence[str], provenance: Mapping[str, Any]) -> None:
    """Raise if `folder` has a model, unless a model with these classes and provenance succeeds it."""
    if not (folder / _CARD).exists():
        return
    try:
        card = read_versioned(folder / _CARD, MODEL_VERSION)
    except DataError:
        card = {}
    if not succeeds(card, classes, provenance):
        of = (
            f" of {first_few(list(map(str, names)))}"
            if isinstance(names := card.get("classes"), list)
            else ""
        )
        raise ModelError(
            f"{folder}: holds a model{of} that is not known to come from the same photos or result. "
            "Name another folder, or replace it with --replace (in Python, replace=True)."
        )


def save_model(
    classifier: Predictor, folder: Path, workspace: Workspace | None = None, *, replace: bool = False
) -> None:
    """`replace` allows an unrelated model to be replaced. Other files never are."""
    check_destination(folder := folder.resolve())
    weights = classifier.backbone.weights
    with staged(folder, workspace or Workspace()) as scratch:
        if not replace:
            refuse_unrelated(folder, classifier.classes, classifier.provenance)
        write_json(
            scratch / _BACKBONE / CONFIG_FILE,
            {"model_cfg": weights.config, "preprocess_cfg": weights.preprocess},
        )
        shutil.copyfile(weights.path, scratch / _BACKBONE / WEIGHTS_FILE)
        card = {
            "version": MODEL_VERSION,
            "written_by": f"awe-spec {awe_spec.__version__}",
            "classes": classifier.classes,
            "method": name_of(classifier.method),
            "settings": classifier.method.model_dump(mode="json"),
            "alpha": classifier.alpha,
            "temperature": classifier.temperature,
            "precision": classifier.backbone.precision,
            "backbone_sha256": weights.sha256,
            "checkpoint_checksum": save_tensors(scratch / _CHECKPOINT, classifier.state),
            "provenance": classifier.provenance,
        }
        write_json(scratch / _CARD, card)
        for name, text in _FOR_MLFLOW.items():
            write_text(scratch / name, text)


def load_model(folder: str | Path, device: str = "auto") -> Predictor:
    """Open a folder that `fit` or `export` wrote."""
    folder = readable(Path(folder))
    if not (folder / _CARD).is_file():
        raise ModelError(
            f"{folder}: has no {_CARD}. Name a folder that `awe-spec fit` or `awe-spec export` wrote."
        )
    card, weights, chosen = (
        read_versioned(folder / _CARD, MODEL_VERSION),
        from_folder(folder / _BACKBONE),
        choose_device(device),
    )
    try:
        if card["method"] not in available():
            raise ModelError(
                f"{folder}: needs the method '{card['method']}'. Install the plug-in that has it."
            )
        state = load_tensors(folder / _CHECKPOINT)
        if (weights.sha256, checksum(state)) != (card["backbone_sha256"], card["checkpoint_checksum"]):
            raise DamagedFileError(folder)
        # bf16 is kept only where the hardware has it. Emulating it is slower and less exact than fp32.
        precision = choose_precision(
            "auto" if card["precision"] == "bf16" else "fp32", weights.config, chosen
        )
        method = available()[card["method"]][0].model_validate(card["settings"])
        return Predictor(
            Backbone(weights, chosen, precision, predicts_only=True),
            method,
            state,
            card["alpha"],
            card["classes"],
            card["provenance"],
            card["temperature"],
            card["provenance"].get("result", {"seed": 1})["seed"],  # `fit` always uses seed 1
        )
    except DamagedFileError, KeyError, ValueError:
        raise ModelError(
            f"{folder}: its files are damaged, or do not belong together. Copy or export it again."
        ) from None
