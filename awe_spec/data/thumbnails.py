"""Tiny versions of images, by which copies are recognised. They are cached by the image's hash."""

import base64
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from awe_spec.core.errors import DataError
from awe_spec.core.notes import read_note, write_note
from awe_spec.data.images import ImageFile

SIDE = 16
_VERSION = 1
_DECODED_SIDE = 128  # a JPEG decoded any smaller would differ from its copy in another format


def thumbnails(files: Sequence[ImageFile], cache: Path) -> dict[str, NDArray[np.uint8]]:
    """By hash, each of shape (SIDE, SIDE, 3). Unreadable images are left for a later check to name."""
    shards: dict[str, dict[str, ImageFile]] = {}
    for file in files:
        shards.setdefault(file.sha256[0], {})[file.sha256] = file
    found = {}
    with ThreadPoolExecutor() as pool:
        for digit, wanted in shards.items():
            note = cache / "thumbnails" / f"{_VERSION}-{digit}.json"
            known = read_note(note) or {}
            new = [file for file in wanted.values() if file.sha256 not in known]
            made = zip(new, pool.map(_encoded, new, buffersize=64), strict=True)
            if added := {file.sha256: text for file, text in made if text}:
                known |= added
                with suppress(OSError):  # a workspace that cannot be written to is only slower
                    write_note(note, known)
            for sha in wanted.keys() & known.keys():
                found[sha] = np.frombuffer(base64.b64decode(known[sha]), np.uint8).reshape(SIDE, SIDE, 3)
    return found


def _encoded(file: ImageFile) -> str | None:
    try:
        image = file.load(thumbnail=True, side=_DECODED_SIDE)
    except DataError:
        return None
    return base64.b64encode(image.resize((SIDE, SIDE), Image.Resampling.BILINEAR).tobytes()).decode()
