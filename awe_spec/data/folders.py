"""Listings made from folders of images, one folder per class."""

import logging
import os
import re
from collections.abc import Callable
from pathlib import Path

from awe_spec.core.errors import DataError, first_few
from awe_spec.data.dataset import PARTS, Entry, Listing, composed
from awe_spec.data.images import SUFFIXES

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


def _is_clutter(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "@eaDir", "__pycache__")


def _is_image(name: str) -> bool:
    return os.path.splitext(name)[1].lower() in SUFFIXES and not _is_clutter(name)


def _loose_images(folder: Path) -> list[str]:
    return sorted(item.name for item in os.scandir(folder) if item.is_file() and _is_image(item.name))


def subfolders(folder: Path) -> list[str]:
    if not folder.is_dir():
        raise DataError(f"{folder}: no such folder. Check the path.")
    return sorted(item.name for item in os.scandir(folder) if item.is_dir() and not _is_clutter(item.name))


def _refuse(problem: str) -> None:
    raise DataError(problem)


def image_paths(folder: Path, inside: str = "", report: Callable[[str], None] = _refuse) -> list[str]:
    """The images at any depth under `folder/inside`, relative to `folder`."""

    def unlistable(cause: OSError) -> None:
        report(f"{cause.filename}: cannot be listed ({cause.strerror}). Check the folder.")

    paths: list[str] = []
    seen = set()
    for current, folders, files in os.walk(folder / inside, followlinks=True, onerror=unlistable):
        real = os.path.realpath(current)
        folders[:] = sorted(name for name in folders if not _is_clutter(name) and real not in seen)
        if real not in seen:  # a link may lead back to a parent
            prefix = "".join(f"{part}/" for part in Path(current).relative_to(folder).parts)
            paths += [prefix + name for name in files if _is_image(name)]
        seen.add(real)
    garbled = {path for path in paths if not path.isascii() and re.search("[\udc80-\udcff]", path)}
    for path in sorted(garbled):
        report(f"{folder}: the name {os.fsencode(path)!r} is not UTF-8. Rename the file.")
    return sorted(set(paths) - garbled)


def class_entries(folder: Path, class_folders: dict[str, int]) -> list[Entry]:
    entries = []
    for name, label in class_folders.items():
        paths = image_paths(folder, name)
        if not paths:
            raise DataError(f"{folder / name}: this class has no images. Add some or remove the folder.")
        entries += [Entry(composed(path), label) for path in paths]
    return sorted(entries)


def list_class_folders(folder: Path) -> Listing:
    """Ready-made train, val and test folders are kept apart. Otherwise everything is `train`."""
    names = subfolders(folder)
    prefixes = {_PART_NAMES[name.lower()]: f"{name}/" for name in names if name.lower() in _PART_NAMES}
    if "train" not in prefixes or (len(prefixes) < len(names) and not subfolders(folder / prefixes["train"])):
        _refuse_other_part_names(folder, names)
        prefixes = {"train": ""}  # "train" may be a class, beside "bus"
    elif strays := [name for name in names if f"{name}/" not in prefixes.values()]:
        raise DataError(
            f"{folder / strays[0]}: lies beside a ready-made {prefixes['train']} folder, so it is unclear "
            "what it is. Move it away."
        )
    classes = subfolders(folder / prefixes["train"])
    if len(classes) < 2:
        raise DataError(
            f"{folder / prefixes['train']}: found {len(classes)} class folders. "
            "Give each of at least two classes a folder, or for unlabelled images use `fit --classes`."
        )
    labels = {composed(name): label for label, name in enumerate(classes)}
    parts: dict[str, list[Entry]] = {part: [] for part in PARTS}
    for part, prefix in prefixes.items():
        present = subfolders(folder / prefix)
        if not present and image_paths(folder, prefix):
            raise DataError(
                f"{folder / prefix}: its images are not in class folders, so they have no labels. "
                "Sort them, or move it away."
            )
        if loose := _loose_images(folder / prefix):
            log.warning(
                "%s: left out, as they are in no class folder: %s.", folder / prefix, first_few(loose)
            )
        if strays := [name for name in present if composed(name) not in labels]:
            raise DataError(
                f"{folder / prefix / strays[0]}: no class of this name in the training folder. "
                "Rename or remove it."
            )
        parts[part] = class_entries(folder, {prefix + name: labels[composed(name)] for name in present})
    return Listing(folder, [composed(name) for name in classes], parts)


def _refuse_other_part_names(folder: Path, names: list[str]) -> None:
    """Folders such as seg_train and seg_test would otherwise be taken for classes."""
    by_part = {
        _PART_NAMES[word]: name
        for name in names
        for word in re.split(r"[\W\d_]+", name.lower())
        if word in _PART_NAMES
    }
    parts = sorted(set(by_part.values()))
    inside = [set(subfolders(folder / name)) for name in parts]
    if len(parts) > 1 and inside[0] & inside[1]:
        raise DataError(
            f"{folder}: {first_few(parts)} look like parts of a split, not classes. "
            "Name them train, val and test."
        )
