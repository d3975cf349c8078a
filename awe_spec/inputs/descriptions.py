"""The sentences that describe a dataset's classes: a user's file, or the catalogue's."""

from awe_spec.core.errors import DataError
from awe_spec.core.workspace import Workspace
from awe_spec.data.catalogue.entries import catalogue
from awe_spec.data.catalogue.fetching import download_file
from awe_spec.data.splits import Splits
from awe_spec.data.text import read_descriptions
from awe_spec.spec.fields import Spec, TransferTarget

type Descriptions = dict[str, list[str]]
"""Sentences, by class name."""


def open_descriptions(
    dataset: TransferTarget, splits: Splits, reader: str, spec: Spec, workspace: Workspace, fetch: bool
) -> Descriptions | None:
    """None if they, or the classes' names, have not been fetched. `reader` is a method that needs them."""
    url = None if dataset.images else catalogue()[dataset.name].descriptions
    if dataset.descriptions:
        path = spec.locate(dataset.descriptions)
    elif url is None:
        raise DataError(
            f"{reader} uses class descriptions, but {dataset.name} has none. "
            "Set `descriptions` on the dataset."
        )
    elif not (path := workspace.cache / "descriptions" / f"{dataset.name}.json").is_file():
        if not fetch:
            return None
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            download_file(url, path)
        except DataError as cause:
            raise DataError(
                f"Cannot download {url} ({cause}). Fetch it, and set `descriptions` on {dataset.name}."
            ) from None
    if not splits.has_class_names:
        return None
    return dict(zip(splits.classes, read_descriptions(path, splits.classes), strict=True))
