"""Hashes of a folder's files, remembered for as long as each file is untouched."""

import os
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from awe_spec.core.errors import DataError, first_few
from awe_spec.core.hashing import digest, file_digest, file_stamp
from awe_spec.core.notes import read_note, write_note
from awe_spec.data.images import ImageFile


class HashCache:
    """The hashes of a folder's images, remembered for as long as the files are unchanged."""

    def __init__(self, folder: Path, cache: Path) -> None:
        self._folder = folder
        self._file = cache / "hashes" / f"{digest(str(folder.resolve()))[:32]}.json"
        self._changed = False
        self._known: dict[str, list[str]] = read_note(self._file) or {}

    def identify(self, paths: Iterable[str]) -> list[ImageFile]:
        files, absent = [], []
        for path in paths:
            full = f"{self._folder}/{path}"
            if not path.isascii() and not os.path.exists(full):  # listed composed, but stored otherwise
                full = f"{self._folder}/{unicodedata.normalize('NFD', path)}"
            try:
                stamp = file_stamp(full)
                if self._known.get(path, [""])[0] != stamp:
                    self._known[path] = [stamp, file_digest(Path(full))]
                    self._changed = True
                files.append(ImageFile(full, self._known[path][1]))
            except OSError:
                absent.append(path)
        if absent:
            raise DataError(
                f"{self._folder}: missing or unreadable: {first_few(absent)}. Restore the images. "
                "If they are gone for good, remove any link to them; for a spec, also take them out of the "
                "split and run `awe-spec splits SPEC --accept DATASET`."
            )
        return files

    def save(self) -> None:
        if self._changed:
            with suppress(OSError):  # a workspace that cannot be written to is only slower
                write_note(self._file, self._known)
            self._changed = False
