"""What open_clip's trainer recorded about the checkpoints that it wrote."""

import ast
from contextlib import suppress
from pathlib import Path
from typing import Any

from awe_spec.core.files import read_text

_PREPROCESSING = ("mean", "std", "interpolation", "resize_mode")


def params_file(checkpoint: Path) -> Path | None:
    """The trainer writes NAME/params.txt and NAME/checkpoints/epoch_N.pt."""
    path = checkpoint.parent.with_name("params.txt") if checkpoint.parent.name == "checkpoints" else None
    return path if path and path.is_file() else None


def read_params(path: Path) -> dict[str, Any]:
    """The trainer's options."""
    params: dict[str, Any] = {}
    for name, _, value in (line.partition(": ") for line in read_text(path, 1 << 20).splitlines()):
        params[name] = value
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            params[name] = ast.literal_eval(value)
    return params


def preprocessing_of(params: dict[str, Any]) -> dict[str, Any]:
    """What the options changed about how images were prepared."""
    return {key: value for key in _PREPROCESSING if (value := params.get(f"image_{key}"))}
