"""The datasets of the accuracy benchmark, cut to a size that two cores can embed many times over."""

import json
from pathlib import Path
from typing import Any, Literal

from awe_spec import Workspace
from awe_spec.data.catalogue.entries import catalogue
from awe_spec.data.catalogue.layouts import list_catalogued
from awe_spec.data.dataset import Listing
from awe_spec.data.split_file import read_split_file, split_document

MAX_CLASSES, MAX_TEST_IMAGES, MAX_VALIDATION_IMAGES = 20, 500, 300
Part = Literal["val", "test"]


def datasets(workspace: Workspace, scored_on: Part) -> list[dict[str, Any]]:
    """EuroSAT, the digits, and each folder of the data root that has `images/` and `split.json`.

    They are entries for a spec. With `val`, the validation images take the place of the test images.
    """
    entries = []
    for name in ("eurosat", "digits"):
        entry = catalogue()[name]
        cut = _cut(name, list_catalogued(entry, workspace), workspace.root, scored_on)
        entries.append(cut | {"prompts": list(entry.templates)})
    for split in sorted(workspace.data.glob("*/split.json")):
        listing = read_split_file(split, split.parent / "images")
        entries.append(_cut(split.parent.name, listing, workspace.root, scored_on))
    return entries


def _cut(name: str, listing: Listing, folder: Path, scored_on: Part) -> dict[str, Any]:
    """Classes are taken at even steps, whatever they are."""
    count = min(MAX_CLASSES, len(listing.classes))
    labels = {index * len(listing.classes) // count: index for index in range(count)}
    whole = split_document(listing)
    parts = {
        part: [[path, labels[label], words] for path, label, words in whole[source] if label in labels]
        for part, source in (("train", "train"), ("test", scored_on))
    }
    (split := folder / f"{name}-{scored_on}.json").write_text(json.dumps(parts | {"val": []}))
    return {
        "name": f"{name}-{scored_on}",
        "images": str(listing.folder),
        "split": str(split),
        "allow_duplicates": True,
    }
