"""The tensors in a weights file, read without running any code that it holds."""

import pickle
import zipfile
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from awe_spec.core.errors import ModelError
from awe_spec.core.tensor_files import Tensors

TORCH_SUFFIXES = (".pt", ".pth", ".bin")
CONVERT = (
    "Pickles are never loaded. If you trust it, load it with open_clip, save it with "
    "safetensors.torch.save_model(model, 'weights.safetensors'), and name that file."
)


def read_state(path: Path) -> Tensors:
    """A safetensors file, or what `torch.save` wrote of a model or of a training's checkpoint."""
    if path.suffix not in TORCH_SUFFIXES:
        try:
            return load_file(path)
        except SafetensorError as cause:
            raise ModelError(f"{path}: damaged weights file ({cause}). Fetch it again.") from None
    try:  # mapped, so that the optimiser's moments are never read
        saved = torch.load(path, "cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
    except pickle.UnpicklingError, RuntimeError, EOFError, IndexError, KeyError, ValueError:
        raise ModelError(f"{path}: is damaged, or holds more than tensors. {CONVERT}") from None
    state = saved.get("state_dict", saved) if isinstance(saved, dict) else None
    if not (isinstance(state, dict) and all(isinstance(each, torch.Tensor) for each in state.values())):
        raise ModelError(f"{path}: has no `state_dict` of tensors. Name the trainer's epoch_N.pt.")
    # Distributed training and torch.compile each put a word in front of the names.
    return {name.removeprefix("module.").replace("_orig_mod.", ""): each for name, each in state.items()}
