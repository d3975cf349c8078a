"""An image known by its content, and how it becomes RGB pixels."""

import hashlib
import io
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pillow_heif
from PIL import Image, ImageOps

from awe_spec.core.errors import DataError

pillow_heif.register_heif_opener()
# Pillow warns at half its limit of 179 million pixels and refuses at the limit. Keep the refusal.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)

SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif"}
    | {".heic", ".heif", ".avif", ".pgm", ".ppm"}
)
# The content decides which of these a file is. Formats that run other programs are left out.
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "AVIF", "HEIF")


class ImageFile(NamedTuple):
    path: str
    sha256: str

    def load(self, thumbnail: bool = False) -> Image.Image:
        """Decode the file, after checking that it is still the one that was hashed."""
        try:
            content = Path(self.path).read_bytes()
        except OSError as cause:
            raise DataError(f"{self.path}: cannot be read ({cause.strerror}). Restore it.") from None
        if hashlib.sha256(content).hexdigest() != self.sha256:
            raise DataError(f"{self.path}: changed during the run. Restore it and run again.")
        return decode(content, self.path, thumbnail)


def decode(content: bytes, name: str, thumbnail: bool = False) -> Image.Image:
    """The picture as a viewer shows it: upright, 8-bit RGB, transparent parts white.

    `thumbnail` lets a JPEG decode at an eighth of its size, which is enough to know it is whole.
    """
    try:
        image: Image.Image = Image.open(io.BytesIO(content), formats=_FORMATS)
        if thumbnail:
            image.draft(None, (1, 1))
        image.load()
        ImageOps.exif_transpose(image, in_place=True)
        return _as_rgb(image)
    except Image.DecompressionBombError as cause:
        raise DataError(f"{name}: too large. {str(cause).partition(',')[0]}. Scale it down.") from None
    except Exception as cause:  # Pillow's decoders raise many unrelated types
        reason = "unknown format" if isinstance(cause, Image.UnidentifiedImageError) else cause
        raise DataError(f"{name}: not a readable image ({reason}). Replace or remove it.") from None


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode == "F" or (image.mode == "I" and image.format == "TIFF"):
        raise ValueError("32-bit pixels have no agreed white; save it with 8 or 16 bits")
    if image.mode.startswith("I"):  # 16-bit grey, which convert() would clip to white
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
