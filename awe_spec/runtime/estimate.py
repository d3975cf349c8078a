"""How long pending tasks will take, from their work and the machine's speed, measured now."""

import heapq
import time
from contextlib import suppress
from functools import cache
from statistics import median

import torch

from awe_spec.core.errors import DataError
from awe_spec.models.acceleration.fast_paths import FastPathError
from awe_spec.models.backbone import Backbone
from awe_spec.models.device import Precision
from awe_spec.models.linear import DTYPES, frozen_linear
from awe_spec.models.threads import map_on_cores
from awe_spec.runtime.pending import PendingTasks

# The share of the rate of bare matrix products that whole models reach on an accelerator. It is a guess.
_ACCELERATOR_EFFICIENCY = 0.25
# Starting and loading a model; and storing a task and logging its share of a cell.
_SECONDS_A_BACKBONE, _SECONDS_A_TASK = 8.0, 0.03
# What Python spends on a crop, whatever its size: seeding it, batching it and storing its features.
_SECONDS_A_CROP = 3e-4
_SECONDS_MEASURING, _IMAGES_MEASURED = 0.15, 16


def seconds_for(pending: PendingTasks, speed_up: float = 1.0) -> float:
    """The estimate, when several devices are `speed_up` times as fast as one."""
    busy = [source for source in pending.plan.sources if pending.gflop(source)]
    arithmetic = sum(pending.gflop(source) / _gflop_per_second(source.backbone) for source in busy)
    work = arithmetic / speed_up + _seconds_reading(pending)
    return work + _SECONDS_A_BACKBONE * len(busy) + _SECONDS_A_TASK * len(pending.tasks)


def _seconds_reading(pending: PendingTasks) -> float:
    """Each image is decoded to check it, and again for each crop. A large one takes longer than a model."""
    times: list[float] = []
    for file in heapq.nsmallest(_IMAGES_MEASURED, pending.to_decode, key=lambda file: file.sha256):
        with suppress(DataError):  # the run names it
            start = time.perf_counter()
            image = file.load()
            image.resize((min(image.width, 224), min(image.height, 224)))
            times.append(time.perf_counter() - start)
        if sum(times) > _SECONDS_MEASURING:
            break
    if not times:
        return 0.0
    images = len(pending.to_decode)
    # An accelerator holds the decoded images, and crops them itself.
    crops = sum(pending.embeddings.values()) if pending.plan.device.type == "cpu" else images
    return (images + crops) * median(times) / torch.get_num_threads() + crops * _SECONDS_A_CROP


def _gflop_per_second(backbone: Backbone) -> float:
    device, precision = backbone.device, backbone.precision
    efficiency = backbone.image.cpu_efficiency[precision] if device.type == "cpu" else _ACCELERATOR_EFFICIENCY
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
