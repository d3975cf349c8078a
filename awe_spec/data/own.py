"""A user's own dataset: class folders or a table, with a given split or one that is drawn once and stored."""

import logging
from collections import Counter
from dataclasses import replace
from pathlib import Path, PurePosixPath

from awe_spec.core.errors import DataError, first_few
from awe_spec.core.files import read_versioned
from awe_spec.data.copies import copy_groups
from awe_spec.data.dataset import Entry, Listing
from awe_spec.data.draws import carve_validation, draw_split
from awe_spec.data.hash_cache import HashCache
from awe_spec.data.listing import list_labelled
from awe_spec.data.split_file import read_split_file
from awe_spec.data.text import spoken

log = logging.getLogger(__name__)

STORED_SPLIT_VERSION = 1


def list_own(
    folder: Path, split: Path | None, stored: Path | None, cache: Path, *, accept: bool = False
) -> Listing:
    """`stored` is where an earlier draw of the split is kept. With `accept` the folder may differ from it."""
    if split and folder.is_file():
        raise DataError(
            f"{folder}: a table gives its parts in a `split` column. Remove `split` from the spec."
        )
    if not folder.exists() and (split or not folder.is_symlink()):  # the listing names a dead link
        raise DataError(f"{folder}: no such folder or file. `images` is relative to the spec file.")
    listing = read_split_file(split, folder) if split else _split_folders(folder, stored, cache, accept)
    check_classes(listing.classes, split or folder)
    return listing


def list_own_test_set(folder: Path) -> Listing:
    """Labelled images that are all for testing."""
    found = list_labelled(folder)
    return replace(
        found,
        parts={
            "train": [],
            "val": [],
            "test": sorted(each for part in found.parts.values() for each in part),
        },
    )


def check_classes(classes: list[str], place: Path | str) -> None:
    """Refuse fewer than two classes, and names that a prompt could not tell apart."""
    if len(classes) < 2:
        raise DataError(f"{place}: found {len(classes)} classes. At least two are needed.")
    seen: dict[str, str] = {}
    for name in classes:
        if (said := spoken(name).casefold()) in seen:
            raise DataError(
                f"{place}: the classes '{seen[said]}' and '{name}' have one name, so prompts cannot tell "
                "them apart. Rename or merge them."
            )
        seen[said] = name


def _split_folders(folder: Path, stored: Path | None, cache: Path, accept: bool) -> Listing:
    found = list_labelled(folder)
    earlier = _read_stored(stored, found.folder) if stored and stored.is_file() else None
    placed = {path: part for part, each in earlier.parts.items() for path, _ in each} if earlier else {}
    is_given = bool(found.parts["test"])
    if not is_given:
        # Of identical files, the one that counts is the one that already has a place.
        pool = sorted(found.parts["train"], key=lambda entry: entry.path not in placed)
        found = replace(found, parts=found.parts | {"train": without_copies(found.folder, pool, cache)})
    if earlier and not accept:
        _refuse_changes(found, earlier, stored)
        return earlier
    return found if is_given else _drawn(found, placed, cache)


def _read_stored(stored: Path, folder: Path) -> Listing:
    try:
        read_versioned(stored, STORED_SPLIT_VERSION)
        return read_split_file(stored, folder, verbatim=True)
    except DataError as cause:
        raise DataError(f"{cause} To draw a new split instead, delete the file and use --accept.") from None


def _refuse_changes(found: Listing, earlier: Listing, stored: Path | None) -> None:
    now, then = (
        {path: each.classes[label] for part in each.parts.values() for path, label in part}
        for each in (found, earlier)
    )
    changes = {
        "missing": then.keys() - now.keys(),
        "new": now.keys() - then.keys(),
        "in another class:": {path for path in now.keys() & then.keys() if now[path] != then[path]},
    }
    if told := [f"{word} {first_few(sorted(paths))}" for word, paths in changes.items() if paths]:
        raise DataError(
            f"{found.folder}: differs from the split in {stored}: {'; '.join(told)}. "
            "Restore it, or take the folder as it now reads with `awe-spec splits SPEC --accept DATASET`."
        )


def _drawn(found: Listing, placed: dict[str, str], cache: Path) -> Listing:
    pool, classes = found.parts["train"], len(found.classes)
    files = HashCache(found.folder, cache).identify(entry.path for entry in pool)
    groups = copy_groups(files, cache)
    copies = {entry.path: groups[file.sha256] for entry, file in zip(pool, files, strict=True)}
    placed = _present_places(placed, set(copies))
    if found.parts["val"]:  # what the user held out stays held out
        parts = carve_validation(pool, classes, lambda size: size // 5, placed, copies)
        parts["test"] = sorted(parts["test"] + found.parts["val"])
    else:
        parts = draw_split(pool, classes, placed, copies)
    if extra := len(copies) - len(set(copies.values())):
        log.info(
            "%s: images that look like copies of others go to the same part. It has %d.", found.folder, extra
        )
    sides = Counter(group for group, _ in {(copies[path], part) for path, part in placed.items()})
    if divided := sorted(path for path in placed if sides[copies[path]] > 1):
        log.warning(
            "%s: the stored split has copies on two sides, which inflates accuracy: %s. To draw a new one, "
            "delete its split.json and use --accept again.",
            found.folder,
            first_few(divided),
        )
    return replace(found, parts=parts)


def _present_places(placed: dict[str, str], paths: set[str]) -> dict[str, str]:
    """The parts of the paths that are still there. A photo that moved is known by its file name."""
    gone: dict[str, list[str]] = {}
    for path in placed.keys() - paths:
        gone.setdefault(PurePosixPath(path).name, []).append(placed[path])
    moved = {
        path: parts[0]
        for path in paths - placed.keys()
        if len(parts := gone.get(PurePosixPath(path).name, [])) == 1
    }
    return moved | {path: placed[path] for path in paths & placed.keys()}


def without_copies(folder: Path, entries: list[Entry], cache: Path) -> list[Entry]:
    """One entry per distinct image, since copies could land on both sides of a split."""
    hashes = HashCache(folder, cache)
    first: dict[str, Entry] = {}
    for entry, file in zip(entries, hashes.identify(entry.path for entry in entries), strict=True):
        if first.setdefault(file.sha256, entry).label != entry.label:
            file.load()  # empty files are all alike, and are better reported as unreadable
            raise DataError(
                f"{folder}: {first[file.sha256].path} and {entry.path} are the same image in two classes. "
                "Remove one."
            )
    hashes.save()
    return list(first.values())
