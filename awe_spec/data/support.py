"""A user's support images, sorted into the classes of a dataset."""

from collections.abc import Sequence
from pathlib import Path

from awe_spec.core.errors import DataError, first_few
from awe_spec.data.dataset import ImageSet
from awe_spec.data.folders import class_entries, subfolders
from awe_spec.data.hash_cache import HashCache
from awe_spec.data.text import spoken


def support_set(folder: Path, classes: Sequence[str], cache: Path) -> ImageSet:
    """Folders are matched by name, whatever the letter case. An underscore stands for a space or a slash."""
    labels = {_plain(name): label for label, name in enumerate(classes)}
    found = {name: labels.get(_plain(name)) for name in subfolders(folder)}
    matched = {name: label for name, label in found.items() if label is not None}
    lacking = [classes[label] for label in sorted(set(range(len(classes))) - set(matched.values()))]
    if lacking or len(matched) < len(found):
        raise DataError(
            f"{folder}: classes with no folder: {first_few(lacking, 20) or 'none'}. Folders that match no "
            f"class: {first_few(sorted(found.keys() - matched.keys()), 20) or 'none'}. Rename or add them."
        )
    entries, hashes = class_entries(folder, matched), HashCache(folder, cache)
    files = hashes.identify(entry.path for entry in entries)
    hashes.save()
    pairs = sorted(zip(files, entries, strict=True), key=lambda pair: (pair[1].label, pair[0].sha256))
    return ImageSet([file for file, _ in pairs], [entry.label for _, entry in pairs])


def _plain(name: str) -> str:
    return spoken(name.replace("/", " ")).casefold()
