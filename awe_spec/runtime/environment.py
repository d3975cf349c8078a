"""The code, packages, device and fast paths that computed something."""

import platform
from functools import cache
from importlib.metadata import version
from pathlib import Path

import torch

import awe_spec
from awe_spec.core.hashing import digest
from awe_spec.models.acceleration.fast_paths import paths_on
from awe_spec.models.device import describe_device
from awe_spec.models.memory import budget_divisor

_PACKAGES = ("torch", "torchvision", "open_clip_torch", "timm", "numpy", "pillow")


def environment(device: torch.device) -> dict[str, str]:
    """As it is now: a fast path may be switched off, or the memory budget cut, in the course of a run."""
    return {
        "awe-spec": awe_spec.__version__,
        "source": _source_digest(),
        **library_versions(),
        "device": describe_device(device),
        "fast paths": ", ".join(path.name for path in paths_on(device)) or "none",
    } | ({"memory budget": f"1/{budget_divisor()}"} if budget_divisor() > 1 else {})


@cache
def library_versions() -> dict[str, str]:
    """Of Python and of the libraries that can change a result."""
    return {"python": platform.python_version(), **{package: version(package) for package in _PACKAGES}}


@cache
def _source_digest() -> str:
    sources = sorted(Path(awe_spec.__file__).parent.rglob("*.py"))
    return digest([path.read_text(encoding="utf-8") for path in sources])[:16]
