"""Whether this build of PyTorch can run on a GPU. It counts GPUs that it cannot use, too."""

import re
import subprocess
import warnings
from functools import cache

import torch

from awe_spec.core.errors import root_cause

_BUILDS = "https://pytorch.org/get-started/locally"


def cuda_problem(index: int) -> str | None:
    """Why the GPU cannot be used and what it needs, or None if it can."""
    with warnings.catch_warnings(action="ignore"):  # PyTorch says the same in a dozen lines
        try:
            name, capability = torch.cuda.get_device_name(index), torch.cuda.get_device_capability(index)
        except (RuntimeError, torch.cuda.DeferredCudaCallError) as cause:
            return (
                f"CUDA does not start ({root_cause(cause).partition('. ')[0]}). PyTorch {torch.__version__} "
                f"needs an NVIDIA driver that supports CUDA {torch.version.cuda} (this machine's: "
                f"{driver_version()}). Update the driver, or get a PyTorch built for it from {_BUILDS}."
            )
    built_for = torch.cuda.get_arch_list()
    if torch.version.hip or any(_runs_on(target, capability) for target in built_for):
        return None
    return (
        f"cuda:{index} ({name}) has compute capability {capability[0]}.{capability[1]}, and PyTorch "
        f"{torch.__version__} is built only for {', '.join(built_for)}. Use one of those GPUs, or install "
        f"a build of PyTorch that includes sm_{capability[0]}{capability[1]} from {_BUILDS}."
    )


def _runs_on(target: str, capability: tuple[int, int]) -> bool:
    """Machine code (sm_80) runs on the rest of its generation, and PTX (compute_80) on all that is later."""
    if not (match := re.match(r"(sm|compute)_(\d+)(\d)", target)):
        return False
    built = int(match[2]), int(match[3])
    return built <= capability and (match[1] == "compute" or built[0] == capability[0])


@cache
def driver_version() -> str:
    """PyTorch does not report it."""
    command = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True, timeout=20).stdout.split()[
            0
        ]
    except OSError, subprocess.SubprocessError, IndexError:
        return "not found"
