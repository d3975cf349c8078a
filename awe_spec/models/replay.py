"""Recording a training step's GPU kernels once and replaying them: launching costs more than running."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cache

import torch
from torch import Tensor

Batch = tuple[Tensor, Tensor]
Backward = Callable[[Batch], Tensor]

_RECORDS = "cuda"


@contextmanager
def replayed(backward: Backward, parameters: Sequence[Tensor]) -> Iterator[Backward]:
    """The same function, which fills in the parameters' gradients and returns a loss.

    Every batch must have one shape, and `backward` must neither read the device nor vary by itself.
    """
    if parameters[0].device.type != _RECORDS:
        yield backward
        return
    with closing(_Replay(backward, parameters)) as replay:
        yield replay


class _Replay:
    def __init__(self, backward: Backward, parameters: Sequence[Tensor]) -> None:
        self._backward, self._parameters = backward, parameters
        self._stream = _recording_stream(parameters[0].device)
        self._inputs: Batch | None = None
        self._graph: torch.cuda.CUDAGraph | None = None
        self._gradients: list[Tensor | None] = []

    def __call__(self, batch: Batch) -> Tensor:
        if self._inputs is None:
            self._inputs = batch[0].clone(), batch[1].clone()
            return self._warm_up(self._inputs)
        for held, new in zip(self._inputs, batch, strict=True):
            assert held.shape == new.shape, "a recording serves one shape"
            held.copy_(new)
        if self._graph is None:
            self._graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self._graph, stream=self._stream, capture_error_mode="thread_local"):
                self._loss = self._backward(self._inputs).detach()
            self._gradients = [each.grad for each in self._parameters]
        self._graph.replay()
        for each, gradient in zip(self._parameters, self._gradients, strict=True):
            each.grad = gradient
        return self._loss.clone()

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


@cache
def _recording_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)  # one for all, since memory is cached by stream
