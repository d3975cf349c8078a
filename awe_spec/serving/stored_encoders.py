"""The pretrained models in a model folder: a subfolder each, in the form that open_clip saves."""

import shutil
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor

from awe_spec.core.files import read_json, write_json
from awe_spec.core.tensor_files import DamagedFileError
from awe_spec.models.backbone import Backbone, joined
from awe_spec.models.backbone_names import FOLDER_PREFIX, MAX_MODELS, is_timm
from awe_spec.models.encoders.families import choose_precision
from awe_spec.models.encoders.tokenizers import TOKENIZER_FILES, siglip_tokenizer_folder
from awe_spec.models.weights import CONFIG_FILE, WEIGHTS_FILE, Weights, from_folder

FOLDERS = ("backbone", *(f"backbone-{number}" for number in range(2, MAX_MODELS + 1)))
FILES = (CONFIG_FILE, WEIGHTS_FILE, *TOKENIZER_FILES)


def save_encoders(backbone: Backbone, folder: Path, with_text: bool) -> list[dict[str, Any]]:
    """Returns what `load_encoders` needs to know of each."""
    entries = []
    for name, part in zip(FOLDERS, backbone.parts, strict=False):
        has_text = with_text and part is backbone.parts[0]
        state = part.model.state_dict() if has_text else part.model.visual.state_dict(prefix="visual.")
        save_open_clip(folder / name, part.weights, {key: _compact(state[key]) for key in state}, has_text)
        architecture = part.weights.architecture
        entries.append(
            {
                "timm": architecture if is_timm(architecture) else None,
                "has_text": has_text,
                "original_sha256": part.weights.sha256,
                "crc32": _crc32(folder / name / WEIGHTS_FILE),
            }
        )
    return entries


def save_open_clip(folder: Path, weights: Weights, state: Mapping[str, Tensor], with_text: bool) -> None:
    """The configuration of `weights`, with these tensors."""
    write_json(folder / CONFIG_FILE, {"model_cfg": weights.config, "preprocess_cfg": weights.preprocess})
    # A text tower may use one tensor twice, which safetensors refuses.
    plain = {name: each.to("cpu", copy=with_text).contiguous() for name, each in state.items()}
    save_file(plain, folder / WEIGHTS_FILE)
    shutil.copymode(folder / CONFIG_FILE, folder / WEIGHTS_FILE)  # safetensors makes private files
    if with_text and (source := siglip_tokenizer_folder(weights.architecture, weights.config["text_cfg"])):
        for name in TOKENIZER_FILES:
            shutil.copyfile(source / name, folder / name)


def load_encoders(folder: Path, card: Mapping[str, Any], device: torch.device) -> Backbone:
    """Raises `DamagedFileError` unless the weights are those that the card describes."""
    if card["version"] == 1:
        weights = from_folder(folder / FOLDERS[0])
        if weights.sha256 != card["backbone_sha256"]:
            raise DamagedFileError(folder)
        # Building a Hugging Face text tower needs the network, and predicting never runs one.
        models = [(weights, "hf_model_name" not in weights.config["text_cfg"])]
    else:
        places = zip(FOLDERS, card["encoders"], strict=False)
        models = [(_stored(folder.resolve() / name, entry), entry["has_text"]) for name, entry in places]
    first, *others = (weights.config for weights, _ in models)
    # bf16 is kept only where the hardware has it. Emulating it is slower and less exact than fp32.
    precision = choose_precision("auto" if card["precision"] == "bf16" else "fp32", first, device, *others)
    return joined([Backbone(each, device, precision, not has_text, pads=False) for each, has_text in models])


def _stored(folder: Path, entry: Mapping[str, Any]) -> Weights:
    path = folder / WEIGHTS_FILE
    if not path.is_file() or _crc32(path) != entry["crc32"]:
        raise DamagedFileError(path)
    document = read_json(folder / CONFIG_FILE)
    return Weights(
        entry["timm"] or f"{FOLDER_PREFIX}{folder}",
        document["model_cfg"],
        document["preprocess_cfg"],
        str(path),
        entry["original_sha256"],
        is_stored=True,
    )


def _compact(tensor: Tensor) -> Tensor:
    """Many models were trained in half precision, and lose nothing in it."""
    return tensor.half() if tensor.is_floating_point() and tensor.half().float().equal(tensor) else tensor


def _crc32(path: Path) -> int:
    """It finds damage several times as fast as SHA-256, which every `predict` would wait for."""
    value = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            value = zlib.crc32(block, value)
    return value
