"""Replacing a folder so that a kill at any moment loses nothing, and leaves nothing for good.

The new folder is built as `.NAME.partial/new` beside its place. Then the earlier one is renamed to
`.NAME.partial/old` and the new one into its place. So both are there only between those two renames.
"""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from awe_spec.core.errors import ModelError
from awe_spec.core.files import PARTIAL_SUFFIX
from awe_spec.core.hashing import digest
from awe_spec.core.notes import read_note, write_note
from awe_spec.core.workspace import Workspace

_NOTES = "staging"


@contextmanager
def staged(folder: Path, workspace: Workspace) -> Iterator[Path]:
    """Yield a scratch folder that takes the place of `folder` if the block succeeds."""
    # The folder may be anywhere, so a note in the workspace tells `clean` where to look.
    note = workspace.cache / _NOTES / f"{digest(str(folder))[:32]}.json"
    with suppress(OSError):
        write_note(note, {"folder": str(folder)})
    try:
        with _alone(folder, wait=True) as stage:
            _settle(folder)
            try:
                (stage / "new").mkdir()
                yield stage / "new"
                if folder.exists():
                    folder.rename(stage / "old")
                (stage / "new").rename(folder)
            finally:
                _settle(folder)
    finally:
        with suppress(OSError):
            note.unlink()


def readable(folder: Path) -> Path:
    """`folder`, or where its contents are if a kill came between the two renames."""
    real = folder.resolve()
    return _stage(real) / "old" if real.name and not real.exists() and _half_swapped(real) else folder


def recover(folder: Path) -> None:
    """Undo what a killed process left of its work on `folder`. A live one is left alone."""
    if _stage(folder).is_dir():
        with suppress(Timeout), _alone(folder, wait=False):
            _settle(folder)


def recover_all(workspace: Workspace, *, dry_run: bool) -> list[int]:
    """Recover each folder that was being written from this workspace. Returns the deleted files' sizes."""
    sizes = []
    for note in sorted(workspace.cache.glob(f"{_NOTES}/*.json")):
        if content := read_note(note):
            folder = Path(content["folder"])
            if _stage(folder).is_dir():
                try:
                    with _alone(folder, wait=False) as stage:
                        doomed = stage.glob("new/**/*" if _half_swapped(folder) else "*/**/*")
                        sizes += [file.stat().st_size for file in doomed if file.is_file()]
                        if not dry_run:
                            _settle(folder)
                except Timeout:
                    continue
        if not dry_run:
            note.unlink(missing_ok=True)
    return sizes


def _stage(folder: Path) -> Path:
    return folder.with_name(f".{folder.name}{PARTIAL_SUFFIX}")


def _half_swapped(folder: Path) -> bool:
    return all((_stage(folder) / name).is_dir() for name in ("old", "new"))


@contextmanager
def _alone(folder: Path, wait: bool) -> Iterator[Path]:
    """The system frees the lock of a process that dies, which tells its work from work under way."""
    stage = _stage(folder)
    stage.mkdir(parents=True, exist_ok=True)
    held = FileLock(stage / "lock").acquire(blocking=wait)
    try:
        with held:
            yield stage
    finally:
        with suppress(OSError):
            (stage / "lock").unlink(missing_ok=True)
            stage.rmdir()


def _settle(folder: Path) -> None:
    """Put the earlier folder back if nothing took its place, and delete the rest."""
    stage = _stage(folder)
    if _half_swapped(folder):
        try:
            (stage / "old").rename(folder)
        except OSError:
            raise ModelError(
                f"{stage / 'old'}: an interrupted command left the earlier {folder.name} here, and its place "
                "is taken. Move or delete it."
            ) from None
    for name in ("old", "new"):
        shutil.rmtree(stage / name, ignore_errors=True)
