"""Batches of crops, made on the device from the images that it holds and by Pillow otherwise."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from awe_spec.data.images import ImageFile
from awe_spec.models.acceleration.device_cropping import DeviceImages
from awe_spec.models.device import to_device
from awe_spec.models.preprocess import Pixels, Preprocess, View, stack
from awe_spec.models.threads import map_on_cores


class Crops(NamedTuple):
    """A batch as far as the CPU prepares it."""

    boxes: Tensor
    """What to crop from each image that is on the device."""
    finished: Tensor | None
    """The other images' crops."""
    order: Tensor
    """Where each image of the batch is among the former and then the latter."""


class Cropper:
    """Methods are handed this, so it shows no file to them: a path names the image's class."""

    def __init__(
        self, files: Sequence[ImageFile], preprocess: Preprocess, device: torch.device, max_bytes: int
    ) -> None:
        self._files, self._preprocess, self._device = files, preprocess, device
        with closing(map_on_cores(lambda file: file.load(), files if max_bytes else ())) as images:
            self._on_device = DeviceImages(images, preprocess, device, max_bytes)

    def prepare(
        self, indices: Sequence[int], views: Sequence[View | None], spread: Callable[..., Iterable[Any]] = map
    ) -> Crops:
        """Safe to call from several threads, ahead of `finish`. `spread` maps over Pillow's share.

        A view of None is the centre crop.
        """
        boxes, others, by_pillow = [], [], []
        for index, view in zip(indices, views, strict=True):
            if view and not view.augmentation.augmix and index in self._on_device:
                boxes.append(self._on_device.box(index, view, self._files[index].sha256))
                by_pillow.append(False)
            else:
                others.append((index, view))
                by_pillow.append(True)
        order = np.argsort(by_pillow, kind="stable").argsort()
        finished = stack(spread(self._through_pillow, others)) if others else None
        return Crops(torch.tensor(boxes), finished, torch.from_numpy(order))

    def _through_pillow(self, wanted: tuple[int, View | None]) -> Pixels:
        file = self._files[wanted[0]]
        return self._preprocess.crop(file.load(), file.sha256, wanted[1])

    def finish(self, crops: Crops, compile: bool = False) -> Tensor:
        """uint8 of shape (images, height, width, 3), on the device. Nothing here waits for it."""
        parts = [self._on_device.crop(crops.boxes, compile)] if len(crops.boxes) else []
        if crops.finished is not None:
            parts.append(to_device(crops.finished, self._device))
        return parts[0] if len(parts) == 1 else torch.cat(parts)[to_device(crops.order, self._device)]
