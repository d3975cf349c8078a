"""CUDA graphs: a training step's kernels are recorded once and replayed, which spares launching each."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cache

import torch
from torch import Tensor

from awe_spec.models.acceleration.fast_paths import CUDA_GRAPHS

Batch = tuple[Tensor, ...]
Backward = Callable[[Batch], Tensor]


@contextmanager
def graphed(backward: Backward, parameters: Sequence[Tensor]) -> Iterator[Backward]:
    """The same function, which fills in the parameters' gradients and returns a loss.

    Every batch must have one shape, and `backward` must neither read the device nor vary by itself.
    """
    if not CUDA_GRAPHS.is_on(parameters[0].device):
        yield backward
        return
    with closing(GraphedStep(backward, parameters)) as step:
        yield step


class GraphedStep:
    """A forward and backward pass that is recorded once as a CUDA graph, and then replayed."""

    def __init__(self, backward: Backward, parameters: Sequence[Tensor]) -> None:
        self._backward, self._parameters = backward, parameters
        self._stream = _recording_stream(parameters[0].device)
        self._inputs: Batch | None = None
        self._graph: torch.cuda.CUDAGraph | None = None
        self._gradients: list[Tensor | None] = []

    def __call__(self, batch: Batch) -> Tensor:
        if self._inputs is None:
            self._inputs = tuple(each.clone() for each in batch)
            return self._warm_up(self._inputs)
        with CUDA_GRAPHS.blamed():
            for held, new in zip(self._inputs, batch, strict=True):
                if held.shape != new.shape:
                    raise ValueError("a recording serves batches of one shape")
                held.copy_(new)
            (self._graph or self._record(self._inputs)).replay()
        for each, gradient in zip(self._parameters, self._gradients, strict=True):
            each.grad = gradient
        return self._loss.clone()

    def _record(self, inputs: Batch) -> torch.cuda.CUDAGraph:
        self._graph = torch.cuda.CUDAGraph()
        with _recording(self._graph, self._stream):
            self._loss = self._backward(inputs).detach()
        self._gradients = [each.grad for each in self._parameters]
        return self._graph

    def close(self) -> None:
        """Not left to the collector: freeing a graph frees the cuBLAS workspace of any later one too."""
        torch.cuda.synchronize()
        for each in self._parameters:
            each.grad = None
        if self._graph is not None:
            self._graph.reset()
        self._graph, self._gradients = None, []

    def _warm_up(self, batch: Batch) -> Tensor:
        """The first step really runs, since compiling and setting up libraries cannot be recorded."""
        torch.cuda.synchronize()
        with torch.cuda.stream(self._stream):
            loss = self._backward(batch).detach()
        torch.cuda.synchronize()
        return loss


@contextmanager
def _recording(graph: torch.cuda.CUDAGraph, stream: torch.cuda.Stream) -> Iterator[None]:
    """`torch.cuda.graph`, which by itself leaves CUDA half in recording mode if recording fails."""
    pool, usual = torch.cuda.graph_pool_handle(), torch.cuda.current_stream()
    try:
        with torch.cuda.graph(graph, pool, stream, capture_error_mode="thread_local"):
            yield
    except BaseException:
        torch.cuda.set_stream(usual)
        with suppress(RuntimeError):  # raised if the allocator has already left the pool
            torch._C._cuda_endAllocateToPool(usual.device_index, pool)
        generator = torch.cuda.default_generators[usual.device_index]
        generator.graphsafe_set_state(generator.clone_state())
        raise


@cache
def _recording_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)  # one for all, since memory is cached by stream
