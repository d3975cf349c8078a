"""A user's CSV file, as columns that are known by their headings."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from awe_spec.core.errors import DataError
from awe_spec.core.files import read_table
from awe_spec.data.dataset import composed

_MAX_BYTES = 256 << 20

type Rows = dict[int, list[str]]
"""Cells, by line number. All rows are equally long."""


def read_rows(path: Path) -> Rows:
    """Without the padding, empty columns and title lines that spreadsheets add."""
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise DataError(f"{path}: is a spreadsheet. Save it as CSV.")
    lines = {
        number: [composed(cell.strip()) for cell in cells]
        for number, cells in read_table(path, _MAX_BYTES).items()
    }
    first = next((number for number, cells in lines.items() if sum(map(bool, cells)) > 1), None)
    if first is None:
        raise DataError(f"{path}: needs two columns, with commas, semicolons or tabs between them.")
    lines = {number: cells for number, cells in lines.items() if number >= first}
    for number, cells in lines.items():
        if any(cells[len(lines[first]) :]):
            raise DataError(
                f"{path}:{number}: has more cells than line {first}. Put quotes around a name with a comma."
            )
    used = sorted({place for cells in lines.values() for place, cell in enumerate(cells) if cell})
    return {
        number: [cells[place] if place < len(cells) else "" for place in used]
        for number, cells in lines.items()
    }


def column_named(headings: Sequence[str], names: Iterable[str], besides: int | None = None) -> int | None:
    """The column with the first of these names, whatever its letter case, spaces and underscores."""
    plain = [
        "" if place == besides else re.sub(r"[\W_]", "", each.casefold())
        for place, each in enumerate(headings)
    ]
    return next((plain.index(name) for name in names if name in plain), None)
