"""`awe-spec doctor`."""

import platform
from contextlib import suppress
from dataclasses import dataclass

import torch

import awe_spec
from awe_spec.core.workspace import Workspace
from awe_spec.models.acceleration.checks import Check, check_paths
from awe_spec.models.acceleration.fast_paths import FAST_PATHS, fast_paths_wanted
from awe_spec.models.cuda_support import cuda_problem, driver_version
from awe_spec.models.device import choose_device, describe_device, has_fast_bf16
from awe_spec.runtime.device_checks import remember
from awe_spec.runtime.environment import library_versions


@dataclass(frozen=True)
class Diagnosis:
    """What `doctor` found."""

    machine: dict[str, str]
    """Versions, the driver and every device."""
    device: str
    """The device on which the fast paths were checked."""
    checks: dict[str, Check]
    """For each fast path that applies there, how it fared beside plain PyTorch."""
    unavailable: dict[str, str]
    """For each of the others, what it needs."""
    problems: list[str]
    """GPUs that cannot be used and fast paths that fail. Runs go on without them."""


def doctor(workspace: Workspace | None = None, *, device: str = "auto") -> Diagnosis:
    """Describe this machine, and check and time each fast path against plain PyTorch.

    It uses random weights and no network. If the workspace has a cache, later runs go by the outcome.
    """
    workspace, machine, problems = workspace or Workspace(), _software(), []
    for index in range(torch.cuda.device_count()):
        problem = cuda_problem(index)
        machine[f"cuda:{index}"] = "cannot be used" if problem else _describe_gpu(index)
        problems += [problem] if problem and problem not in problems else []
    chosen = choose_device(device)
    needs = {path: path.needs(chosen) for path in FAST_PATHS}
    checks = check_paths([path for path, lacking in needs.items() if lacking is None], chosen, timed=True)
    if workspace.cache.is_dir():
        with suppress(OSError):  # a read-only workspace still gets its diagnosis
            remember(checks, chosen, workspace)
    problems += [f"{name}: {check.problem}." for name, check in checks.items() if check.problem]
    unavailable = {path.name: lacking for path, lacking in needs.items() if lacking}
    return Diagnosis(machine, str(chosen), checks, unavailable, problems)


def _software() -> dict[str, str]:
    cpu = torch.device("cpu")
    return {
        "awe-spec": awe_spec.__version__,
        **library_versions(),
        "system": platform.platform(),
        "fast paths": "on where they pass" if fast_paths_wanted() else "all switched off by request",
        "PyTorch's CUDA": torch.version.cuda or "none",
        "NVIDIA driver": driver_version(),
        "cpu": f"{describe_device(cpu)}, {_precisions(cpu)}",
    } | ({"mps": "present"} if torch.mps.device_count() else {})


def _describe_gpu(index: int) -> str:
    gpu = torch.device("cuda", index)
    major, minor = torch.cuda.get_device_capability(gpu)
    size = torch.cuda.get_device_properties(gpu).total_memory / 2**30
    name = torch.cuda.get_device_name(gpu)
    return f"{name}, {size:.0f} GiB, compute capability {major}.{minor}, {_precisions(gpu)}"


def _precisions(device: torch.device) -> str:
    return "fp32 and bf16" if has_fast_bf16(device) else "fp32"
