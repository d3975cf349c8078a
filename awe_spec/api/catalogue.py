"""`awe-spec data list`, `get` and `check`."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from tqdm import tqdm

from awe_spec.core.errors import DataError
from awe_spec.core.workspace import Workspace
from awe_spec.data.catalogue.entries import CatalogueEntry, catalogue, find_entry
from awe_spec.data.catalogue.fetching import fetch, fetch_missing
from awe_spec.data.catalogue.layouts import departures, list_catalogued
from awe_spec.data.images import decode

_FILES_AT_ONCE = 4096


@dataclass(frozen=True)
class DatasetStatus:
    """A catalogue dataset, and whether it is on this machine."""

    entry: CatalogueEntry
    status: str
    """`present`, `incomplete`, `downloadable` or `by hand`."""


def list_datasets(workspace: Workspace | None = None) -> list[DatasetStatus]:
    """Every catalogue dataset, and whether it is on this machine."""
    root = (workspace or Workspace()).data

    def status(entry: CatalogueEntry) -> str:
        if (missing := entry.missing(root)) != entry.needs or not missing:
            return "incomplete" if missing else "present"
        return "by hand" if entry.steps else "downloadable"

    return [DatasetStatus(entry, status(entry)) for entry in catalogue().values()]


def get_datasets(
    names: Sequence[str], workspace: Workspace | None = None, *, archives: Sequence[str | Path] = ()
) -> None:
    """Download what these datasets lack. `archives` are files of one dataset, fetched by hand."""
    root, entries = (workspace or Workspace()).data, [find_entry(name) for name in names]
    if not archives:
        return fetch_missing(entries, root)
    if len(entries) != 1:
        raise DataError("Archives belong to one dataset. Name just that one.")
    return fetch(entries[0], root, [Path(archive) for archive in archives])


def check_dataset(name: str, workspace: Workspace | None = None) -> list[str]:
    """Every missing, corrupt or miscounted file. It decodes all the images."""
    workspace, entry = workspace or Workspace(), find_entry(name)
    if missing := entry.missing(workspace.data):
        return [
            f"{workspace.data / entry.folder / path}: missing. Run `awe-spec data get {entry.name}`."
            for path in missing
        ]
    try:
        listing = list_catalogued(entry, workspace)
    except DataError as cause:
        return [str(cause)]

    def problem_with(path: str) -> str | None:
        file = listing.folder / path
        try:
            decode(file.read_bytes(), str(file), thumbnail=True)
        except OSError as cause:
            return f"{file}: missing or unreadable ({cause.strerror})."
        except DataError as cause:
            return str(cause)
        return None

    paths = [each.path for part in listing.parts.values() for each in part]
    with ThreadPoolExecutor() as pool:
        found = pool.map(problem_with, paths, buffersize=_FILES_AT_ONCE)
        return [
            *departures(entry, listing, workspace),
            *filter(None, tqdm(found, entry.name, len(paths), leave=False, disable=None)),
        ]
