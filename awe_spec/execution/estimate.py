"""How long a backlog will take, from its arithmetic and the device's speed, measured now."""

import time
from functools import cache

import torch

from awe_spec.execution.backlog import Backlog
from awe_spec.models.acceleration.fast_paths import FastPathError
from awe_spec.models.backbone import Backbone
from awe_spec.models.device import Precision
from awe_spec.models.families import has_resnet
from awe_spec.models.linear import DTYPES, frozen_linear
from awe_spec.models.threads import map_on_cores

# The share of the rate of bare matrix products that whole models reach. An accelerator's is a guess.
_CPU_EFFICIENCY = {"fp32": 0.9, "bf16": 0.75}
_CPU_RESNET_EFFICIENCY, _ACCELERATOR_EFFICIENCY = 0.5, 0.25
# Starting and loading a model; and storing a task and logging its share of a cell.
_SECONDS_A_BACKBONE, _SECONDS_A_TASK = 8.0, 0.03
_SECONDS_MEASURING = 0.15


def seconds_for(backlog: Backlog, speed_up: float = 1.0) -> float:
    busy = [source for source in backlog.embeddings if backlog.gflop(source)]
    arithmetic = sum(backlog.gflop(source) / _gflop_per_second(source.backbone) for source in busy)
    return arithmetic / speed_up + _SECONDS_A_BACKBONE * len(busy) + _SECONDS_A_TASK * len(backlog.tasks)


def _gflop_per_second(backbone: Backbone) -> float:
    if backbone.device.type != "cpu":
        efficiency = _ACCELERATOR_EFFICIENCY
    elif has_resnet(backbone.weights.config):
        efficiency = _CPU_RESNET_EFFICIENCY
    else:
        efficiency = _CPU_EFFICIENCY[backbone.precision]
    device, precision = backbone.device, backbone.precision
    try:
        return efficiency * _product_rate(device, precision, plain=False)
    except FastPathError:  # the run will find the same fault, and switch the path off
        return efficiency * _product_rate(device, precision, plain=True)


@cache
def _product_rate(device: torch.device, precision: Precision, plain: bool) -> float:
    """GFLOP a second of a transformer's products, run as the embedder runs them."""
    on_cpu, linear = device.type == "cpu", frozen_linear(precision, device, differentiable=plain)
    rows, jobs = (400, 4 * torch.get_num_threads()) if on_cpu else (12_800, 1)
    inputs, weight = (
        torch.ones(count, 768, dtype=DTYPES[precision], device=device) for count in (rows, 3072)
    )

    def product(_: int) -> float:
        return linear(inputs, weight, weight[:, 0].contiguous())[0, 0].item()

    times: list[float] = []
    while sum(times[1:]) < _SECONDS_MEASURING:  # the first warms up
        start = time.perf_counter()
        list(map_on_cores(product, range(jobs)) if on_cpu else map(product, range(jobs)))
        times.append(time.perf_counter() - start)
    return 2e-9 * jobs * rows * weight.numel() / min(times)
