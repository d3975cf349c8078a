"""Fusing a long training's small GPU kernels with `torch.compile`."""

from collections.abc import Callable

import torch

from awe_spec.models.acceleration.fast_paths import FastPath

_STEPS_WORTH_COMPILING = 1000


def worth_compiling(path: FastPath, device: torch.device, steps: int) -> bool:
    """Whether the path is on, and the training long enough to repay compiling."""
    return steps >= _STEPS_WORTH_COMPILING and path.is_on(device)


def compiled[**P, R](function: Callable[P, R], path: FastPath, dynamic: bool) -> Callable[P, R]:
    # Imported here because they take a second, and most runs compile nothing.
    from torch._dynamo import config as dynamo
    from torch._functorch import config as autograd
    from torch.fx.experimental import _config as shapes

    fused = torch.compile(function, dynamic=dynamic)

    def call(*arguments: P.args, **options: P.kwargs) -> R:
        with (
            path.blamed(),
            # Past the limit it would stop compiling, and rounding would depend on what ran before.
            dynamo.patch(recompile_limit=4096, accumulated_recompile_limit=4096),
            # The backward pass is compiled now too, so that its failure is also blamed on the path.
            autograd.patch(force_non_lazy_backward_lowering=True),
            # Two sizes that happen to be equal in the first call need not be so in the next.
            shapes.patch(use_duck_shape=False),  # type: ignore[attr-defined]
        ):
            return fused(*arguments, **options)

    return call
