"""The table of fast paths: where each applies, how it is checked, and whether it is on."""

import os
import shutil
import sys
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import torch

from awe_spec.core.errors import AweSpecError, ModelError, root_cause
from awe_spec.models.memory import is_out_of_memory

VARIABLE = "AWE_SPEC_FAST_PATHS"
_COMPARISONS = "awe_spec.models.acceleration.comparisons"


@dataclass(eq=False)
class FastPath:
    """A quicker way to compute something, which can be checked and switched off."""

    name: str
    needs: Callable[[torch.device], str | None]
    """What it needs that this device lacks, or None where it applies."""
    comparisons: str
    """The function that sets it beside its plain twin, as `module:name`. It is imported when needed."""
    switched_off: set[torch.device] = field(default_factory=set)
    """The devices on which it failed, in this process."""

    def is_on(self, device: torch.device) -> bool:
        return device not in self.switched_off and self.needs(device) is None and fast_paths_wanted()

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Marks an unexpected error in the block as this path's, so that the work is tried without it."""
        try:
            yield
        except Exception as cause:
            if isinstance(cause, AweSpecError) or is_out_of_memory(cause):
                raise
            raise FastPathError(self, root_cause(cause)) from cause


class FastPathError(ModelError):
    """A fast path failed, so the task should be tried again without it."""

    def __init__(self, path: FastPath, reason: str) -> None:
        super().__init__(f"The fast path {path.name} failed ({reason}). Set {VARIABLE}=off.")
        self.path, self.reason = path, reason


def fast_paths_wanted() -> bool:
    """False if the user has switched them all off."""
    value = os.environ.get(VARIABLE, "").lower() or "on"
    if value not in ("on", "off"):
        raise ModelError(f"The environment variable {VARIABLE} is '{value}'. Set it to on or off.")
    return value == "on"


def _needs_cuda(device: torch.device) -> str | None:
    return None if device.type == "cuda" else "a CUDA device"


@cache
def _needs_compiler(device: torch.device) -> str | None:
    if device.type != "cuda" or torch.cuda.get_device_capability(device)[0] < 8 or sys.platform != "linux":
        return "Linux and a CUDA device from Ampere on"
    # Triton builds its launcher in C, which slim containers cannot.
    if not any(map(shutil.which, (os.environ.get("CC", "gcc"), "clang"))):
        return "a C compiler"
    return None if Path(sysconfig.get_path("include"), "Python.h").is_file() else "Python's headers"


@cache
def _needs_onednn(device: torch.device) -> str | None:
    has_vectors = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    applies = device.type == "cpu" and has_vectors and torch.backends.mkldnn.is_available()
    return None if applies else "a CPU with AVX2"


CUDA_GRAPHS = FastPath("cuda-graphs", _needs_cuda, f"{_COMPARISONS}:cuda_graphs")
COMPILED_BLOCKS = FastPath("compiled-blocks", _needs_compiler, f"{_COMPARISONS}:compiled_blocks")
DEVICE_CROPPING = FastPath("device-cropping", _needs_cuda, f"{_COMPARISONS}:device_cropping")
COMPILED_CROPPING = FastPath("compiled-cropping", _needs_compiler, f"{_COMPARISONS}:compiled_cropping")
ONEDNN = FastPath("onednn", _needs_onednn, f"{_COMPARISONS}:onednn_products")

FAST_PATHS = [CUDA_GRAPHS, COMPILED_BLOCKS, DEVICE_CROPPING, COMPILED_CROPPING, ONEDNN]


def paths_on(device: torch.device) -> list[FastPath]:
    """The fast paths that this device is using."""
    return [path for path in FAST_PATHS if path.is_on(device)]
