"""How a device's memory is divided between decoded images and a training step's activations.

Budgets come from the total and not from what is free, so a device always divides its work in the
same way. Only work that has run out of memory is tried again with less.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

_NOMINAL_MEMORY = 8 << 30  # of devices other than CUDA's, so that every CPU computes the same bits
_CUDA_OVERHEAD = 3 << 30  # the context, libraries' workspaces and a batch that is being cropped
_OUT_OF_MEMORY = ("out of memory", "_status_alloc_failed")  # the second is cuBLAS's and cuDNN's

_divisor = 1


def memory_of(device: torch.device) -> int:
    """All that this process may use, which `torch.cuda.set_per_process_memory_fraction` can lower."""
    if device.type != "cuda":
        return _NOMINAL_MEMORY
    total = torch.cuda.get_device_properties(device).total_memory
    return int(total * torch.cuda.get_per_process_memory_fraction(device.index))


def room_for_pixels(device: torch.device) -> int:
    """Bytes for each of the two stores of decoded images. Only on CUDA is decoding a bottleneck."""
    return memory_of(device) // 6 // _divisor if device.type == "cuda" else 0


def room_for_activations(device: torch.device, model_bytes: int) -> int:
    """Half the memory, or on a small card what the model and the decoded images leave."""
    total = memory_of(device)
    left = total - total // 3 - model_bytes - _CUDA_OVERHEAD if device.type == "cuda" else total
    return max(1, min(total // 2, left) // _divisor)


def must_recompute(activation_bytes: int, device: torch.device, model_bytes: int) -> bool:
    """Whether a step should compute its activations again in the backward pass, and not keep them."""
    # Recomputing changes no result, so after running out of memory it is the first thing to try.
    # A CPU's memory is only nominal, so there it waits until all of that is needed.
    room = room_for_activations(device, model_bytes) if device.type == "cuda" else memory_of(device)
    return _divisor > 1 or activation_bytes > room


def bytes_of(model: torch.nn.Module) -> int:
    return sum(each.nbytes for each in model.parameters())


@contextmanager
def budgets_divided_by(divisor: int) -> Iterator[None]:
    """Within the block, every memory budget is this many times smaller."""
    global _divisor
    before, _divisor = _divisor, divisor
    try:
        yield
    finally:
        _divisor = before


def budget_divisor() -> int:
    """By how much the memory budgets are divided now."""
    return _divisor


def is_out_of_memory(error: BaseException | None) -> bool:
    """Compilers and recordings wrap the allocator's error in their own, so the whole chain is read."""
    while error is not None:
        if isinstance(error, torch.OutOfMemoryError) or (
            isinstance(error, RuntimeError) and any(words in str(error).lower() for words in _OUT_OF_MEMORY)
        ):
            return True
        error = error.__context__
    return False
