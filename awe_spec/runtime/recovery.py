"""Trying work again after a fast path has failed or the device has run out of memory.

The work starts afresh, or from its last snapshot, so nothing of a half-finished step survives. Its
settings never change: with less memory, batches are accumulated and activations recomputed.
"""

import gc
import logging
from collections.abc import Callable

import torch

from awe_spec.core.errors import AweSpecError, ModelError, root_cause
from awe_spec.models.acceleration.fast_paths import FastPath, FastPathError
from awe_spec.models.memory import budget_divisor, budgets_divided_by, is_out_of_memory
from awe_spec.runtime.device_checks import announce_switched_off

log = logging.getLogger(__name__)

_LARGEST_DIVISOR = 16


def with_recovery[T](work: Callable[[], T], device: torch.device, release: Callable[[], None]) -> T:
    """`release` frees the model and the decoded images, which are then made again to suit."""
    divisor, suspects = budget_divisor(), dict[FastPath, str]()
    try:
        while True:
            try:
                with budgets_divided_by(divisor):
                    result = work()
                break
            except FastPathError as error:
                if error.path in suspects:
                    raise
                suspects[error.path] = error.reason
                error.path.switched_off.add(device)
            except Exception as error:
                if isinstance(error, AweSpecError) or not is_out_of_memory(error):
                    raise
                if divisor >= _LARGEST_DIVISOR:
                    raise ModelError(
                        f"{device} ran out of memory, even with the least that this task can use "
                        f"({root_cause(error).partition('. GPU')[0]}). Stop other programs on it, use a "
                        "larger device, or lower the method's batch_size."
                    ) from None
                divisor *= 2
                log.warning("%s ran out of memory. Trying again with 1/%d of the budget.", device, divisor)
            # Only here, outside the handler, has the traceback let go of the attempt's tensors.
            _free_memory(device, release)
    except BaseException:
        for path in suspects:  # it failed without them too, so they were not the cause
            path.switched_off.discard(device)
        if suspects:
            release()
        raise
    for path, reason in suspects.items():
        announce_switched_off(path, device, f"it failed ({reason})")
    return result


def _free_memory(device: torch.device, release: Callable[[], None]) -> None:
    release()
    gc.collect()
    if device.type != "cpu":
        torch.get_device_module(device).empty_cache()
