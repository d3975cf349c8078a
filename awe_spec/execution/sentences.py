"""The sentences that stand for each class, for one method on one dataset."""

from collections.abc import Sequence
from pathlib import Path

from awe_spec.core.errors import DataError
from awe_spec.core.workspace import Workspace
from awe_spec.data.catalogue.entries import catalogue
from awe_spec.data.catalogue.fetching import download_file
from awe_spec.data.text import DEFAULT_PROMPTS, fill, read_descriptions
from awe_spec.spec.fields import DatasetEntry, Spec
from awe_spec.spec.method_entry import MethodEntry

_USUAL_DESCRIPTIONS = 50  # a class, to count the work of those not yet fetched


def class_sentences(
    dataset: DatasetEntry,
    classes: Sequence[str],
    entry: MethodEntry,
    spec: Spec,
    workspace: Workspace,
    fetch: bool,
) -> tuple[list[list[str]], list[str], bool]:
    """Each class's sentences, those that came from templates, and whether the others are stand-ins."""
    usual = DEFAULT_PROMPTS if dataset.images else catalogue()[dataset.name].templates
    default = entry.method.prompts_by_default or usual
    filled = fill(
        [] if entry.class_text == "descriptions" else entry.common.prompts or dataset.prompts or default,
        classes,
    )
    prompts = [text for texts in filled for text in texts]
    if entry.class_text == "prompts":
        return filled, prompts, False
    path = (
        spec.locate(dataset.descriptions)
        if dataset.descriptions
        else _catalogue_descriptions(dataset, entry, workspace, fetch)
    )
    described = (
        read_descriptions(path, classes) if path else [[name] * _USUAL_DESCRIPTIONS for name in classes]
    )
    return [own + more for own, more in zip(filled, described, strict=True)], prompts, path is None


def _catalogue_descriptions(
    dataset: DatasetEntry, entry: MethodEntry, workspace: Workspace, fetch: bool
) -> Path | None:
    url = None if dataset.images else catalogue()[dataset.name].descriptions
    if url is None:
        raise DataError(
            f"{entry.name} uses class descriptions, but {dataset.name} has none. "
            "Set `descriptions` on the dataset."
        )
    path = workspace.cache / "descriptions" / f"{dataset.name}.json"
    if fetch and not path.is_file():
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            download_file(url, path)
        except DataError as cause:
            raise DataError(
                f"Cannot download {url} ({cause}). Fetch it, and set `descriptions` on {dataset.name}."
            ) from None
    return path if path.is_file() and not catalogue()[dataset.name].missing(workspace.data) else None
