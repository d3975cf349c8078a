"""Images as callers have them: paths, files' bytes, PIL images and arrays."""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from awe_spec.core.errors import DataError
from awe_spec.core.hashing import file_digest
from awe_spec.data.images import ImageFile, as_viewed, decode

type ImageInput = str | Path | bytes | Image.Image | ImageFile | np.ndarray[Any, Any]
type ImageInputs = ImageInput | Iterable[ImageInput]


class _InMemory(ImageFile):
    """Stands in for a file. Its `path` only names it in errors."""

    content: bytes | Image.Image

    def load(self, thumbnail: bool = False, side: int = 1) -> Image.Image:
        if isinstance(self.content, bytes):
            return decode(self.content, self.path, thumbnail, side)
        return self.content


def identify_all(images: ImageInputs) -> list[ImageFile]:
    """One image or many. An array of shape (height, width) or (height, width, 1 to 4) is one."""
    if isinstance(images, np.ndarray):
        single = images.dtype.kind in "uifb" and (
            images.ndim == 2 or (images.ndim == 3 and images.shape[2] <= 4)
        )
    else:
        single = isinstance(images, str | Path | bytes | Image.Image | ImageFile)
    every: Any = [images] if single else images
    return [identify(image, f"image {number}") for number, image in enumerate(every, 1)]


def identify(image: ImageInput, name: str = "the image") -> ImageFile:
    """An image known by its content. `name` stands for it in errors if it has no path."""
    if isinstance(image, ImageFile):
        return image
    if isinstance(image, str | Path):
        try:
            return ImageFile(str(image), file_digest(Path(image)))
        except OSError as cause:
            raise DataError(f"{image}: cannot be read ({cause.strerror}). Check the path.") from None
    content = image if isinstance(image, bytes) else _picture(image, name)
    held = _InMemory(
        name, hashlib.sha256(content if isinstance(content, bytes) else content.tobytes()).hexdigest()
    )
    held.content = content
    return held


def _picture(image: Any, name: str) -> Image.Image:
    if isinstance(image, Image.Image):
        return as_viewed(image, name)
    array = np.asarray(image)
    if (
        array.dtype != np.uint8
        or not array.size
        or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] <= 4))
    ):
        raise DataError(
            f"{name}: has the type {array.dtype} and the shape {array.shape}. Give a path, bytes, "
            "a PIL image, or uint8 values of shape (height, width, channels)."
        )
    return as_viewed(Image.fromarray(array[..., 0] if array.shape[2:] == (1,) else array), name)
