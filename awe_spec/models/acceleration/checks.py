"""Checking fast paths against their plain twins.

On a GPU each check has a process of its own. A faulty kernel breaks CUDA for the whole of its
process, and may crash it, and the run that asked must survive that.
"""

import json
import math
import os
import pkgutil
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from torch import Tensor

from awe_spec.core.errors import root_cause
from awe_spec.core.files import write_text
from awe_spec.models.acceleration.fast_paths import FastPath
from awe_spec.models.device import choose_device
from awe_spec.models.memory import is_out_of_memory

_CHECKED_IN_THIS_PROCESS = {"cpu"}
_SECONDS_ALLOWED = 300
_TIMED_ROUNDS = 5


@dataclass(frozen=True)
class Check:
    """How a fast path fared beside its plain twin."""

    problem: str | None = None
    """Why it must not be used, or None if it agrees."""
    conclusive: bool = True
    """False if the device was busy or full, which says nothing about the next run."""
    difference: float = math.nan
    """The norm of the difference between the two results, over the norm of the plain one."""
    fast_seconds: float = 0.0
    plain_seconds: float = 0.0


def check_paths(paths: Sequence[FastPath], device: torch.device, timed: bool = False) -> dict[str, Check]:
    """Compare each fast path with plain PyTorch on a device, by its name."""
    if device.type in _CHECKED_IN_THIS_PROCESS:
        return {path.name: _compare(path.comparisons, device, timed) for path in paths}
    # All at once, since most of their time goes on importing and compiling.
    with TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
        jobs = {path.name: pool.submit(_in_own_process, path, device, Path(folder)) for path in paths}
        return {name: job.result() for name, job in jobs.items()}


def _in_own_process(path: FastPath, device: torch.device, folder: Path) -> Check:
    answer = folder / f"{path.name}.json"
    try:
        ended = subprocess.run(
            [sys.executable, "-P", "-m", __name__, path.comparisons, str(device), str(answer)],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_SECONDS_ALLOWED,
        )
    except subprocess.TimeoutExpired:
        return Check(f"its check did not end in {_SECONDS_ALLOWED} seconds")
    except OSError as cause:
        return Check(f"its check could not start ({root_cause(cause)})", conclusive=False)
    if answer.is_file():
        return Check(**json.loads(answer.read_bytes()))
    last_words = "".join(f": {line[:200]}" for line in ended.stderr.strip().splitlines()[-1:])
    return Check(f"its check crashed with status {ended.returncode}{last_words}")


def _compare(comparisons: str, device: torch.device, timed: bool) -> Check:
    largest, fast_seconds, plain_seconds = 0.0, 0.0, 0.0
    try:
        for fast, plain, tolerance in pkgutil.resolve_name(comparisons)(device):
            expected = plain().double()
            for _ in range(2):  # the first call compiles or records, and the second reuses that
                difference = float((fast().double() - expected).norm() / expected.norm())
                if not difference <= tolerance:  # which is also true of NaN
                    return Check(f"it differs from plain PyTorch by {difference:.2g}, over {tolerance:g}")
                largest = max(largest, difference)
            if timed:
                fast_seconds += _seconds(fast)
                plain_seconds += _seconds(plain)
    except Exception as cause:
        return Check(f"its check failed ({root_cause(cause)})", conclusive=not is_out_of_memory(cause))
    return Check(None, True, largest, fast_seconds, plain_seconds)


def _seconds(job: Callable[[], Tensor]) -> float:
    """The best of a few rounds, since other checks may be using the device."""
    best = math.inf
    for _ in range(_TIMED_ROUNDS):
        start = time.perf_counter()
        job().flatten()[0].item()  # reading a value waits for the device
        best = min(best, time.perf_counter() - start)
    return best


def _main(comparisons: str, device_name: str, answer: str) -> None:
    try:
        device = choose_device(device_name)
        torch.zeros(1, device=device)
    except Exception as cause:  # a GPU may be set to admit only one process
        check = Check(f"its check could not open the device ({root_cause(cause)})", conclusive=False)
    else:
        check = _compare(comparisons, device, timed=True)
    write_text(Path(answer), json.dumps(asdict(check)))


if __name__ == "__main__":
    _main(*sys.argv[1:])
