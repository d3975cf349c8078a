"""A user's support images, sorted into the classes of a dataset or waiting to be retrieved."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from awe_spec.core.errors import DataError, first_few
from awe_spec.core.hashing import digest
from awe_spec.data.copies import copy_groups
from awe_spec.data.dataset import ImageSet
from awe_spec.data.folders import class_entries, image_paths, subfolders
from awe_spec.data.hash_cache import HashCache
from awe_spec.data.images import ImageFile
from awe_spec.data.text import spoken

log = logging.getLogger(__name__)


class RetrievalPool(ImageSet):
    """Unlabelled images, of which each class takes the `per_class` nearest to its text."""

    per_class: int

    def __init__(self, files: Sequence[ImageFile], per_class: int) -> None:
        super().__init__(files, [0] * len(files))
        self.__dict__.update(per_class=min(per_class, len(files)), key=digest([self.images_key, per_class]))


def retrieval_pool(folder: Path, per_class: int, scored: Sequence[ImageFile], cache: Path) -> RetrievalPool:
    """Each distinct image at any depth, but for copies of `scored` ones. Folder names play no part."""
    hashes = HashCache(folder, cache)
    files = {file.sha256: file for file in hashes.identify(image_paths(folder))}
    hashes.save()
    groups = copy_groups([*files.values(), *scored], cache)
    tested = {groups[file.sha256] for file in scored}
    if not (kept := [files[sha] for sha in sorted(files) if groups[sha] not in tested]):
        raise DataError(f"{folder}: has no images to retrieve, apart from copies of test images. Add others.")
    if copies := len(files) - len(kept):
        log.info("%s: %d copies of test or validation images are left out of retrieval.", folder, copies)
    return RetrievalPool(kept, per_class)


def support_set(folder: Path, classes: Sequence[str], cache: Path) -> ImageSet:
    """Folders are matched by name, whatever the letter case. An underscore stands for a space or a slash."""
    labels: dict[str, list[int]] = defaultdict(list)  # ImageNet has two classes named "missile"
    for label, name in enumerate(classes):
        labels[_plain(name)].append(label)
    found = subfolders(folder)
    present = set(map(_plain, found))
    lacking = [name for name in classes if _plain(name) not in present]
    strays = sorted(name for name in found if _plain(name) not in labels)
    if lacking or strays:
        raise DataError(
            f"{folder}: classes with no folder: {first_few(lacking, 20) or 'none'}. Folders that match no "
            f"class: {first_few(strays, 20) or 'none'}. Rename or add them."
        )
    entries = [
        entry
        for name in found
        for label in labels[_plain(name)]
        for entry in class_entries(folder, {name: label})
    ]
    hashes = HashCache(folder, cache)
    files = hashes.identify(entry.path for entry in entries)
    hashes.save()
    pairs = sorted(zip(files, entries, strict=True), key=lambda pair: (pair[1].label, pair[0].sha256))
    return ImageSet([file for file, _ in pairs], [entry.label for _, entry in pairs])


def _plain(name: str) -> str:
    return spoken(name.replace("/", " ")).casefold()
