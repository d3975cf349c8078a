"""One result, and the CSV file that holds a spec's results."""

import csv
import io
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from awe_spec.core.errors import DataError, first_few
from awe_spec.core.files import read_limited, write_text

LabelsUsed = Literal["none", "shots", "shots+val", "test"]
type Label = tuple[str, str, str, str, int, int]
"""Names a cell: its backbone, dataset, test set, method, shots and seed."""
NOT_IN_SPEC = "not in the spec"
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
    same_shots: bool = False
    """Whether the shots are all the training images there are, so that every seed has the same ones."""
    tuned_here: bool = False
    """Whether the method's constants were chosen on this dataset."""
    stale: str = ""
    """The inputs that have changed since it was computed. Empty for a current result."""

    @property
    def label(self) -> Label:
        return self.backbone, self.dataset, self.eval_set, self.method, self.shots, self.seed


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
    text = read_limited(path, 256 << 20, DataError).decode("utf-8-sig", errors="replace")
    lines = [
        {key: value.removeprefix("'") for key, value in line.items() if key and value}
        for line in csv.DictReader(io.StringIO(text, newline=""))
    ]
    try:
        return TypeAdapter(list[Row]).validate_python([line for line in lines if line])
    except ValidationError as cause:
        error = cause.errors()[0]
        number, column = error["loc"][:2]
        raise DataError(
            f"{path}:{int(number) + 2}: {column}: {error['msg'].lower()}. "
            "Correct the row, or delete the file and run the spec again."
        ) from None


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
