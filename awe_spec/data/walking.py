"""Finding the images and subfolders in a folder, among whatever else is there."""

import logging
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from awe_spec.core.errors import DataError, first_few
from awe_spec.data.images import is_image

log = logging.getLogger(__name__)

# What operating systems, network drives and archivers leave behind.
_LITTER = re.compile(
    r"\..*|__MACOSX|__pycache__|\$RECYCLE\.BIN|(?-i:RECYCLER)|System Volume Information|FOUND\.\d{3}"
    r"|lost\+found|Network Trash Folder|Temporary Items|TheVolumeSettingsFolder"
    r"|@eaDir|@__thumb|@Recently-Snapshot|[@#]recycle|#snapshot",
    re.IGNORECASE | re.DOTALL,
)


def _refuse(problem: str) -> None:
    raise DataError(problem)


class Walker:
    """Lists places under one folder, and counts what it passes over. Problems go to `report`."""

    def __init__(self, folder: Path, report: Callable[[str], None] = _refuse) -> None:
        self.folder, self._report = folder, report
        self._skipped: set[str] = set()

    def contents(self, inside: str = "") -> tuple[list[str], list[str]]:
        """The names of the subfolders and of the images that lie directly in `folder/inside`."""
        place = self.folder / inside
        try:
            items = sorted(os.scandir(place), key=lambda item: item.name)
        except FileNotFoundError, NotADirectoryError:
            self._report(
                _dead_link(place)
                if place.is_symlink()
                else f"{place}: no such folder or file. Check the path."
            )
            return [], []
        except OSError as cause:
            self._report(f"{place}: cannot be listed ({cause.strerror}). Check the folder.")
            return [], []
        folders: list[str] = []
        images: list[str] = []
        for item in items:
            if _LITTER.fullmatch(item.name):
                if not item.name.startswith("."):  # hidden files are hidden from the user too
                    self._skipped.add(item.path)
            elif item.is_symlink() and not os.path.exists(item.path):
                self._report(_dead_link(Path(item.path)))
            elif not (item.is_dir() or is_image(item.path)):
                self._skipped.add(item.path)
            elif not item.name.isascii() and re.search("[\udc80-\udcff]", item.name):
                self._report(f"{place}: the name {os.fsencode(item.name)!r} is not UTF-8. Rename it.")
            else:
                (folders if item.is_dir() else images).append(item.name)
        return folders, images

    def images(self, inside: str = "") -> list[str]:
        """The images at any depth under `folder/inside`, relative to `folder`."""
        paths: list[str] = []
        pending, seen = ["".join(f"{part}/" for part in Path(inside).parts)], set()
        while pending:
            prefix = pending.pop()
            if (real := os.path.realpath(self.folder / prefix)) not in seen:  # a link may lead back up
                seen.add(real)
                folders, images = self.contents(prefix)
                paths += [prefix + name for name in images]
                pending += [f"{prefix}{name}/" for name in reversed(folders)]
        return sorted(paths)

    def tell_skipped(self) -> None:
        if self._skipped:
            names = _relative(self._skipped, self.folder)
            log.warning("%s: skipped as not images (%d): %s.", self.folder, len(names), first_few(names))


def _relative(paths: Iterable[str], folder: Path) -> list[str]:
    return sorted(Path(path).relative_to(folder).as_posix() for path in paths)


def _dead_link(link: Path) -> str:
    return (
        f"{link}: a link to {link.readlink()}, which is not there. "
        "Connect the drive or restore it, or else remove the link."
    )
