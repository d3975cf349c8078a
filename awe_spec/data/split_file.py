"""CoOp's split files: `train`, `val` and `test` lists of [path, label, class name]."""

import os
import re
from pathlib import Path
from typing import Any

from awe_spec.core.errors import DataError, first_few
from awe_spec.core.files import read_json
from awe_spec.data.dataset import PARTS, Entry, Listing, composed


def read_split_file(path: Path, folder: Path, *, verbatim: bool = False) -> Listing:
    """`verbatim` is for a file that we wrote, whose paths and names are exactly those on the disk."""
    document = read_json(path)
    if not isinstance(document, dict):
        raise DataError(f"{path}: expected an object with the keys train, val and test.")
    lists = {key.lower(): rows for key, rows in document.items()}
    if len(lists) < len(document):
        raise DataError(f"{path}: two keys differ only in letter case. Merge them.")
    if unknown := [key for key, rows in lists.items() if key not in PARTS and isinstance(rows, list)]:
        raise DataError(f"{path}: unknown key '{unknown[0]}'. The keys are train, val and test.")
    names: dict[int, str] = {}
    places: dict[str, str] = {}
    parts: dict[str, list[Entry]] = {}
    for part in PARTS:
        rows = lists.get(part) or []
        if not isinstance(rows, list):
            raise DataError(f"{path}: '{part}' must be a list of [path, label, class name].")
        parts[part] = []
        for number, row in enumerate(rows, 1):
            place = f"{part} row {number}"
            entry, name = _read_row(row, f"{path}: {place}", folder, verbatim)
            if names.setdefault(entry.label, name) != name:
                raise DataError(
                    f"{path}: {place} calls label {entry.label} '{name}', but it was "
                    f"'{names[entry.label]}'. Use one name."
                )
            if places.setdefault(entry.path, place) != place:
                raise DataError(
                    f"{path}: {entry.path} is in both {places[entry.path]} and {place}. Keep one."
                )
            parts[part].append(entry)
    if gaps := [str(label) for label in range(len(names)) if label not in names]:
        raise DataError(f"{path}: no image has label {first_few(gaps)}. Labels must count up from 0.")
    return Listing(
        folder, [names[label] for label in range(len(names))], {part: sorted(parts[part]) for part in PARTS}
    )


def _read_row(row: Any, place: str, folder: Path, verbatim: bool) -> tuple[Entry, str]:
    match row:
        case [str(path), int(label), str(name)] if verbatim and label >= 0:
            return Entry(path, label), name
        case [str(path), int() | str() as label, str() | int() as name] if (
            str(label).isdecimal() and str(name).strip()
        ):
            return Entry(_tidied(path, place, folder), int(label)), str(name).strip()
    raise DataError(f"{place}: expected [path, label, class name], found {str(row)[:80]}.")


def _tidied(path: str, place: str, folder: Path) -> str:
    """Backslashes and drive letters mean what they do on Windows, unless a file has that very name."""
    from_windows = "\\" in path or ":" in path
    if from_windows and os.name != "nt" and os.path.lexists(f"{folder}/{path}"):
        from_windows = False
    steps = (path.replace("\\", "/") if from_windows else path).split("/")  # pathlib would be slow here
    if not steps[0] or ".." in steps or (from_windows and re.fullmatch("[A-Za-z]:", steps[0])):
        raise DataError(f"{place}: '{path}' must be relative to the image folder, and inside it.")
    return composed("/".join(step for step in steps if step not in ("", ".")))


def split_document(listing: Listing) -> dict[str, Any]:
    """A listing in the form of CoOp's split files."""
    return {
        part: [[path, label, listing.classes[label]] for path, label in listing.parts[part]] for part in PARTS
    }
