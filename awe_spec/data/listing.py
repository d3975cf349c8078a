"""Listing a user's labelled images, whether folders or a table give the labels."""

import logging
import re
from pathlib import Path

from awe_spec.core.errors import DataError, first_few
from awe_spec.data.dataset import Listing
from awe_spec.data.folders import list_class_folders, part_named, subfolders
from awe_spec.data.label_table import is_label_table, list_label_table

log = logging.getLogger(__name__)

_NOT_FOR_TRAINING = re.compile(r"^\.|test|submission", re.IGNORECASE)
_HOLDS_ANY_IMAGES = re.compile(r"image|img|photo|picture|jpe?g|png|data", re.IGNORECASE)


def list_labelled(place: Path) -> Listing:
    """`place` is a CSV file, a folder of class folders, or a folder with such a file and its images."""
    if place.is_file():
        return list_label_table(place)
    try:
        listing = list_class_folders(place)
    except DataError:
        if table := place.is_dir() and _table_in(place):
            return list_label_table(table)
        raise
    # Such as train_images and test_images, beside train.csv.
    if all(part_named(name) or _HOLDS_ANY_IMAGES.search(name) for name in listing.classes) and (
        table := _table_in(place)
    ):
        return list_label_table(table)
    return listing


def _table_in(folder: Path) -> Path | None:
    """The table of training labels in a folder, or in the one folder that it wraps."""
    tables = [
        path
        for path in sorted(folder.glob("*.[ct]sv", case_sensitive=False))
        if not _NOT_FOR_TRAINING.search(path.stem) and is_label_table(path)
    ]
    tables = [path for path in tables if part_named(path.stem) == "train"] or tables
    if len(tables) > 1:
        raise DataError(
            f"{folder}: {first_few([path.name for path in tables])} each hold labels. Name one of them "
            "in place of the folder."
        )
    if tables:
        log.info("Using the labels in %s", tables[0])
        return tables[0]
    inner = subfolders(folder)
    return _table_in(folder / inner[0]) if len(inner) == 1 and not (folder / inner[0]).is_symlink() else None
