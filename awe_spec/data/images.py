"""An image known by its content, and how it becomes RGB pixels."""

import hashlib
import io
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pillow_heif
from PIL import Image, ImageOps

from awe_spec.core.errors import DataError

pillow_heif.register_heif_opener()
# Pillow warns at half its limit of 179 million pixels and refuses at the limit. Keep the refusal.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
# Damaged metadata is no reason to doubt the pixels.
warnings.filterwarnings("ignore", category=UserWarning, module="PIL.TiffImagePlugin")

SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".jp2", ".j2k", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif"}
    | {".heic", ".heif", ".avif", ".pgm", ".ppm"}
)
# The content decides which of these a file is. Formats that run other programs are left out.
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "AVIF", "HEIF", "JPEG2000")
_LFS_POINTER = b"version https://git-lfs."
_NEARLY_WHITE = 230


def is_image(path: str) -> bool:
    """By its extension, so that a damaged image is reported and not skipped, or else by its content."""
    suffix = os.path.splitext(path)[1].lower()
    if suffix in SUFFIXES:
        return True
    if not os.path.isfile(path):  # opening a pipe would wait for ever
        return False
    try:
        with Image.open(path, formats=_FORMATS) as image:
            # Cameras' raw files begin as TIFFs do, and hold no finished picture.
            return image.format != "TIFF" or not suffix
    except Image.DecompressionBombError:
        return True
    except Exception:  # Pillow's decoders raise many unrelated types
        return False


class ImageFile(NamedTuple):
    """An image file, and the hash of its content."""

    path: str
    sha256: str

    def load(self, thumbnail: bool = False, side: int = 1) -> Image.Image:
        """Decode the file, after checking that it is still the one that was hashed."""
        try:
            content = Path(self.path).read_bytes()
        except OSError as cause:
            raise DataError(f"{self.path}: cannot be read ({cause.strerror}). Restore it.") from None
        if hashlib.sha256(content).hexdigest() != self.sha256:
            raise DataError(f"{self.path}: changed during the run. Restore it and run again.")
        return decode(content, self.path, thumbnail, side)


def decode(content: bytes, name: str, thumbnail: bool = False, side: int = 1) -> Image.Image:
    """The picture as a viewer shows it: upright, 8-bit RGB, on a background that lets it be seen.

    `thumbnail` lets a JPEG decode at as little as an eighth of its size, but no less than `side` pixels.
    """
    if content.startswith(_LFS_POINTER):
        raise DataError(f"{name}: a Git LFS pointer, not the image itself. Run `git lfs pull` to fetch it.")
    with _explained(name):
        image = Image.open(io.BytesIO(content), formats=_FORMATS)
        if thumbnail:
            image.draft(None, (side, side))
        return _upright_rgb(image)


def as_viewed(image: Image.Image, name: str) -> Image.Image:
    """The same for an image that the caller has opened, which is left as it is."""
    with _explained(name):
        return _upright_rgb(image.copy())


def _upright_rgb(image: Image.Image) -> Image.Image:
    image.load()
    # Pillow turns the pixels first and then rewrites the other tags, which fails if one is mistyped.
    with suppress(Exception):
        ImageOps.exif_transpose(image, in_place=True)
    return _as_rgb(image)


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except Image.DecompressionBombError as cause:
        raise DataError(f"{name}: too large. {str(cause).partition(',')[0]}. Scale it down.") from None
    except Exception as cause:  # Pillow's decoders raise many unrelated types
        reason = "unknown format" if isinstance(cause, Image.UnidentifiedImageError) else cause
        raise DataError(f"{name}: not a readable image ({reason}). Replace or remove it.") from None


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode == "F" or (image.mode == "I" and image.format == "TIFF"):
        raise ValueError("32-bit pixels have no agreed white; save it with 8 or 16 bits")
    if image.mode.startswith("I"):  # 16-bit grey, which convert() would clip to white
        image = _from_sixteen_bits(image)
    if image.has_transparency_data:
        image = _on_background(image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def _from_sixteen_bits(image: Image.Image) -> Image.Image:
    """Sensors often fill only the low 8, 10 or 12 bits, which on the full scale would all be black."""
    values = np.asarray(image).clip(0, 65535)
    bits = next(bits for bits in (8, 10, 12, 16) if int(values.max()) < 1 << bits)
    return Image.fromarray((values >> (bits - 8)).astype(np.uint8))


def _on_background(image: Image.Image) -> Image.Image:
    """White, unless the picture is itself white and would vanish."""
    on_white = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    alpha = np.asarray(image.getchannel("A"))
    if alpha.min() < alpha.max() and np.asarray(on_white).min() >= _NEARLY_WHITE:
        return Image.alpha_composite(Image.new("RGBA", image.size, "black"), image)
    return on_white
