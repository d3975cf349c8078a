"""The catalogue's entries, read from datasets.toml."""

import tomllib
from functools import cache
from pathlib import Path
from typing import Literal

from awe_spec.core.errors import DataError, suggest
from awe_spec.core.settings import Settings
from awe_spec.data.catalogue.imagenet import prompt_ensemble


class Download(Settings):
    """One file of a dataset, and where to get it."""

    file: str
    urls: list[str] = []
    """Mirrors of one file. With none, the user has to fetch it."""
    checksum: str | None = None
    """As `algorithm:digits`. None where nobody has published one."""
    provides: list[str]
    """Paths in the dataset's folder. Each is looked for by name in the unpacked archive."""
    rename: dict[str, str] = {}
    """What the archive calls a path, where that differs. `.` is all of it."""
    inner: str | None = None
    """Archives inside this one, each unpacked into a folder named after it."""
    serves: str | None = None
    """It is only wanted while this other path is missing."""
    sort_with_devkit: bool = False


class CatalogueEntry(Settings):
    """What is known of a published dataset before it is downloaded."""

    name: str
    layout: Literal[
        "digits", "split-file", "aircraft", "imagenet", "imagenet-synsets", "imagenet-numbers", "objectnet"
    ]
    folder: str = ""
    """Under the data root, as CoOp names it."""
    images: str = ""
    split: str = ""
    needs: list[str] = []
    """The paths in `folder` that must exist."""
    classes: int
    class_digests: list[str] = []
    """`classes_digest` of each spelling of its class names, by which a user's own copy is recognised."""
    sizes: dict[str, int]
    prompts: list[str] | None = None
    """By default CLIP's ensemble of 80."""
    descriptions: str | None = None
    """The address of openly licensed sentences for each class."""
    megabytes: int | None = None
    """Roughly, to download."""
    licence: str
    credit: str
    steps: str = ""
    """What the user must do by hand."""
    downloads: list[Download] = []
    """Tried in turn, for whatever is still missing."""

    @property
    def templates(self) -> list[str]:
        return self.prompts or prompt_ensemble()

    def checksum_of(self, path: str) -> str | None:
        return next((each.checksum for each in self.downloads if each.file == path), None)

    def missing(self, root: Path) -> list[str]:
        return [path for path in self.needs if not (root / self.folder / path).exists()]


@cache
def catalogue() -> dict[str, CatalogueEntry]:
    """The published datasets, by name."""
    entries = tomllib.loads(Path(__file__).with_name("datasets.toml").read_text(encoding="utf-8"))
    return {name: CatalogueEntry(name=name, **fields) for name, fields in entries.items()}


def find_entry(name: str) -> CatalogueEntry:
    """The catalogue's entry for a name as a user may write it."""
    if (known := name.strip().lower().replace("-", "_")) not in catalogue():
        raise DataError(f"the catalogue has no dataset '{name}'. {suggest(name, catalogue())}")
    return catalogue()[known]
