"""Cropping and resizing on the device, from images that are decoded once and kept there.

It repeats Pillow's integer arithmetic, so a crop is the same to the bit wherever it was made.
"""

import math
from collections.abc import Callable, Iterable
from functools import cache, lru_cache

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from awe_spec.models.acceleration.compilation import compiled
from awe_spec.models.acceleration.fast_paths import COMPILED_CROPPING, DEVICE_CROPPING
from awe_spec.models.device import to_device
from awe_spec.models.preprocess import Preprocess, View

_MAX_SIDE = 1024  # a batch costs as much as its largest image
_FRACTION_BITS = 22
_SUPPORT = {Image.Resampling.BILINEAR: 1, Image.Resampling.BICUBIC: 2}
# The compiled kernel always sums this many taps, which is all that enlarging needs. Shrinking calls
# it several times, so no size of image makes it compile again.
_COMPILED_TAPS = 5

Box = tuple[int, int, int, int, bool]
"""A crop's first pixel in the store, its image's row length, its width and height, and whether it flips."""


class DeviceImages:
    """As many of the images as fit, end to end in one tensor. `in` says whether an index is among them."""

    def __init__(
        self, images: Iterable[Image.Image], preprocess: Preprocess, device: torch.device, max_bytes: int
    ) -> None:
        self._preprocess, self._device = preprocess, device
        self._places: dict[int, tuple[int, int, int]] = {}
        held, count = [], 0
        for index, image in enumerate(images):
            if max(image.size) > _MAX_SIDE:
                continue
            if 3 * (count + image.width * image.height) > max_bytes:
                break
            self._places[index] = count, image.width, image.height
            held.append(torch.from_numpy(np.array(image)).flatten(0, 1))
            count += len(held[-1])
        # Joining them on the device would need their memory twice.
        self._pixels = torch.empty(count, 3, dtype=torch.uint8, device=device)
        for (start, _, _), pixels in zip(self._places.values(), held, strict=True):
            self._pixels[start : start + len(pixels)] = pixels

    def __contains__(self, index: int) -> bool:
        return index in self._places

    def box(self, index: int, view: View, sha256: str) -> Box:
        start, width, height = self._places[index]
        (left, top, right, bottom), flip = view.crop_of(width, height, sha256)
        return start + top * width + left, width, right - left, bottom - top, flip

    @DEVICE_CROPPING.blamed()
    def crop(self, boxes: Tensor, compile: bool) -> Tensor:
        """uint8 of shape (boxes, height, width, 3). Nothing here waits for the device."""
        preprocess, device = self._preprocess, self._device
        widest, tallest = boxes[:, 2:4].amax(0).tolist()
        start, stride, width, height, flip = to_device(boxes, device).T
        columns, weights = self._taps(width, widest, preprocess.width, compile)
        mirrored = flip.bool()[:, None, None]
        columns, weights = (torch.where(mirrored, each.flip(1), each) for each in (columns, weights))
        row_numbers = torch.arange(tallest, device=device).minimum(height[:, None] - 1)
        row_starts = (start[:, None] + row_numbers * stride[:, None])[:, :, None]
        narrow = _blend(self._pixels, row_starts, columns[:, None], weights[:, None, :, None], compile)
        rows, weights = self._taps(height, tallest, preprocess.height, compile)
        first_rows = tallest * torch.arange(len(boxes), device=device)[:, None]
        return _blend(narrow.flatten(0, 1), first_rows, rows, weights[:, :, None, None], compile)

    def _taps(self, lengths: Tensor, longest: int, size: int, compile: bool) -> tuple[Tensor, Tensor]:
        """The source positions and weights of each output pixel, as (images, size, taps)."""
        resample = self._preprocess.resample
        positions, weights = _filter_tables(size, resample, self._device)
        taps = _tap_count(longest, size, resample, _COMPILED_TAPS if compile else 1)
        return positions[lengths - 1, :, :taps], weights[lengths - 1, :, :taps]


def _blend(source: Tensor, starts: Tensor, positions: Tensor, weights: Tensor, compile: bool) -> Tensor:
    """Weighted sums of the source's rows, rounded to bytes."""
    add, taps = (_compiled_sum(), _COMPILED_TAPS) if compile else (_weighted_sum, positions.shape[-1])
    # Copied, since the compiler would treat views of each layout as a new case.
    sums = (
        add(
            source.detach(),
            starts.detach(),
            *(each.clone(memory_format=torch.contiguous_format) for each in group),
        )
        for group in zip(positions.split(taps, -1), weights.split(taps, -1), strict=True)
    )
    total = next(sums)
    for more in sums:
        total += more
    return total.add_(1 << _FRACTION_BITS - 1).bitwise_right_shift_(_FRACTION_BITS).clamp_(0, 255).byte()


def _weighted_sum(source: Tensor, starts: Tensor, positions: Tensor, weights: Tensor) -> Tensor:
    total = source[starts + positions[..., 0]] * weights[..., 0]
    for tap in range(1, positions.shape[-1]):
        total.addcmul_(source[starts + positions[..., tap]], weights[..., tap])
    return total


@cache
def _compiled_sum() -> Callable[..., Tensor]:
    return compiled(_weighted_sum, COMPILED_CROPPING, dynamic=True)


def _tap_count(length: int, size: int, resample: Image.Resampling, multiple_of: int) -> int:
    """How many source pixels go into one output pixel. Any beyond those needed have no weight."""
    needed = math.ceil(2 * _SUPPORT[resample] * max(1, length / size)) + 1
    return multiple_of * math.ceil(needed / multiple_of)


@lru_cache(maxsize=4)
def _filter_tables(size: int, resample: Image.Resampling, device: torch.device) -> tuple[Tensor, Tensor]:
    """For every source length. The filter widens when shrinking, which is what prevents aliasing."""
    lengths = np.arange(1, _MAX_SIDE + 1)[:, None, None]
    stretch = np.maximum(1.0, lengths / size)
    centres, reach = (np.arange(size)[:, None] + 0.5) * (lengths / size), _SUPPORT[resample] * stretch
    taps = np.arange(_tap_count(_MAX_SIDE, size, resample, _COMPILED_TAPS))
    positions = np.maximum(0, (centres - reach + 0.5).astype(int)) + taps
    x = np.abs((positions - centres + 0.5) * (1 / stretch))
    cubic = np.where(x < 1, (1.5 * x - 2.5) * x * x + 1, -0.5 * (((x - 5) * x + 8) * x - 4))
    weights = (1 - x if resample == Image.Resampling.BILINEAR else cubic) * (x < _SUPPORT[resample])
    weights *= positions < np.minimum(lengths, (centres + reach + 0.5).astype(int))
    weights /= weights.cumsum(-1)[..., -1:]  # added in order, as Pillow does
    whole = (weights * (1 << _FRACTION_BITS) + np.copysign(0.5, weights)).astype(np.int32)
    return torch.from_numpy(np.minimum(positions, lengths - 1)).to(device), torch.from_numpy(whole).to(device)
