"""Fusing a long training's small GPU kernels with `torch.compile`."""

import os
import shutil
import sys
import sysconfig
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

_STEPS_WORTH_COMPILING = 1000


def worth_compiling(device: torch.device, steps: int) -> bool:
    return (
        steps >= _STEPS_WORTH_COMPILING
        and device.type == "cuda"
        and torch.cuda.get_device_capability(device)[0] >= 8
        and sys.platform == "linux"
        # Triton builds its launcher in C, which slim containers cannot.
        and any(map(shutil.which, (os.environ.get("CC", "gcc"), "clang")))
        and Path(sysconfig.get_path("include"), "Python.h").is_file()
    )


def compiled[F: Callable[..., Any]](function: F, dynamic: bool) -> F:
    # Past the limit it would stop compiling, and rounding would depend on what ran before.
    unlimited = torch._dynamo.config.patch(recompile_limit=4096, accumulated_recompile_limit=4096)
    return unlimited(torch.compile(function, dynamic=dynamic))
