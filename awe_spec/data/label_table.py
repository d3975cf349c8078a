"""Listings made from a CSV file of images and their labels."""

import logging
import os
import unicodedata
from collections import Counter
from functools import cached_property
from pathlib import Path

from awe_spec.core.errors import DataError, first_few
from awe_spec.data.dataset import PARTS, Entry, Listing, composed
from awe_spec.data.folders import part_named
from awe_spec.data.tables import Rows, column_named, read_rows
from awe_spec.data.walking import Walker

log = logging.getLogger(__name__)

# Of several in one table, the earliest here counts.
_IMAGE_HEADINGS = (
    *("path", "paths", "filepath", "filepaths", "imagepath", "imgpath", "file", "files", "filename"),
    *("image", "images", "imagename", "imageid", "img", "imgname", "photo", "idcode", "id", "name"),
)
_LABEL_HEADINGS = (
    *("label", "labels", "class", "classname", "category", "species", "breed", "diagnosis", "target"),
    *("type", "classid"),
)
_PART_HEADINGS = ("split", "part", "set", "subset", "dataset")


def list_label_table(table: Path) -> Listing:
    """Paths start at the table's folder, or else anywhere under it. A `split` column gives the parts."""
    rows = read_rows(table)
    finder = _Finder(table)
    image, label, part = _take_headings(table, rows, finder)
    if blank := [str(number) for number, cells in rows.items() if not cells[label]]:
        log.warning(
            "%s: left out, as they have no label (%d): lines %s.", table, len(blank), first_few(blank)
        )
    rows = {number: cells for number, cells in rows.items() if cells[label]}
    _refuse_other_spellings(table, {number: cells[label] for number, cells in rows.items()})
    classes = sorted({cells[label] for cells in rows.values()})
    labels = {name: number for number, name in enumerate(classes)}
    paths = finder.paths({number: cells[image] for number, cells in rows.items()})
    parts: dict[str, list[Entry]] = {name: [] for name in PARTS}
    first: dict[str, tuple[int, str, str]] = {}
    for number, cells in rows.items():
        side = "train" if part is None else part_named(cells[part])
        if side is None:
            raise DataError(
                f"{table}:{number}: '{cells[part or 0][:80]}' is no part. Write train, val or test."
            )
        line, *said = first.setdefault(paths[number], (number, cells[label], side))
        if said != [cells[label], side]:
            raise DataError(
                f"{table}:{number}: line {line} gives {paths[number]} another label or part. Keep one."
            )
        if line == number:
            parts[side].append(Entry(paths[number], labels[cells[label]]))
    if untrained := sorted(set(classes) - {classes[entry.label] for entry in parts["train"]}):
        raise DataError(f"{table}: no training image has the label {first_few(untrained)}. Add some.")
    return Listing(table.parent, classes, {name: sorted(entries) for name, entries in parts.items()})


def is_label_table(table: Path) -> bool:
    """Whether its headings speak of images and labels."""
    try:
        headings = next(iter(read_rows(table).values()))
    except DataError:
        return False
    return None not in (column_named(headings, _IMAGE_HEADINGS), column_named(headings, _LABEL_HEADINGS))


def _refuse_other_spellings(table: Path, labels: dict[int, str]) -> None:
    """A slip in typing would otherwise become a class of its own."""
    first: dict[str, str] = {}
    for number, label in labels.items():
        if (
            usual := first.setdefault(unicodedata.normalize("NFKC", label).casefold().rstrip("."), label)
        ) != label:
            raise DataError(f"{table}:{number}: '{label}' is spelled '{usual}' further up. Use one spelling.")


def _take_headings(table: Path, rows: Rows, finder: _Finder) -> tuple[int, int, int | None]:
    """The columns of the image, the label and the part. A row of headings is removed from `rows`."""
    number, headings = next(iter(rows.items()))
    image, label = column_named(headings, _IMAGE_HEADINGS), column_named(headings, _LABEL_HEADINGS)
    if len(headings) == 2 and image is None and finder.folders_of(headings[0]):
        return 0, 1, None
    del rows[number]
    if len(headings) == 2:
        image = int(image == 1 or label == 0)
        return image, 1 - image, None
    if image is None or label is None:
        raise DataError(
            f"{table}:{number}: cannot tell which columns have the image and its class, among "
            f"{first_few([each[:40] for each in headings], 10)}. Head them 'path' and 'label'."
        )
    part = column_named(headings, _PART_HEADINGS)  # such a column may instead say where a photo is from
    gives_parts = part is not None and any(part_named(cells[part]) for cells in rows.values())
    return image, label, part if gives_parts else None


class _Finder:
    """Tables often leave out the folder that holds the images, and their extension."""

    def __init__(self, table: Path) -> None:
        self._table = table

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        # Whatever else lies beside the table is no concern of it, dead links included.
        for path in map(composed, Walker(self._table.parent, lambda problem: None).images()):
            name = path.rpartition("/")[2]
            for key in {name, os.path.splitext(name)[0]}:
                found.setdefault(key, []).append(path)
        return found

    def folders_of(self, written: str) -> dict[str, str]:
        """The images that a cell may mean, each with the folders that the cell leaves out."""
        folder, written = self._table.parent, written.replace("\\", "/")
        if os.path.isfile(exact := os.path.join(folder, written)):
            return {Path(os.path.relpath(exact, folder)).as_posix(): ""}
        steps = [step for step in written.split("/") if step not in ("", ".")]
        found = {}
        for path in self._by_name.get(steps[-1], ()) if steps else ():
            folders, said = path.split("/")[:-1], steps[:-1]
            # The cell may also begin further up, as a path on another computer does.
            shared = min(len(folders), len(said))
            if folders[len(folders) - shared :] == said[len(said) - shared :]:
                found[path] = "/".join(folders[: len(folders) - shared])
        return found

    def paths(self, cells: dict[int, str]) -> dict[int, str]:
        """Where a name is in several folders, the one that has most of the table's images counts."""
        found = {number: self.folders_of(written) for number, written in cells.items()}
        if absent := [number for number, options in found.items() if not options]:
            more = f", nor those of {len(absent) - 1} more lines" if absent[1:] else ""
            raise DataError(
                f"{self._table}:{absent[0]}: no image '{cells[absent[0]][:200]}' in {self._table.parent} or "
                f"its subfolders{more}. Correct the name, or move the table to a folder above the images."
            )
        votes = Counter(folder for options in found.values() for folder in set(options.values()))
        part = part_named(self._table.stem) or "train"
        chosen = {}
        for number, options in found.items():
            rank = {path: (votes[each], not each, part_named(each) == part) for path, each in options.items()}
            top = max(rank.values())
            chosen[number], *others = (path for path in options if rank[path] == top)
            if others:
                raise DataError(
                    f"{self._table}:{number}: '{cells[number]}' may be {chosen[number]} or {others[0]}. "
                    "Write the whole path."
                )
        return chosen
