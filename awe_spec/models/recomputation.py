"""Trading time for memory: activations are computed again in the backward pass, to the same bits."""

import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

_CONTAINERS = (nn.Sequential, nn.ModuleList)


def recomputed(function: Callable[..., Any], random: bool) -> Callable[..., Any]:
    """The same function, keeping only its arguments for the backward pass.

    Set `random` if it draws random numbers. It must then be passed a tensor on its device, which
    says whose generator to rewind, and it cannot be recorded in a CUDA graph.
    """
    return lambda *arguments: checkpoint(function, *arguments, use_reentrant=False, preserve_rng_state=random)


def recompute_blocks(tower: nn.Module, random: bool) -> None:
    """Make each of a tower's repeated blocks recompute. Batch norm still updates its statistics once."""
    for block in list(_blocks(tower)):
        block.forward = _recomputed_forward(block, random)


def _blocks(module: nn.Module) -> Iterator[nn.Module]:
    """The innermost members of lists of layers that are themselves made of layers."""
    for child in module.children():
        if inner := list(_blocks(child)):
            yield from inner
        elif isinstance(module, _CONTAINERS) and not isinstance(child, _CONTAINERS) and any(child.children()):
            yield child


def _recomputed_forward(block: nn.Module, random: bool) -> Callable[..., Any]:
    # A strong reference would make a cycle, and the tower's memory would wait for the collector.
    reference = weakref.ref(block)

    def recomputing(*arguments: Any, **options: Any) -> Any:
        block = reference()
        assert block is not None
        return checkpoint(
            type(block).forward,
            block,
            *arguments,
            use_reentrant=False,
            preserve_rng_state=random,
            context_fn=lambda: (nullcontext(), _on_copies_of_buffers(block)),
            **options,
        )

    return recomputing


@contextmanager
def _on_copies_of_buffers(block: nn.Module) -> Iterator[None]:
    originals = [(layer, *each) for layer in block.modules() for each in layer.named_buffers(recurse=False)]
    for layer, name, buffer in originals:
        setattr(layer, name, buffer.clone())
    try:
        yield
    finally:
        for layer, name, buffer in originals:
            setattr(layer, name, buffer)


def bytes_kept_by(forward: Callable[[], Tensor]) -> int:
    """What a forward pass keeps for its backward pass, weights included."""
    kept: dict[int, torch.UntypedStorage] = {}

    def note(tensor: Tensor) -> None:
        storage = tensor.untyped_storage()  # shared by views, and so counted once
        kept[id(storage)] = storage

    with torch.autograd.graph.saved_tensors_hooks(note, lambda nothing: nothing):
        forward()
    return sum(storage.nbytes() for storage in kept.values())
