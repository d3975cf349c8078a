"""From a picture to a model's input: the test view and random training crops."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from awe_spec.core.hashing import digest
from awe_spec.models.augmix import augmix
from awe_spec.models.device import to_device

Pixels = NDArray[np.uint8]

# Scaling a sliver's short side up would take gigabytes, nearly all of it then cropped away.
_MAX_ASPECT = 32


class Augmentation(NamedTuple):
    """A random resized crop that keeps at least `min_area`, flipped half the time if `flip`."""

    min_area: float
    flip: bool
    augmix: bool = False
    """Whether the crop is then mixed with distorted copies of itself."""


MILD, STRONG = Augmentation(0.5, flip=True), Augmentation(0.08, flip=True)
AUGMIX = STRONG._replace(augmix=True)


class View(NamedTuple):
    """One random crop of each image. The same image, seed and number always give the same crop."""

    augmentation: Augmentation
    seed: int
    number: int

    @property
    def key(self) -> str:
        """Names its cached features."""
        augmentation = self.augmentation if self.augmentation.augmix else self.augmentation[:2]
        return digest([augmentation, self.seed, self.number])[:16]

    def generator(self, sha256: str) -> np.random.Generator:
        """Its random numbers for one image. The crop takes the first 23."""
        return np.random.default_rng(int(digest([sha256, self.seed, self.number]), 16))

    def crop_of(self, width: int, height: int, sha256: str) -> tuple[tuple[int, int, int, int], bool]:
        """The box that it takes from an image, and whether it flips."""
        draws = self.generator(sha256).random(23).tolist()
        flip = self.augmentation.flip and draws[22] < 0.5
        return _crop_box(width, height, self.augmentation.min_area, draws), flip


@dataclass(frozen=True)
class Preprocess:
    """How a model wants its images resized, cropped and normalised."""

    width: int
    height: int
    mean: tuple[float, ...]
    std: tuple[float, ...]
    resample: Image.Resampling
    resize_mode: str
    fill: int
    crop_fraction: float = 1.0
    """The share of each side of the resized image that the test view keeps."""

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Preprocess:
        size = config["size"]
        height, width = (size, size) if isinstance(size, int) else size
        bilinear = config["interpolation"] == "bilinear"
        resample = Image.Resampling.BILINEAR if bilinear else Image.Resampling.BICUBIC
        mean, std = tuple(config["mean"]), tuple(config["std"])
        mode, fill, fraction = config["resize_mode"], config["fill_color"], config.get("crop_fraction", 1.0)
        return cls(width, height, mean, std, resample, mode, fill, fraction)

    def crop(self, image: Image.Image, sha256: str, view: View | None) -> Pixels:
        """A random view, or with None the test view."""
        return self.random_view(image, sha256, view) if view else self.test_view(image)

    def test_view(self, image: Image.Image) -> Pixels:
        """The pixels that the evaluation transform of the model's own library gives."""
        if self.crop_fraction != 1:
            width, height = (int(side / self.crop_fraction) for side in (self.width, self.height))
            larger = replace(self, width=width, height=height, crop_fraction=1.0).test_view(image)
            return np.asarray(_centre(Image.fromarray(larger), self.width, self.height))
        if self.resize_mode == "squash":
            return np.asarray(image.resize((self.width, self.height), self.resample))
        if self.resize_mode == "longest":
            ratio = max(image.width / self.width, image.height / self.height)
            size = max(1, round(image.width / ratio)), max(1, round(image.height / ratio))
            canvas = Image.new("RGB", (self.width, self.height), (self.fill,) * 3)
            canvas.paste(
                image.resize(size, self.resample), ((self.width - size[0]) // 2, (self.height - size[1]) // 2)
            )
            return np.asarray(canvas)
        limit = min(image.size) * _MAX_ASPECT
        if max(image.size) > limit:
            image = _centre(image, min(image.width, limit), min(image.height, limit))
        if self.width != self.height:  # open_clip rounds here, and torchvision truncates below
            ratio = min(image.width / self.width, image.height / self.height)
            size = round(image.width / ratio), round(image.height / ratio)
        elif image.width <= image.height:
            size = self.width, int(self.width * image.height / image.width)
        else:
            size = int(self.height * image.width / image.height), self.height
        return np.asarray(_centre(image.resize(size, self.resample), self.width, self.height))

    def random_view(self, image: Image.Image, sha256: str, view: View) -> Pixels:
        box, flip = view.crop_of(image.width, image.height, sha256)
        # Width first: given both at once, the order and so the rounding depend on Pillow's version.
        narrow = image.crop(box).resize((self.width, box[3] - box[1]), self.resample)
        pixels = np.asarray(narrow.resize((self.width, self.height), self.resample))
        pixels = pixels[:, ::-1] if flip else pixels
        return augmix(pixels, view.generator(sha256).spawn(1)[0]) if view.augmentation.augmix else pixels

    def normalise(self, pixels: Tensor) -> Tensor:
        mean, std = to_device(torch.tensor([self.mean, self.std]), pixels.device)
        return pixels.float().div_(255).sub_(mean).div_(std)


def stack(images: Iterable[Pixels]) -> Tensor:
    return torch.from_numpy(np.stack(list(images)))


def _centre(image: Image.Image, width: int, height: int) -> Image.Image:
    left, top = round((image.width - width) / 2), round((image.height - height) / 2)
    return image.crop((left, top, left + width, top + height))


def _crop_box(width: int, height: int, min_area: float, draws: list[float]) -> tuple[int, int, int, int]:
    """The usual random resized crop: ten tries at an aspect from 3:4 to 4:3, then the centre."""
    for area_draw, aspect_draw in zip(draws[0:20:2], draws[1:20:2], strict=True):
        area = width * height * (min_area + (1 - min_area) * area_draw)
        aspect = (4 / 3) ** (2 * aspect_draw - 1)
        w, h = round(math.sqrt(area * aspect)), round(math.sqrt(area / aspect))
        if 0 < w <= width and 0 < h <= height:
            left, top = int(draws[20] * (width - w + 1)), int(draws[21] * (height - h + 1))
            return left, top, left + w, top + h
    w, h = min(width, round(height * 4 / 3)), min(height, round(width * 4 / 3))
    left, top = (width - w) // 2, (height - h) // 2
    return left, top, left + w, top + h
