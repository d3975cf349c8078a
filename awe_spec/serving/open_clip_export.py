"""A fine-tuned or interpolated tower, in a whole model that open_clip loads."""

from pathlib import Path

from awe_spec.core.errors import ModelError
from awe_spec.core.files import write_json
from awe_spec.core.tensor_files import save_tensors
from awe_spec.methods.predictor import Predictor
from awe_spec.methods.registry import name_of
from awe_spec.models.weights import CONFIG_FILE, WEIGHTS_FILE
from awe_spec.serving.destination import CARD, Layout
from awe_spec.serving.model_folder import card_of
from awe_spec.serving.plain_model import PlainModel
from awe_spec.serving.stored_encoders import FILES, save_open_clip

_VERSION, _HEAD = 1, "head.safetensors"
OPEN_CLIP_FOLDER = Layout(
    "an export for open_clip", frozenset({CARD, CONFIG_FILE, WEIGHTS_FILE, _HEAD}), frozenset(FILES)
)


def tuned_tower(classifier: Predictor) -> PlainModel:
    """Raises unless training changed the image tower."""
    if not (plain := PlainModel.of(classifier)).offsets:
        raise ModelError(
            f"{name_of(classifier.method)} leaves the image tower as it was published, so there is none to "
            "export. Use --format onnx, or a method that fine-tunes, such as calibrated-ft."
        )
    return plain


def write_open_clip(classifier: Predictor, folder: Path) -> None:
    """The classifier must be on the CPU, with its text tower. CLIP has no place for the head."""
    plain, backbone = tuned_tower(classifier), classifier.backbone
    save_open_clip(folder, backbone.weights, plain.moved(backbone.model.state_dict()), with_text=True)
    save_tensors(folder / _HEAD, {"weight": plain.weight, "bias": plain.bias})
    write_json(folder / CARD, {"format": "open-clip"} | card_of(classifier, _VERSION))
