"""A classifier as a folder that needs nothing else: no network, no workspace and no pickle."""

import json
from dataclasses import replace as changed
from pathlib import Path
from typing import Any

import numpy as np

import awe_spec
from awe_spec.core.errors import ModelError
from awe_spec.core.files import read_versioned, write_json, write_text
from awe_spec.core.tensor_files import DamagedFileError, Tensors, checksum, load_tensors, save_tensors
from awe_spec.core.workspace import Workspace
from awe_spec.methods.predictor import Predictor
from awe_spec.methods.registry import available, name_of
from awe_spec.models.device import choose_device
from awe_spec.models.familiarity import Familiarity
from awe_spec.serving.destination import CARD, Layout, writing_model
from awe_spec.serving.staging import readable
from awe_spec.serving.stored_encoders import FILES, FOLDERS, load_encoders, save_encoders

MODEL_VERSION = 2
REVIEW = "review.html"
_CHECKPOINT, _FAMILIAR = "checkpoint.safetensors", "familiar.safetensors"
_FOR_MLFLOW = {
    "MLmodel": json.dumps(
        {"flavors": {"python_function": {"loader_module": "awe_spec.serving.mlflow_model", "data": CARD}}}
    ),
    "requirements.txt": "# Install awe-spec and any plug-in yourself. Serve with --env-manager local.\n",
}
MODEL_FOLDER = Layout(
    "a model",
    frozenset({CARD, _CHECKPOINT, FOLDERS[0], *_FOR_MLFLOW}),
    frozenset({REVIEW, _FAMILIAR, *FOLDERS, *(f"{folder}/{file}" for folder in FOLDERS for file in FILES)}),
)


def save_model(
    classifier: Predictor,
    folder: Path,
    workspace: Workspace | None = None,
    *,
    replace: bool = False,
    review: str | None = None,
) -> None:
    """`replace` allows an unrelated model to be replaced. `review` is the page that `fit` made."""
    with writing_model(classifier, folder, MODEL_FOLDER, workspace, replace) as scratch:
        familiarity = classifier.familiarity
        card = card_of(classifier, MODEL_VERSION) | {
            "settings": classifier.method.model_dump(mode="json"),
            "temperature": classifier.temperature,
            "precision": classifier.backbone.precision,
            "encoders": save_encoders(classifier.backbone, scratch, with_text=_runs_text(classifier)),
            "checkpoint_checksum": save_tensors(scratch / _CHECKPOINT, classifier.state),
            "familiarity": familiarity
            and {
                "threshold": familiarity.threshold,
                "neighbours": familiarity.neighbours,
                "checksum": save_tensors(scratch / _FAMILIAR, {"photos": familiarity.photos}),
            },
        }
        write_json(scratch / CARD, card)
        for name, text in (_FOR_MLFLOW | ({REVIEW: review} if review else {})).items():
            write_text(scratch / name, text)


def card_of(classifier: Predictor, version: int) -> dict[str, Any]:
    """What `model.json` has in every format."""
    return {
        "version": version,
        "written_by": f"awe-spec {awe_spec.__version__}",
        "classes": classifier.classes,
        "method": name_of(classifier.method),
        "alpha": classifier.alpha,
        "provenance": classifier.provenance,
    }


def _runs_text(classifier: Predictor) -> bool:
    """Found by trying, so that no method, and no plug-in, has to declare it."""
    trial = changed(classifier, backbone=classifier.backbone.without_text())
    try:
        trial.probabilities(np.full((32, 32, 3), 128, np.uint8))
    except Exception:  # a method may reach for the missing tower in any way
        return not classifier.backbone.lacks_text
    return False


def load_model(folder: str | Path, device: str = "auto") -> Predictor:
    """Open a folder that `fit` or `export` wrote."""
    folder = readable(Path(folder))
    if not (folder / CARD).is_file():
        raise ModelError(
            f"{folder}: has no {CARD}. Name a folder that `awe-spec fit` or `awe-spec export` wrote."
        )
    card, chosen = read_versioned(folder / CARD, MODEL_VERSION), choose_device(device)
    if "format" in card:
        raise ModelError(f"{folder}: was exported for {card['format']}. Name the model that it came from.")
    try:
        if card["method"] not in available():
            raise ModelError(
                f"{folder}: needs the method '{card['method']}'. Install the plug-in that has it."
            )
        familiar = card.get("familiarity")
        return Predictor(
            load_encoders(folder, card, chosen),
            available()[card["method"]][0].model_validate(card["settings"]),
            _tensors(folder / _CHECKPOINT, card["checkpoint_checksum"]),
            card["alpha"],
            card["classes"],
            card["provenance"],
            card["temperature"],
            card["provenance"].get("result", {"seed": 1})["seed"],  # `fit` always uses seed 1
            familiar
            and Familiarity(
                _tensors(folder / _FAMILIAR, familiar["checksum"])["photos"],
                familiar["threshold"],
                familiar["neighbours"],
            ),
        )
    except DamagedFileError, KeyError, TypeError, ValueError:
        raise ModelError(
            f"{folder}: its files are damaged, or do not belong together. Copy or export it again."
        ) from None


def _tensors(path: Path, expected: str) -> Tensors:
    if checksum(tensors := load_tensors(path)) != expected:
        raise DamagedFileError(path)
    return tensors
