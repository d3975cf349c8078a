"""Each fast path beside its plain twin, on random weights and images of a real size."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from awe_spec.models.acceleration import onednn
from awe_spec.models.acceleration.compilation import compiled
from awe_spec.models.acceleration.cuda_graphs import Backward, Batch, GraphedStep
from awe_spec.models.acceleration.device_cropping import DeviceImages
from awe_spec.models.acceleration.fast_paths import COMPILED_BLOCKS
from awe_spec.models.device import Precision, has_fast_bf16
from awe_spec.models.encoders.transformer import RunBlock, run_block
from awe_spec.models.encoders.vit import encode_vit
from awe_spec.models.linear import trainable_linear
from awe_spec.models.preprocess import STRONG, Preprocess, View, stack
from awe_spec.models.threads import map_on_cores

_WIDTH, _CLASSES, _BATCH, _STEPS = 768, 10, 32, 3


class Comparison(NamedTuple):
    """Two ways to one result. Each is called several times, and must give that result every time."""

    fast: Callable[[], Tensor]
    plain: Callable[[], Tensor]
    tolerance: float
    """For the norm of their difference, over the norm of the plain result."""


def onednn_products(device: torch.device) -> Iterator[Comparison]:
    generator = torch.Generator().manual_seed(0)  # this runs in the user's process, so it keeps to its own
    inputs, weight, bias = (
        torch.randn(shape, generator=generator) for shape in ((256, _WIDTH), (_WIDTH, _WIDTH), (_WIDTH,))
    )

    def gradient(linear: Callable[..., Tensor]) -> Tensor:
        trained = weight.clone().requires_grad_()
        with torch.enable_grad():
            return torch.autograd.grad(linear(inputs, trained, bias).square().sum(), trained)[0]

    plain = partial(F.linear, inputs, weight, bias)
    yield Comparison(partial(onednn.linear, inputs, weight, bias), plain, 1e-5)
    yield Comparison(partial(onednn.linear, inputs, onednn.pack(weight), bias), plain, 1e-5)
    yield Comparison(partial(gradient, onednn.differentiable_linear), partial(gradient, F.linear), 1e-5)
    if has_fast_bf16(device):
        rounded = inputs.bfloat16(), weight.bfloat16(), bias.bfloat16()
        packed = partial(onednn.linear, rounded[0], onednn.pack(rounded[1]), bias)
        yield Comparison(packed, partial(F.linear, *rounded), 1e-2)


def cuda_graphs(device: torch.device) -> Iterator[Comparison]:
    training = _Training(device)
    step = training.step(run_block, dropout=0.25)
    graphed = GraphedStep(step, training.parameters)
    yield Comparison(partial(training.gradients, graphed), partial(training.gradients, step), 1e-3)
    graphed.close()


def compiled_blocks(device: torch.device) -> Iterator[Comparison]:
    training = _Training(device)
    fused, plain = (
        training.step(compiled(run_block, COMPILED_BLOCKS, dynamic=False)),
        training.step(run_block),
    )
    # Fused kernels skip roundings to bf16, each of which is up to 0.4%.
    yield Comparison(partial(training.gradients, fused), partial(training.gradients, plain), 5e-2)


class _Training:
    """The gradients of two of ViT-B/32's blocks, on a few different batches."""

    def __init__(self, device: torch.device) -> None:
        from open_clip.transformer import QuickGELU, VisionTransformer

        torch.manual_seed(0)
        self._tower: Any = VisionTransformer(
            image_size=224, patch_size=32, width=_WIDTH, layers=2, heads=12, mlp_ratio=4, act_layer=QuickGELU
        ).to(device)
        self._precision: Precision = "bf16" if has_fast_bf16(device) else "fp32"
        self._batches = [
            (torch.randn(_BATCH, 224, 224, 3).to(device), torch.randint(_CLASSES, (_BATCH,)).to(device))
            for _ in range(_STEPS)
        ]
        self.parameters = list(self._tower.parameters())

    def step(self, run: RunBlock, dropout: float = 0.0) -> Backward:
        linear = trainable_linear(self._precision)

        def backward(batch: Batch) -> Tensor:
            features = encode_vit(self._tower, batch[0], linear, run)
            loss = F.cross_entropy(F.dropout(features, dropout), batch[1])
            torch.autograd.backward(loss)
            return loss

        return backward

    def gradients(self, step: Backward) -> Tensor:
        found = []
        for number, batch in enumerate(self._batches):
            torch.manual_seed(number)
            self._tower.zero_grad()
            step(batch)
            found.append(torch.cat([each.grad.flatten() for each in self.parameters]))
        return torch.cat(found)


def device_cropping(device: torch.device, compile: bool = False) -> Iterator[Comparison]:
    random = np.random.default_rng(0)
    sizes = [(64, 64), (375, 500), (500, 333), (700, 1024)] * 8
    images = [Image.fromarray(random.integers(0, 256, (*size, 3), np.uint8)) for size in sizes]
    preprocess = Preprocess(224, 224, (0,) * 3, (1,) * 3, Image.Resampling.BICUBIC, "shortest", 0)
    held, view = DeviceImages(images, preprocess, device, 1 << 30), View(STRONG, 0, 0)

    def on_device() -> Tensor:
        return held.crop(
            torch.tensor([held.box(index, view, str(index)) for index in range(len(images))]), compile
        )

    def with_pillow() -> Tensor:
        crops = map_on_cores(
            lambda index: preprocess.random_view(images[index], str(index), view), range(len(images))
        )
        return stack(crops).to(device)

    yield Comparison(on_device, with_pillow, 0)


def compiled_cropping(device: torch.device) -> Iterator[Comparison]:
    return device_cropping(device, compile=True)
