"""A dataset as a listing, and a labelled set of images known by content."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from awe_spec.core.hashing import digest
from awe_spec.data.images import ImageFile

PARTS = ("train", "val", "test")


def composed(path: str) -> str:
    """One spelling on every platform: macOS lists accents as separate characters."""
    return unicodedata.normalize("NFC", path) if unicodedata.is_normalized("NFD", path) else path


class Entry(NamedTuple):
    """An image of a listing, with its label."""

    path: str
    """Relative to the dataset's image folder, with forward slashes."""
    label: int


@dataclass(frozen=True)
class Listing:
    """Which files a dataset has. Making one reads no image."""

    folder: Path
    classes: list[str]
    parts: dict[str, list[Entry]]
    synsets: list[list[str]] = field(default_factory=list)
    """In the ImageNet family, the synsets that count as each class."""


@dataclass(frozen=True)
class ImageSet:
    """Images known by their content, with their labels."""

    files: Sequence[ImageFile]
    labels: Sequence[int]

    def __len__(self) -> int:
        return len(self.files)

    def first(self, count: int | None) -> ImageSet:
        """Its first `count` images, or with None all of them."""
        return (
            self if count is None or count >= len(self) else ImageSet(self.files[:count], self.labels[:count])
        )

    def at(self, places: Sequence[int]) -> ImageSet:
        return ImageSet([self.files[place] for place in places], [self.labels[place] for place in places])

    def largest_class(self, classes: int) -> int:
        """How many images the largest class has."""
        return max(Counter(self.labels).values(), default=len(self) // classes)

    @cached_property
    def images_key(self) -> str:
        return digest([file.sha256 for file in self.files])

    @cached_property
    def key(self) -> str:
        return digest([self.images_key, list(self.labels)])


class AbsentImages(ImageSet):
    """Stands for images that are not downloaded yet, so that their work can still be counted."""

    pool: str
    """Sets of one pool overlap, as nested shots do."""

    def __init__(self, pool: str, count: int, start: int = 0) -> None:
        super().__init__((), ())
        key = digest([pool, count, start])
        self.__dict__.update(pool=pool, count=count, images_key=key, key=key)

    def __len__(self) -> int:
        return int(self.__dict__["count"])

    def first(self, count: int | None) -> ImageSet:
        return AbsentImages(self.pool, min(len(self), count or len(self)))


class Pools(NamedTuple):
    """How a set of test images divides into parts that a method must handle apart."""

    recipe: str
    """A digest of how they were drawn."""
    sizes: Sequence[Sequence[int]]
    """For each draw, the sizes of its batches."""
    are_streams: bool
