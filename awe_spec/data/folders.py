"""Listings made from folders of images, one folder per class."""

import logging
import re
from collections.abc import Callable
from itertools import combinations
from pathlib import Path

from awe_spec.core.errors import DataError, first_few
from awe_spec.data.dataset import PARTS, Entry, Listing, composed
from awe_spec.data.walking import Walker

log = logging.getLogger(__name__)

_PART_NAMES = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}


def subfolders(folder: Path) -> list[str]:
    return Walker(folder).contents()[0]


def image_paths(folder: Path, inside: str = "", report: Callable[[str], None] | None = None) -> list[str]:
    """The images at any depth under `folder/inside`, relative to `folder`."""
    walker = Walker(folder, report) if report else Walker(folder)
    paths = walker.images(inside)
    walker.tell_skipped()
    return paths


def class_entries(folder: Path, class_folders: dict[str, int]) -> list[Entry]:
    entries = _entries(walker := Walker(folder), class_folders)
    walker.tell_skipped()
    return entries


def _entries(walker: Walker, class_folders: dict[str, int]) -> list[Entry]:
    entries = []
    for name, label in class_folders.items():
        if not (paths := walker.images(name)):
            walker.tell_skipped()
            raise DataError(
                f"{walker.folder / name}: this class has no images. Add some or remove the folder."
            )
        entries += [Entry(composed(path), label) for path in paths]
    return sorted(entries)


def list_class_folders(folder: Path) -> Listing:
    """Ready-made train, val and test folders are kept apart. Otherwise everything is `train`."""
    walker = Walker(folder := _unwrapped(folder))
    found = _find_parts(walker)
    prefixes, held_out = _labelled_parts(walker, found), {each.partition("/")[0] for each in found.values()}
    in_part = {
        part: [name for name in walker.contents(prefix)[0] if prefix or name not in held_out]
        for part, prefix in prefixes.items()
    }
    classes = in_part["train"]
    if len(classes) < 2:
        raise DataError(
            f"{folder / prefixes['train']}: found {len(classes)} class folders. "
            "Give each of at least two classes a folder, or for unlabelled images use `fit --classes`."
        )
    labels = {composed(name): label for label, name in enumerate(classes)}
    parts: dict[str, list[Entry]] = {part: [] for part in PARTS}
    for part, prefix in prefixes.items():
        present, loose = in_part[part], walker.contents(prefix)[1]
        if loose:
            log.warning(
                "%s: left out, as they are in no class folder: %s.", folder / prefix, first_few(loose)
            )
        if strays := [name for name in present if composed(name) not in labels]:
            raise DataError(
                f"{folder / prefix / strays[0]}: no class of this name in the training folder. "
                "Rename or remove it."
            )
        parts[part] = _entries(walker, {prefix + name: labels[composed(name)] for name in present})
    walker.tell_skipped()
    return Listing(folder, [composed(name) for name in classes], parts)


def _unwrapped(folder: Path) -> Path:
    """Unpacking an archive often leaves the dataset inside folders that hold no other folder."""
    inner, seen = folder, set()
    while inner.resolve() not in seen:  # a link may lead back up
        seen.add(inner.resolve())
        names, images = Walker(inner).contents()
        if len(names) > 1 or (names and names[0].lower() in _PART_NAMES):
            if inner != folder:
                log.info("Using the folders in %s", inner)
            return inner
        if images or not names:
            break
        inner /= names[0]
    return folder


def _find_parts(walker: Walker) -> dict[str, str]:
    """What the paths of each part begin with. The prefix is empty for class folders at the top."""
    folder, names = walker.folder, walker.contents()[0]
    named = [name for name in names if name.lower() in _PART_NAMES]
    if not any(part_named(name) == "train" for name in named):  # such as seg_train and seg_test
        named = _parts_by_other_names(folder, names)
    train = next((name for name in named if part_named(name) == "train"), None)
    # "train" may be a class, beside "bus".
    if train and (named == names or subfolders(folder / train)):
        strays = [name for name in names if name not in named]
        known = set(subfolders(folder / _inside(folder, train)))
        if strays and (len(named) == 1 or any(known & {each, *subfolders(folder / each)} for each in strays)):
            raise DataError(
                f"{folder / strays[0]}: lies beside a ready-made {train}/ folder, so it is unclear "
                "what it is. Move it away."
            )
        if strays:
            log.warning(
                "%s: left out, as they are neither train, val nor test: %s.", folder, first_few(strays)
            )
        return _one_folder_each(folder, named)
    held_out = [
        name for name in names if part_named(name) in ("val", "test") and _repeats(folder, name, names)
    ]
    classes = [name for name in names if name not in held_out]
    if parts := _parts_by_other_names(folder, classes):
        raise DataError(
            f"{folder}: {first_few(parts)} look like parts of a split, not classes. "
            "Name them train, val and test."
        )
    for name in classes:
        if name.lower() in ("test", "testing", "val", "validation"):
            log.warning("%s: taken as a class. To hold it out, sort it into class folders.", folder / name)
    return {"train": ""} | _one_folder_each(folder, held_out)


def _labelled_parts(walker: Walker, prefixes: dict[str, str]) -> dict[str, str]:
    """Competitions ship their test images without labels, which can measure nothing."""
    kept = {"train": prefixes["train"]}
    classes = set(map(composed, walker.contents(prefixes["train"])[0]))
    for part in (part for part in prefixes if part != "train"):
        folders, loose = walker.contents(prefixes[part])
        if (
            len(classes) > 1
            and (loose or folders)
            and len(folders) < 2
            and not classes & set(map(composed, folders))
        ):
            log.warning(
                "%s: left out, as its images are not in class folders, so they have no labels.",
                walker.folder / prefixes[part],
            )
        else:
            kept[part] = prefixes[part]
    return kept


def _inside(folder: Path, name: str) -> str:
    """What the paths of a part begin with. Unzipping often doubles its folder, as in train/train."""
    inner = subfolders(folder / name)
    return f"{name}/{inner[0]}/" if len(inner) == 1 and inner[0].lower() == name.lower() else f"{name}/"


def part_named(name: str) -> str | None:
    """The part that a name such as `Testing` or `seg_test` speaks of."""
    return next(
        (_PART_NAMES[word] for word in re.split(r"[\W\d_]+", name.lower()) if word in _PART_NAMES), None
    )


def _repeats(folder: Path, name: str, names: list[str]) -> bool:
    """Whether `folder/name` has a subfolder named like one of its neighbours, as a held-out part does."""
    neighbours = {composed(each).casefold() for each in names if each != name}
    return any(composed(each).casefold() in neighbours for each in subfolders(folder / name))


def _one_folder_each(folder: Path, names: list[str]) -> dict[str, str]:
    prefixes = {}
    for part in PARTS:
        found = [name for name in names if part_named(name) == part]
        if len(found) > 1:
            raise DataError(f"{folder}: {first_few(found)} are each a {part} folder. Merge them.")
        if found:
            prefixes[part] = _inside(folder, found[0])
    return prefixes


def _parts_by_other_names(folder: Path, names: list[str]) -> list[str]:
    """Folders such as seg_train and seg_test are parts, and not classes, if they share a subfolder."""
    parts = sorted({part: name for name in names if (part := part_named(name))}.values())
    inside = [set(subfolders(folder / _inside(folder, name))) for name in parts]
    return parts if any(first & second for first, second in combinations(inside, 2)) else []
