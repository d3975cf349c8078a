"""How long a backlog will take, from its arithmetic and the device's speed, measured now."""

import time
from functools import cache

import torch

from awe_spec.execution.backlog import Backlog
from awe_spec.models.device import Precision
from awe_spec.models.products import DTYPES, frozen_linear
from awe_spec.models.threads import map_on_cores

# The share of the rate of bare matrix products that whole models reach. Only the first is measured.
_EFFICIENCY = {("cpu", "fp32"): 0.9, ("cpu", "bf16"): 0.65}
_ACCELERATOR_EFFICIENCY = 0.25
# Loading a model; and storing a task and logging its share of a cell.
_SECONDS_A_BACKBONE, _SECONDS_A_TASK = 8.0, 0.04


def seconds_for(backlog: Backlog, speed_up: float = 1.0) -> float:
    busy = [source for source in backlog.embeddings if backlog.gflop(source)]
    arithmetic = sum(
        backlog.gflop(source) / _gflop_per_second(source.backbone.device, source.backbone.precision)
        for source in busy
    )
    return arithmetic / speed_up + _SECONDS_A_BACKBONE * len(busy) + _SECONDS_A_TASK * len(backlog.tasks)


@cache
def _gflop_per_second(device: torch.device, precision: Precision) -> float:
    """Of a transformer's products, run as the embedder runs them."""
    on_cpu, linear = device.type == "cpu", frozen_linear(precision, device)
    rows, jobs = (400, torch.get_num_threads()) if on_cpu else (12_800, 1)
    inputs, weight = (
        torch.ones(count, 768, dtype=DTYPES[precision], device=device) for count in (rows, 3072)
    )

    def product(_: int) -> float:
        return linear(inputs, weight, weight[:, 0].contiguous())[0, 0].item()

    times = []
    for _ in range(4):
        start = time.perf_counter()
        list(map_on_cores(product, range(jobs)) if on_cpu else map(product, range(jobs)))
        times.append(time.perf_counter() - start)
    efficiency = _EFFICIENCY.get((device.type, precision), _ACCELERATOR_EFFICIENCY)
    return 2e-9 * jobs * rows * weight.numel() / min(times) * efficiency
