"""One result, and the CSV file that holds a spec's results."""

import csv
import io
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from awe_spec.core.errors import DataError, first_few
from awe_spec.core.files import read_table, write_text
from awe_spec.results.metrics import METRICS

LabelsUsed = Literal["none", "source", "shots", "shots+source", "shots+val", "test"]
"""From fewest to most. `source` is the shots of another dataset, whose model a method starts from."""
type Label = tuple[str, str, str, str, int, int]
"""Names a cell: its backbone, dataset, test set, method, shots and seed."""
NOT_IN_SPEC = "not in the spec"
_NEEDED = ("backbone", "dataset", "method", "shots", "accuracy", "labels_used")
_FORMULA_STARTS = ("=", "+", "-", "@", "'", "\t", "\r")


class Row(BaseModel):
    """The fields are the file's columns, in order. Later releases only ever append to them."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    backbone: str
    dataset: str
    eval_set: str
    method: str
    shots: int
    seed: int
    accuracy: float
    """In percent."""
    alpha: float | None = None
    labels_used: LabelsUsed
    run_id: str = ""
    """Empty in a row that was added by hand."""
    alpha_source: str = ""
    transductive: bool = False
    """Whether the method saw the test images, without their labels, before predicting."""
    eval_images: int = 0
    capped: bool = False
    """Whether a cap left out any image that this result would have used."""
    shortfall: int = 0
    """How many images the classes lack, in all, to have `shots` each."""
    carried: bool = False
    """Whether no class has `shots` images, so that this repeats the dataset's largest training."""
    balanced_accuracy: float | None = None
    """The mean of the classes' accuracies, in percent."""
    ece: float | None = None
    """The expected calibration error, in percent. None for a method without probabilities."""
    nll: float | None = None
    """The mean negative log-likelihood of the true class."""
    trained_parameters: int | None = None
    chosen: str = ""
    """The combination that `select` chose from a grid of settings."""
    same_shots: bool = False
    """Whether the shots are all the training images there are, so that every seed has the same ones."""
    tuned_here: bool = False
    """Whether the method's constants were chosen on this dataset."""
    stale: str = ""
    """The inputs that have changed since it was computed. Empty for a current result."""

    @property
    def label(self) -> Label:
        return self.backbone, self.dataset, self.eval_set, self.method, self.shots, self.seed

    def measured(self) -> dict[str, float]:
        """Its value for each metric that it has."""
        return {name: value for name in METRICS if (value := getattr(self, name, None)) is not None}


def csv_text(rows: Iterable[Sequence[Any]]) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""

    def cell(value: Any) -> Any:
        if isinstance(value, bool):
            return str(value).lower()
        return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value

    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([cell(value) for value in row] for row in rows)
    return text.getvalue()


def write_rows(path: Path, rows: Iterable[Row]) -> None:
    columns = list(Row.model_fields)
    write_text(
        path,
        csv_text(
            [
                columns,
                *(
                    [getattr(row, name) for name in columns]
                    for row in sorted(rows, key=lambda row: row.label)
                ),
            ]
        ),
    )


def read_rows(path: Path) -> list[Row]:
    """A results file, also as a spreadsheet saves it, or as someone types it from a paper."""
    lines = read_table(path, 256 << 20)
    names = ["_".join(name.lower().split()) for name in lines.pop(min(lines))] if lines else []
    if lines and (absent := [name for name in _NEEDED if names.count(name) != 1]):
        raise DataError(f"{path}: the first line must name each of these columns once: {', '.join(absent)}.")
    return [_row(names, cells, f"{path}:{number}") for number, cells in lines.items()]


def _row(names: Sequence[str], cells: Sequence[str], place: str) -> Row:
    if any(map(str.strip, cells[len(names) :])):
        raise DataError(f"{place}: has more values than there are columns. Write decimals with a point.")
    values = {
        name: cell.strip().removeprefix("'") for name, cell in zip(names, cells, strict=False) if cell.strip()
    }
    try:
        return Row.model_validate({"eval_set": values.get("dataset"), "seed": 0} | values)
    except ValidationError as cause:
        error = cause.errors()[0]
        raise DataError(f"{place}: {error['loc'][0]}: {error['msg'].lower()}. Correct the row.") from None


def added_by_hand(rows: Iterable[Row], computed: Iterable[Row]) -> list[Row]:
    """The rows of a results file that no run put there."""
    labels = {row.label for row in computed}
    return [row for row in rows if not (row.run_id and row.label in labels)]


def describe_stale(rows: Iterable[Row]) -> list[str]:
    """A sentence for each cause of staleness among these rows."""
    by_cause = defaultdict(list)
    for row in rows:
        by_cause[row.stale].append(row.method)
    return [
        f"{len(methods)} stale result{'s' * (len(methods) > 1)} of {first_few(sorted(set(methods)))} "
        f"({cause if cause == NOT_IN_SPEC else f'changed: {cause}'})."
        for cause, methods in sorted(by_cause.items())
        if cause
    ]
