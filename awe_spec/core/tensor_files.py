"""Safetensors files that are written atomically and carry a checksum of their own content."""

import errno
import hashlib
from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from awe_spec.core.errors import AweSpecError
from awe_spec.core.files import replacing

Tensors = dict[str, Tensor]


class DamagedFileError(AweSpecError):
    """A stored file is missing, cut short or altered."""

    def __init__(self, path: Path) -> None:
        super().__init__(f"{path}: missing or damaged. Run the spec again to recompute it.")
        self.path = path


def checksum(tensors: Mapping[str, Tensor]) -> str:
    """A digest of the tensors' names, shapes, types and values."""
    state = hashlib.sha256()
    for name, tensor in sorted(tensors.items()):
        state.update(f"{name}{tuple(tensor.shape)}{tensor.dtype}".encode())
        state.update(tensor.reshape(-1).view(torch.uint8).numpy().data)
    return state.hexdigest()


def save_tensors(path: Path, tensors: Mapping[str, Tensor]) -> str:
    """Write the tensors and return their checksum."""
    # Cloned because safetensors refuses tensors that share memory.
    plain = {
        name: tensor.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)
        for name, tensor in tensors.items()
    }
    content = checksum(plain)
    with replacing(path) as scratch:
        try:
            save_file(plain, scratch, metadata={"checksum": content})
        except SafetensorError as cause:
            raise OSError(errno.EIO, str(cause), str(path)) from None
        scratch.chmod(path.parent.stat().st_mode & 0o666)  # safetensors makes private files
    return content


def load_tensors(path: Path) -> Tensors:
    """Raises `DamagedFileError` unless the file is whole."""
    try:
        with safe_open(path, "pt") as file:
            expected = (file.metadata() or {}).get("checksum")
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except SafetensorError, FileNotFoundError:
        raise DamagedFileError(path) from None
    if checksum(tensors) != expected:
        raise DamagedFileError(path)
    return tensors
