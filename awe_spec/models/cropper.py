"""Batches of random crops. On a GPU the shots are decoded once, kept there and cropped there.

The device repeats Pillow's integer arithmetic, so a crop is the same to the bit wherever it was
made. That lets images too large or too many for the device go through Pillow in the same batch.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from awe_spec.data.images import ImageFile
from awe_spec.models.compiling import compiled
from awe_spec.models.device import to_device
from awe_spec.models.preprocess import Pixels, Preprocess, View, stack
from awe_spec.models.threads import map_on_cores

_MAX_SIDE = 1024  # a batch costs as much as its largest image
_FRACTION_BITS = 22
_SUPPORT = {Image.Resampling.BILINEAR: 1, Image.Resampling.BICUBIC: 2}


class Crops(NamedTuple):
    """A batch as far as the CPU prepares it."""

    boxes: Tensor
    """For each image on the device: its first pixel, row length, and the crop's width, height and flip."""
    finished: Tensor | None
    """The other images' crops."""
    order: Tensor
    """Where each image of the batch is among the former and then the latter."""


class Cropper:
    def __init__(
        self, files: Sequence[ImageFile], preprocess: Preprocess, device: torch.device, max_bytes: int
    ) -> None:
        self.files, self._preprocess, self._device = files, preprocess, device
        self._places: dict[int, tuple[int, int, int]] = {}
        held, count = [torch.empty(0, 3, dtype=torch.uint8, device=device)], 0
        with closing(map_on_cores(ImageFile.load, files if max_bytes else ())) as images:
            for index, image in enumerate(images):
                if max(image.size) > _MAX_SIDE:
                    continue
                if 3 * (count + image.width * image.height) > max_bytes:
                    break
                self._places[index] = count, image.width, image.height
                held.append(torch.from_numpy(np.array(image)).flatten(0, 1).to(device))
                count += len(held[-1])
        self._pixels = torch.cat(held)

    def prepare(
        self, indices: Sequence[int], views: Sequence[View], spread: Callable[..., Iterable[Any]] = map
    ) -> Crops:
        """Safe to call from several threads, ahead of `finish`. `spread` maps over Pillow's share."""
        boxes, others = [], []
        for index, view in zip(indices, views, strict=True):
            file = self.files[index]
            if index in self._places:
                start, width, height = self._places[index]
                (left, top, right, bottom), flip = view.crop_of(width, height, file.sha256)
                boxes.append((start + top * width + left, width, right - left, bottom - top, flip))
            else:
                others.append((file, view))
        order = np.argsort([index not in self._places for index in indices], kind="stable").argsort()
        finished = stack(spread(self._through_pillow, others)) if others else None
        return Crops(torch.tensor(boxes), finished, torch.from_numpy(order))

    def _through_pillow(self, wanted: tuple[ImageFile, View]) -> Pixels:
        file, view = wanted
        return self._preprocess.random_view(file.load(), file.sha256, view)

    def finish(self, crops: Crops, compile: bool = False) -> Tensor:
        """uint8 of shape (images, height, width, 3), on the device. Nothing here waits for it."""
        parts = (
            [self._resize(crops.boxes, _compiled_blend() if compile else _blend)] if len(crops.boxes) else []
        )
        if crops.finished is not None:
            parts.append(to_device(crops.finished, self._device))
        return parts[0] if len(parts) == 1 else torch.cat(parts)[to_device(crops.order, self._device)]

    def _resize(self, boxes: Tensor, blend: Callable[..., Tensor]) -> Tensor:
        preprocess, device = self._preprocess, self._device
        widest, tallest = boxes[:, 2:4].amax(0).tolist()
        start, stride, width, height, flip = to_device(boxes, device).T
        columns, weights = self._taps(width, widest, preprocess.width)
        mirrored = flip.bool()[:, None, None]
        columns, weights = (torch.where(mirrored, each.flip(1), each) for each in (columns, weights))
        row_numbers = torch.arange(tallest, device=device).minimum(height[:, None] - 1)
        row_starts = start[:, None] + row_numbers * stride[:, None]
        narrow = blend(self._pixels, row_starts[:, :, None], columns[:, None], weights[:, None, :, None])
        rows, weights = self._taps(height, tallest, preprocess.height)
        first_rows = tallest * torch.arange(len(boxes), device=device)[:, None]
        return blend(narrow.flatten(0, 1), first_rows, rows, weights[:, :, None, None])

    def _taps(self, lengths: Tensor, longest: int, size: int) -> tuple[Tensor, Tensor]:
        """The source positions and weights of each output pixel, as (images, size, taps)."""
        resample = self._preprocess.resample
        positions, weights = _filter_tables(size, resample, self._device)
        taps = _tap_count(longest, size, resample)
        return positions[lengths - 1, :, :taps], weights[lengths - 1, :, :taps]


@cache
def _compiled_blend() -> Callable[..., Tensor]:
    return compiled(_blend, dynamic=True)


def _blend(source: Tensor, starts: Tensor, positions: Tensor, weights: Tensor) -> Tensor:
    """Weighted sums of the source's rows, rounded to bytes."""
    total = source[starts + positions[..., 0]] * weights[..., 0]
    for tap in range(1, positions.shape[-1]):
        total.addcmul_(source[starts + positions[..., tap]], weights[..., tap])
    return ((total + (1 << _FRACTION_BITS - 1)) >> _FRACTION_BITS).clamp_(0, 255).to(torch.uint8)


def _tap_count(length: int, size: int, resample: Image.Resampling) -> int:
    return math.ceil(2 * _SUPPORT[resample] * max(1, length / size)) + 1


@lru_cache(maxsize=4)
def _filter_tables(size: int, resample: Image.Resampling, device: torch.device) -> tuple[Tensor, Tensor]:
    """For every source length. The filter widens when shrinking, which is what prevents aliasing."""
    lengths = np.arange(1, _MAX_SIDE + 1)[:, None, None]
    stretch = np.maximum(1.0, lengths / size)
    centres, reach = (np.arange(size)[:, None] + 0.5) * (lengths / size), _SUPPORT[resample] * stretch
    taps = np.arange(_tap_count(_MAX_SIDE, size, resample))
    positions = np.maximum(0, (centres - reach + 0.5).astype(int)) + taps
    x = np.abs((positions - centres + 0.5) * (1 / stretch))
    cubic = np.where(x < 1, (1.5 * x - 2.5) * x * x + 1, -0.5 * (((x - 5) * x + 8) * x - 4))
    weights = (1 - x if resample == Image.Resampling.BILINEAR else cubic) * (x < _SUPPORT[resample])
    weights *= positions < np.minimum(lengths, (centres + reach + 0.5).astype(int))
    weights /= weights.cumsum(-1)[..., -1:]  # added in order, as Pillow does
    whole = (weights * (1 << _FRACTION_BITS) + np.copysign(0.5, weights)).astype(np.int32)
    return torch.from_numpy(np.minimum(positions, lengths - 1)).to(device), torch.from_numpy(whole).to(device)
