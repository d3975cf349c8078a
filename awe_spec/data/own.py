"""A user's own dataset: class folders, with a given split or one that is drawn once and stored."""

from dataclasses import replace
from pathlib import Path

from awe_spec.core.errors import DataError, first_few
from awe_spec.core.files import read_versioned
from awe_spec.data.dataset import Entry, Listing
from awe_spec.data.draws import carve_validation, draw_split
from awe_spec.data.folders import list_class_folders
from awe_spec.data.hash_cache import HashCache
from awe_spec.data.split_file import read_split_file
from awe_spec.data.text import spoken

STORED_SPLIT_VERSION = 1


def list_own(folder: Path, split: Path | None, stored: Path | None, cache: Path) -> Listing:
    """`stored` is where an earlier draw of the split was kept, if one is to be honoured."""
    if not folder.is_dir():
        raise DataError(f"{folder}: no such folder. `images` is relative to the spec file.")
    listing = read_split_file(split, folder) if split else _split_folders(folder, stored, cache)
    check_classes(listing.classes, split or folder)
    return listing


def list_own_test_set(folder: Path) -> Listing:
    found = list_class_folders(folder)
    return replace(
        found,
        parts={
            "train": [],
            "val": [],
            "test": sorted(each for part in found.parts.values() for each in part),
        },
    )


def check_classes(classes: list[str], place: Path | str) -> None:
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


def _split_folders(folder: Path, stored: Path | None, cache: Path) -> Listing:
    found = list_class_folders(folder)
    earlier = None
    if stored and stored.is_file():
        read_versioned(stored, STORED_SPLIT_VERSION)
        earlier = read_split_file(stored, folder)
    if found.parts["val"] and not found.parts["test"]:  # what the user held out stays held out
        pool = without_copies(folder, found.parts["train"], cache)
        found = replace(
            found,
            parts=carve_validation(pool, len(found.classes), lambda size: size // 5)
            | {"test": found.parts["val"]},
        )
    elif not found.parts["test"]:
        pool = without_copies(folder, found.parts["train"], cache)
        found = replace(found, parts=draw_split(pool, len(found.classes)))
    if earlier is None:
        return found
    now, then = ({entry.path for part in each.parts.values() for entry in part} for each in (found, earlier))
    if now != then:
        changes = [
            f"{word} {first_few(sorted(paths))}"
            for word, paths in (("missing", then - now), ("new", now - then))
            if paths
        ]
        raise DataError(
            f"{folder}: differs from the split in {stored}: {'; '.join(changes)}. "
            "Restore it, or run `awe-spec splits SPEC --accept DATASET`."
        )
    return earlier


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
