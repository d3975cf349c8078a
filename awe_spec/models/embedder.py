"""Running a frozen image tower over many images."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence

import torch
from torch import Tensor, nn

from awe_spec.models.device import Precision, to_device
from awe_spec.models.image_tower import encode_images, for_inference
from awe_spec.models.linear import frozen_linear
from awe_spec.models.preprocess import Pixels, Preprocess, stack
from awe_spec.models.threads import map_on_cores


class Embedder:
    """Every batch is padded to one size, so an image's features do not depend on its company."""

    def __init__(
        self, tower: nn.Module, preprocess: Preprocess, precision: Precision, batch_size: int
    ) -> None:
        self._tower = for_inference(tower)
        self._device = next(tower.parameters()).device
        self._preprocess = preprocess
        self._precision: Precision = precision
        self._linear = frozen_linear(precision, self._device)
        self._batch_size = batch_size

    def embed[T](self, items: Sequence[T], load: Callable[[T], Pixels]) -> Iterator[Tensor]:
        """The features of `items`, batch by batch."""
        if self._device.type == "cpu":
            return map_on_cores(lambda batch: self._forward(stack(map(load, batch))), self.batches(items))
        return (
            self._forward(stack(batch)) for batch in self.batches(map_on_cores(load, items, self._batch_size))
        )

    def embed_decoded(self, pixels: Tensor) -> Tensor:
        spread = map_on_cores if self._device.type == "cpu" else map
        return torch.cat(list(spread(self._forward, pixels.split(self._batch_size))))

    def batches[T](self, items: Iterable[T]) -> Iterator[tuple[T, ...]]:
        return itertools.batched(items, self._batch_size, strict=False)

    @torch.no_grad()
    def _forward(self, pixels: Tensor) -> Tensor:
        pixels = to_device(pixels, self._device)
        padded = torch.cat([pixels, pixels[-1:].expand(self._batch_size - len(pixels), -1, -1, -1)])
        inputs = self._preprocess.normalise(padded)
        return encode_images(self._tower, inputs, self._precision, self._linear)[: len(pixels)]
