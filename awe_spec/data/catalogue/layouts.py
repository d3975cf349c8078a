"""Listing a catalogue dataset from its folder under the data root, which is only read."""

from pathlib import Path

from awe_spec.core.errors import DataError
from awe_spec.core.hashing import matches_checksum
from awe_spec.core.workspace import Workspace
from awe_spec.data.catalogue.digits import list_digits
from awe_spec.data.catalogue.entries import CatalogueEntry
from awe_spec.data.catalogue.imagenet import list_imagenet, list_objectnet, list_shifted, text_lines
from awe_spec.data.dataset import PARTS, Entry, Listing
from awe_spec.data.split_file import read_split_file


def list_catalogued(entry: CatalogueEntry, workspace: Workspace) -> Listing:
    """List a catalogue dataset's images, whatever its layout on disk."""
    folder = workspace.data / entry.folder
    images = folder / entry.images
    match entry.layout:
        case "digits":
            return list_digits(workspace.cache / "digits")
        case "split-file":
            return read_split_file(folder / entry.split, images)
        case "aircraft":
            return _list_aircraft(images)
        case "imagenet":
            return list_imagenet(images)
        case "imagenet-synsets" | "imagenet-numbers":
            return list_shifted(images, numbered=entry.layout == "imagenet-numbers")
        case "objectnet":
            return list_objectnet(images)


def departures(entry: CatalogueEntry, listing: Listing, workspace: Workspace) -> list[str]:
    """How this copy differs from the one that published figures use."""
    found = {"classes": len(listing.classes)} | {f"{part} images": len(listing.parts[part]) for part in PARTS}
    expected = [entry.classes, *(entry.sizes[part] for part in PARTS)]
    differences = [
        f"{count:,} {what} where {usual:,} are expected"
        for (what, count), usual in zip(found.items(), expected, strict=True)
        if count != usual
    ]
    checksum = entry.checksum_of(entry.split)
    # CoOp's code silently draws a new split under the same name when the file is missing.
    if checksum and not matches_checksum(workspace.data / entry.folder / entry.split, checksum):
        differences.append(f"{entry.split} is not the published split")
    return differences


def _list_aircraft(images: Path) -> Listing:
    classes = text_lines(images.parent / "variants.txt")
    labels = {name: label for label, name in enumerate(classes)}
    parts: dict[str, list[Entry]] = {part: [] for part in PARTS}
    for part, entries in parts.items():
        path = images.parent / f"images_variant_{part}.txt"
        for image, _, name in (line.partition(" ") for line in sorted(text_lines(path))):
            if name not in labels:
                raise DataError(f"{path}: '{name}' is not in variants.txt. Fetch the dataset again.")
            entries.append(Entry(f"{image}.jpg", labels[name]))
    return Listing(images, classes, parts)
