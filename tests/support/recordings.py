"""CUDA graphs imitated on the CPU: a replay repeats the recorded operators and none of the Python."""

from contextlib import nullcontext

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from awe_spec.models.acceleration import cuda_graphs
from awe_spec.models.acceleration.fast_paths import CUDA_GRAPHS, ONEDNN
from tests.support.fast_paths import pretend_to_apply

# On a GPU these cross to or from the host, which a recording refuses.
_CROSSINGS = {"_local_scalar_dense", "nonzero", "lift_fresh", "equal", "masked_select", "bincount"}


class _Graph(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self._calls, self._ran_while_recording = [], True

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        assert operator.overloadpacket.__name__ not in _CROSSINGS, f"{operator} cannot be recorded"
        result = operator(*args, **kwargs or {})
        if not (operator.is_view or torch.Tag.inplace_view in operator.tags):
            self._calls.append(
                (operator, *tree_map_only(torch.Tensor, torch.detach, (args, kwargs or {}, result)))
            )
        return result

    @torch.no_grad()
    def replay(self):
        for operator, args, kwargs, result in () if self._ran_while_recording else self._calls:
            for held, new in zip(tree_leaves(result), tree_leaves(operator(*args, **kwargs)), strict=True):
                if held is not None:
                    held.copy_(new)
        self._ran_while_recording = False

    def reset(self):
        self._calls = None


def record_on_the_cpu(monkeypatch):
    pretend_to_apply(monkeypatch, CUDA_GRAPHS)
    monkeypatch.setattr(ONEDNN, "switched_off", {torch.device("cpu")})
    monkeypatch.setattr(cuda_graphs, "_recording_stream", lambda device: None)
    monkeypatch.setattr(cuda_graphs, "_recording", lambda graph, stream: graph)
    monkeypatch.setattr(torch.cuda, "synchronize", lambda: None)
    monkeypatch.setattr(torch.cuda, "stream", nullcontext)
    monkeypatch.setattr(torch.cuda, "CUDAGraph", _Graph)
