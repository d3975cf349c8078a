"""Copying classified photos into a folder for each class."""

import filecmp
import itertools
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from awe_spec.core.errors import DataError
from awe_spec.core.files import replacing

_UNFAMILIAR = "unfamiliar"
_UNSAFE = re.compile(r'[<>:"/\\|?*\x00-\x1f]|^\.|[. ]$')
_LONGEST_NAME = 200  # in bytes, which leaves room for a number


class Sorter:
    """It never moves a photo, and never writes over a file."""

    def __init__(self, folder: Path, classes: Sequence[str]) -> None:
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as cause:
            raise DataError(f"{folder}: cannot be made ({cause.strerror}). Name another folder.") from None
        self._folders: dict[str | None, Path] = {None: folder / _UNFAMILIAR}
        taken = {_UNFAMILIAR}
        for name in classes:  # a label from a table may hold anything, such as ../
            safe = _UNSAFE.sub("_", name.encode()[:_LONGEST_NAME].decode(errors="ignore")) or "_"
            free = next(each for each in _numbered(safe) if each.casefold() not in taken)
            taken.add(free.casefold())
            self._folders[name] = folder / free
        for place in self._folders.values():
            if place.exists(follow_symlinks=False) and not place.is_dir():
                raise DataError(f"{place}: is a file, where a folder of photos should go. Move it away.")

    def copy(self, photo: Path, label: str | None) -> Path:
        """With no label it goes among the unfamiliar. A photo that is there already is not copied again."""
        for stem in _numbered(photo.stem):
            target = self._folders[label] / f"{stem}{photo.suffix}"
            if target.is_file() and filecmp.cmp(photo, target, shallow=False):
                break
            if not target.exists(follow_symlinks=False) and _copied(photo, target):
                break
        return target


def _copied(photo: Path, target: Path) -> bool:
    """False if another process took the name meanwhile."""
    target.parent.mkdir(exist_ok=True)
    with suppress(FileExistsError), replacing(target) as scratch:
        shutil.copy2(photo, scratch)
        target.touch(exist_ok=False)
        return True
    return False


def _numbered(name: str) -> Iterator[str]:
    return itertools.chain([name], (f"{name} ({number})" for number in itertools.count(2)))
