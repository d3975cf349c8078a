"""Measuring the time and memory that tasks take."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import psutil
import torch

from awe_spec.models.features import FeatureSource

_SECONDS_BETWEEN_LOOKS = 0.1


@contextmanager
def measured(source: FeatureSource, tasks: int) -> Iterator[dict[str, float]]:
    """Gives a dictionary that, once the block ends, has each task's `seconds` and the `peak_bytes`.

    Frozen features are cached and shared, so the time to embed them is left out: it would fall on
    whichever task happened to come first.
    """
    device, process, ended = source.backbone.device, psutil.Process(), threading.Event()
    usage = {"peak_bytes": 0.0}

    def clock() -> float:
        return time.perf_counter() - sum(part.seconds_embedding for part in source.parts)

    def look() -> None:
        held = torch.cuda.memory_reserved(device) if device.type == "cuda" else process.memory_info().rss
        usage["peak_bytes"] = max(usage["peak_bytes"], held)

    def watch() -> None:
        while not ended.wait(_SECONDS_BETWEEN_LOOKS):
            look()

    started = clock()
    (watcher := threading.Thread(target=watch, daemon=True)).start()
    try:
        yield usage
    finally:
        ended.set()
        watcher.join()
    look()
    usage["seconds"] = round((clock() - started) / tasks, 4)
