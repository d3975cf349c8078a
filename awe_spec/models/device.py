"""Choosing the device and the precision."""

import logging
import os
from typing import Literal

import torch

from awe_spec.core.errors import ModelError
from awe_spec.models.cuda_support import cuda_problem

log = logging.getLogger(__name__)

Precision = Literal["fp32", "bf16"]


def choose_device(name: str = "auto") -> torch.device:
    """The named device, or the first of CUDA, MPS and the CPU that can be used."""
    if name == "auto":
        return choose_device(_usable_devices()[0])
    counts = {"cuda": torch.cuda.device_count(), "mps": torch.mps.device_count(), "cpu": 1}
    present = [kind for kind, count in counts.items() if count]
    kind, _, index = name.lower().partition(":")
    if kind not in present or not (index or "0").isdigit() or int(index or 0) >= counts[kind]:
        raise ModelError(f"There is no device '{name}' here. Use auto or one of: {', '.join(present)}.")
    # Setting the count also stops MKL varying it, so sums do not depend on what ran before.
    torch.set_num_threads(torch.get_num_threads())
    if kind != "cuda":
        return torch.device(kind)
    if problem := cuda_problem(int(index or 0)):
        raise ModelError(f"{problem} Or use --device cpu.")
    _make_cuda_repeatable()
    torch.cuda.set_device(int(index or 0))  # seeding acts on the current device
    return torch.device(kind, int(index or 0))


def choose_devices(names: str) -> list[torch.device]:
    """Those of a comma-separated list, or for `auto` every usable GPU. The first becomes current."""
    if names == "auto":
        first, *others = _usable_devices()
        return [choose_device(first), *map(torch.device, others)]
    return [choose_device(name.strip()) for name in reversed(names.split(","))][::-1]


def _usable_devices() -> list[str]:
    """The CUDA devices that this PyTorch can run on, or else the next best device."""
    problems = {f"cuda:{index}": cuda_problem(index) for index in range(torch.cuda.device_count())}
    usable = [name for name, problem in problems.items() if problem is None]
    usable = usable or ["mps" if torch.mps.device_count() else "cpu"]
    for problem in dict.fromkeys(filter(None, problems.values())):
        log.warning("%s Using %s for now.", problem, ", ".join(usable))
    return usable


def _make_cuda_repeatable() -> None:
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.use_deterministic_algorithms(True)
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    torch.backends.cudnn.allow_tf32 = False  # fp32 must mean fp32


def has_fast_bf16(device: torch.device) -> bool:
    """Whether bf16 is done in hardware. Emulated, it is several times slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    features = torch.cpu.get_capabilities()
    return device.type == "cpu" and bool(features.get("avx512_bf16") or features.get("amx_bf16"))


def to_device(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Copy without waiting for the work that a GPU has queued."""
    if device.type == "cuda" and tensor.is_cpu:
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def describe_device(device: torch.device) -> str:
    """The kind of hardware, as the lock records it."""
    if device.type == "cuda":
        return f"cuda ({torch.cuda.get_device_name(device)})"
    features = torch.cpu.get_capabilities()
    instructions = torch.backends.cpu.get_cpu_capability()
    return (
        f"{device.type} ({features.get('cpu_name', '')}, {instructions}, {torch.get_num_threads()} threads)"
    )
