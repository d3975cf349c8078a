"""A user's photos for `fit`: each distinct image once, in an order that only their content decides."""

import logging
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from awe_spec.core.errors import DataError, first_few
from awe_spec.data.copies import copy_groups
from awe_spec.data.dataset import Entry, ImageSet
from awe_spec.data.folders import image_paths
from awe_spec.data.hash_cache import HashCache
from awe_spec.data.images import ImageFile
from awe_spec.data.listing import list_labelled
from awe_spec.data.own import check_classes, without_copies
from awe_spec.data.text import spoken

log = logging.getLogger(__name__)


def labelled_photos(folder: Path, cache: Path) -> tuple[list[str], list[list[ImageFile]], ImageSet]:
    """The classes, each one's photos, and those that the user held out, if any.

    Beside a test folder, a validation folder joins the training photos, since nothing is tuned on it.
    """
    listing = list_labelled(folder)
    check_classes(listing.classes, folder)
    parts = listing.parts
    sides = (
        (parts["train"] + parts["val"], parts["test"]) if parts["test"] else (parts["train"], parts["val"])
    )
    train, test = (_identified(listing.folder, entries, cache) for entries in sides)
    return listing.classes, by_class(train, len(listing.classes)), test


def without_held_out(
    classes: list[str], photos: list[list[ImageFile]], test: ImageSet, cache: Path
) -> list[list[ImageFile]]:
    """Each class's photos, less the copies of held-out ones, which would inflate accuracy."""
    groups = copy_groups([*(file for files in photos for file in files), *test.files], cache)
    tested = {groups[file.sha256] for file in test.files}
    copies = sorted(file.path for files in photos for file in files if groups[file.sha256] in tested)
    kept = [[file for file in files if groups[file.sha256] not in tested] for files in photos]
    if emptied := [name for name, files in zip(classes, kept, strict=True) if not files]:
        raise DataError(
            f"Every training photo of {first_few(emptied)} is a copy of a held-out one, such as {copies[0]}. "
            "Add other photos, or move the held-out folder away."
        )
    if copies:
        log.warning("Training without %d copies of held-out photos: %s.", len(copies), first_few(copies))
    return kept


def unlabelled_photos(folder: Path, classes: Sequence[str], cache: Path) -> tuple[list[str], ImageSet]:
    """The class names, and a folder's photos, for fitting without labels."""
    names = [
        name.strip() for name in (classes.split(",") if isinstance(classes, str) else classes) if name.strip()
    ]
    check_classes(names, "The class names")
    paths = _some_images(folder)
    folders = sorted({name for path in paths for name in path.split("/")[:-1]})
    _refuse_class_folders(folder, folders, names)
    if folders:
        log.info("%s: the names of its folders are not used as labels: %s.", folder, first_few(folders))
    return names, _identified(folder, [Entry(path, 0) for path in paths], cache)


def photos_to_label(folder: Path, labelled: Iterable[ImageFile], cache: Path) -> ImageSet:
    """A folder's photos, less those that have a label already."""
    known = {file.sha256 for file in labelled}
    found = _identified(folder, [Entry(path, 0) for path in _some_images(folder)], cache)
    if not (places := [place for place, file in enumerate(found.files) if file.sha256 not in known]):
        raise DataError(f"{folder}: all of its photos have labels already. Name others, or leave it out.")
    return found.at(places)


def _some_images(folder: Path) -> list[str]:
    if not (paths := image_paths(folder)):
        raise DataError(f"{folder}: no images in this folder. Check the path.")
    return paths


def _refuse_class_folders(folder: Path, folders: list[str], classes: list[str]) -> None:
    """Folders that are named after the classes are labels, which a label-free fit would throw away."""

    def words(name: str) -> set[str]:
        return {word.removesuffix("s") for word in re.findall(r"[^\W_]+", spoken(name).casefold())}

    wanted = [words(name) for name in classes]
    # A folder called "cats and dogs" labels nothing, but "red fox" is not ambiguous for also saying "fox".
    named = {}
    for name in folders:
        said = words(name)
        matches = [each for each in wanted if each and each <= said]
        if (together := set().union(*matches)) in matches:
            named[frozenset(together)] = name
    if len(named) > 1:
        raise DataError(
            f"{folder}: its photos are sorted into class folders ({first_few(sorted(named.values()))}), and "
            "--classes is for unlabelled ones. Leave out --classes to learn from the folders, whose names "
            "are the class names. To ignore them, put the photos in one folder."
        )


def by_class(images: ImageSet, classes: int) -> list[list[ImageFile]]:
    """Each class's images, in the order of their hashes."""
    groups: list[list[ImageFile]] = [[] for _ in range(classes)]
    for file, label in sorted(zip(images.files, images.labels, strict=True), key=lambda pair: pair[0].sha256):
        groups[label].append(file)
    return groups


def _identified(folder: Path, entries: list[Entry], cache: Path) -> ImageSet:
    entries = without_copies(folder, entries, cache)
    files = HashCache(folder, cache).identify(entry.path for entry in entries)
    pairs = sorted(zip(files, entries, strict=True), key=lambda pair: pair[0].sha256)
    return ImageSet([file for file, _ in pairs], [entry.label for _, entry in pairs])
