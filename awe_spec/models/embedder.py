"""Running a frozen image tower over many images."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from typing import Any

import torch
from torch import Tensor

from awe_spec.core.stages import Report, unreported
from awe_spec.models.device import Precision, to_device
from awe_spec.models.memory import memory_of
from awe_spec.models.preprocess import Preprocess
from awe_spec.models.threads import map_on_cores

type Spread = Callable[..., Iterable[Any]]
"""`map`, or a function like it that uses several cores."""


class Embedder:
    """Every batch is padded to one size, so an image's features do not depend on its company.

    Without `pads`, a request for one batch or less is run as it is, on all cores. That is for features
    that no cache will hold.
    """

    def __init__(
        self,
        encode: Callable[[Tensor], Tensor],
        preprocess: Preprocess,
        device: torch.device,
        precision: Precision,
        pads: bool = True,
    ) -> None:
        self._encode, self._preprocess, self._device, self._pads = encode, preprocess, device, pads
        if device.type == "cuda":
            self._batch_size = 256 if memory_of(device) > 20 << 30 else 64
        else:
            self._batch_size = {"fp32": 8, "bf16": 16}[precision] if device.type == "cpu" else 32

    def embed[T](
        self, items: Sequence[T], pixels_of: Callable[[tuple[T, ...], Spread], Tensor]
    ) -> Iterator[Tensor]:
        """The features of `items`, batch by batch. On a CPU each core decodes and embeds its own."""
        if self._runs_alone(items):
            return iter([self._forward(pixels_of(tuple(items), map_on_cores), pad=False)])
        batches = itertools.batched(items, self._batch_size)
        if self._device.type == "cpu":
            return map_on_cores(lambda batch: self._forward(pixels_of(batch, map)), batches)
        return (self._forward(pixels_of(batch, map_on_cores)) for batch in batches)

    def embed_all[T](
        self, items: Sequence[T], pixels_of: Callable[[tuple[T, ...], Spread], Tensor], progress: Report
    ) -> Tensor:
        """As `embed`, in one tensor."""
        return _gathered(self.embed(items, pixels_of), len(items), progress)

    def embed_decoded(self, pixels: Tensor, progress: Report = unreported) -> Tensor:
        """The features of uint8 crops of shape (images, height, width, 3)."""
        if self._runs_alone(pixels):
            return _gathered([self._forward(pixels, pad=False)], len(pixels), progress)
        spread = map_on_cores if self._device.type == "cpu" else map
        return _gathered(spread(self._forward, pixels.split(self._batch_size)), len(pixels), progress)

    def _runs_alone(self, items: Sized) -> bool:
        return not self._pads and len(items) <= self._batch_size

    @torch.no_grad()
    def _forward(self, pixels: Tensor, pad: bool = True) -> Tensor:
        pixels = to_device(pixels, self._device)
        padded = torch.cat([pixels, pixels[-1:].expand(pad * (self._batch_size - len(pixels)), -1, -1, -1)])
        return self._encode(self._preprocess.normalise(padded))[: len(pixels)]


def _gathered(batches: Iterable[Tensor], total: int, progress: Report) -> Tensor:
    kept, done = [], 0
    for batch in batches:
        kept.append(batch)
        done += len(batch)
        progress(done / total)
    return torch.cat(kept)
