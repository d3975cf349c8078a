"""`awe-spec report` and `compare`."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from awe_spec.core.errors import AweSpecError, suggest
from awe_spec.core.hashing import digest
from awe_spec.core.units import shots_text
from awe_spec.core.workspace import Workspace
from awe_spec.provenance.stored_results import Source, open_results
from awe_spec.reports import formats
from awe_spec.reports.chosen_settings import chosen_tables
from awe_spec.reports.compare import Correctness, Difference, corrected, difference_tables, differences
from awe_spec.reports.costs import cost_tables
from awe_spec.reports.dvc_metrics import write_dvc_files
from awe_spec.reports.findings import findings
from awe_spec.reports.folder import write_report
from awe_spec.reports.published import against_published
from awe_spec.reports.study import Study
from awe_spec.reports.tables import Table, TableOptions, tables
from awe_spec.results.lock import Grid, Result
from awe_spec.results.predictions import Predictions
from awe_spec.results.rows import Row, added_by_hand, describe_stale, read_rows
from awe_spec.results.timings import read_timings

if TYPE_CHECKING:
    import pandas

    from awe_spec.runtime.store import Store
    from awe_spec.spec.fields import Spec

log = logging.getLogger(__name__)

_PICTURES = ("pdf", "svg", "png")
_KINDS = (*formats.BY_SUFFIX, *_PICTURES, "html")


@dataclass(frozen=True)
class Comparison:
    """What `compare` found, as numbers and as tables."""

    differences: list[Difference]
    tables: list[Table]


@dataclass(frozen=True)
class Report:
    """The tables that `report` made, and the files that it wrote."""

    tables: list[Table]
    files: list[Path]


def report(
    source: Source,
    workspace: Workspace | None = None,
    *,
    kinds: Sequence[str] = (),
    against_paper: bool = False,
    out: str | Path | None = None,
    imported: Sequence[str | Path] = (),
    options: TableOptions | None = None,
    figure_titles: bool = True,
    cost: bool = False,
    mistakes: int = 0,
) -> Report:
    """Write tables, figures and a page, by default under registry/reports/.

    `source` is a spec or a results file. `kinds` chooses among md, tex, csv, json, pdf, svg, png
    and html; by default all are written. `imported` names other results files to show beside these.
    `cost` adds tables and a figure of what each model took to make. `mistakes` puts so many
    test images of each test set into the page: those that the leading method got most confidently wrong.
    """
    workspace, kinds = workspace or Workspace(), [kind.lower() for kind in kinds] or _KINDS
    if unknown := [kind for kind in kinds if kind not in _KINDS]:
        raise AweSpecError(f"There is no format '{unknown[0]}'. {suggest(unknown[0], _KINDS)}")
    if mistakes < 0 or (mistakes and "html" not in kinds):
        raise AweSpecError(
            "--mistakes takes a number of images to show in the page, and needs the format html."
        )
    study, options = (
        open_study(source, workspace, [Path(file) for file in imported]),
        options or TableOptions(),
    )
    results = tables(study, options)
    sets = {"tables": [*results, *chosen_tables(study)]}
    timings = read_timings(study.name, workspace) if cost else None
    sets |= {} if timings is None else {"costs": list(cost_tables(study, timings))}
    sets |= {"against-paper": against_published(study)} if against_paper else {}
    found = [table for each in sets.values() for table in each]
    contents = {
        f"{name}.{kind}": formats.BY_SUFFIX[kind](each).encode()
        for name, each in sets.items()
        for kind in kinds
        if kind in formats.BY_SUFFIX
    }
    if not formats.BY_SUFFIX.keys() >= set(kinds):
        from awe_spec.reports.figures.drawing import draw_figures, figure_files
        from awe_spec.reports.page.building import html_page
        from awe_spec.reports.page.mistakes import galleries

        drawings = draw_figures(study, figure_titles, timings)
        contents |= figure_files(drawings, [kind for kind in _PICTURES if kind in kinds])
        if "html" in kinds:
            contents["index.html"] = html_page(
                study,
                options,
                found[len(results) :],
                drawings,
                findings(study, _stored_correctness(workspace)),
                galleries(study, mistakes, partial(_predictions, workspace)),
            ).encode()
    folder = Path(out) if out else workspace.reports / study.name
    edition = digest([study.grid.model_dump(), study.notes, [row.model_dump() for row in study.rows]])[:16]
    write_report(folder, contents, edition, own_folder=folder.resolve().parent == workspace.reports)
    if not out and not imported:
        write_dvc_files(study, workspace.reports.parent)
    return Report(found, [folder / name for name in contents])


def results_frame(source: Source, workspace: Workspace | None = None) -> pandas.DataFrame:
    """One row per current result, with the columns of the results file."""
    import pandas

    study = open_study(source, workspace or Workspace())
    for sentence in describe_stale(study.stale):
        log.warning("Left out: %s", sentence)
    rows = [row.model_dump() for row in study.rows]
    return pandas.DataFrame(rows, columns=list(Row.model_fields)).astype({"alpha": float})


def compare(
    source: Source,
    methods: Sequence[str] = (),
    workspace: Workspace | None = None,
    *,
    other: Source | None = None,
) -> Comparison:
    """Two methods of one spec, or with `other` the same methods in two specs or results files."""
    workspace = workspace or Workspace()
    first = open_study(source, workspace)
    second = first if other is None else open_study(other, workspace)
    if len(methods) > 2 or (other is None and len(methods) != 2):
        raise AweSpecError("Name two methods of one spec, or two specs or results files.")
    pairs = (
        [(methods[0], methods[-1])]
        if methods
        else [(name, name) for name in first.methods if name in second.methods]
    )
    for study, name in (each for pair in pairs for each in zip((first, second), pair, strict=True)):
        if name not in study.methods:
            raise AweSpecError(f"{study.name} has no method '{name}'. {suggest(name, study.methods)}")
    correct = _stored_correctness(workspace)
    found = corrected([each for one, two in pairs for each in differences(first, one, second, two, correct)])
    if not found:
        raise AweSpecError(
            " ".join(
                [
                    "The two have no current results with a backbone, dataset, shots and seed in common, so "
                    "nothing can be paired.",
                    *dict.fromkeys([*first.notes, *second.notes]),
                ]
            )
        )
    return Comparison(found, difference_tables(found, first, second))


def _stored_correctness(workspace: Workspace) -> Correctness:
    @cache
    def open_store() -> Store | None:
        """Not before it is needed, since it imports torch."""
        if not (workspace.tasks.is_dir() or workspace.bundles.is_dir()):
            return None
        from awe_spec.runtime.store import Store

        return Store(workspace)

    def correct(row: Row) -> NDArray[np.bool] | None:
        if not (isinstance(row, Result) and row.evaluation and (store := open_store())):
            return None
        if not (tensors := store.tensors(row.evaluation)):
            return None
        # Under the same key, other hardware may have made other predictions.
        same = store.values(row.evaluation)["predictions"] == row.predictions
        return Predictions.stored(tensors).correct if same else None

    return correct


def _predictions(workspace: Workspace, result: Result) -> pandas.DataFrame:
    from awe_spec.api.stored_predictions import predictions

    return predictions(result.run_id, workspace)


def summary(rows: Sequence[Row], spec: Spec, styled: bool = False) -> str:
    """The tables of what a run has just done, without the cells outside its slice."""
    return (
        formats.terminal(tables(Study(spec.name, rows, Grid(**spec.grid()).limited_to(rows))), styled)
        if rows
        else ""
    )


def open_study(source: Source, workspace: Workspace, imported: Sequence[Path] = ()) -> Study:
    """A spec's or a results file's rows, judged for staleness, with those of the `imported` files."""
    stored = open_results(source, workspace)
    if not stored.file.is_file() or not (rows := read_rows(stored.file)):
        raise AweSpecError(f"{stored.file}: there are no results yet. Run the spec first.")
    if repeated := [label for label, count in Counter(row.label for row in rows).items() if count > 1]:
        _, _, eval_set, method, k, seed = repeated[0]
        raise AweSpecError(
            f"{stored.file}: has two rows for {method} on {eval_set} at {shots_text(k)} and seed {seed}. "
            "Remove one, or give it another method name or seed."
        )
    taken = {row.method for row in rows} | set(stored.grid.shots if stored.grid else ())
    others = [row for file in imported for row in _imported_rows(file, workspace, taken)]
    if (lock := stored.lock) is None:
        return Study(stored.file.stem, rows, stored.grid, imported=others)
    added, on_file = (
        added_by_hand(rows, lock.results),
        {(row.label, row.run_id, row.accuracy) for row in rows},
    )
    listed = {row.label for row in set(rows) - set(added)}
    lock.results = [
        result
        if (result.label, result.run_id, result.accuracy) in on_file
        else result.model_copy(update={"stale": "its row in the results file"})
        for result in lock.results
        if result.label in listed
    ]
    study = Study(stored.file.stem, lock.results, lock=lock, added=added, imported=others)
    study.notes += stored.notes
    return study


def _imported_rows(file: Path, workspace: Workspace, taken: set[str]) -> list[Row]:
    """The file's current rows. A method whose name is `taken` gets the file's name after its own."""
    if file.suffix.lower() != ".csv" or not file.is_file():
        raise AweSpecError(f"{file}: there is no such CSV file to import. Name a results file.")
    other = open_study(file, workspace)
    for sentence in describe_stale(other.stale):
        log.warning("Left out of %s: %s", file, sentence)
    names = {row.method: row.method for row in other.rows}
    for method in names:
        while names[method] in taken:
            names[method] += f" ({file.stem})"
        taken.add(names[method])
    return [Row.model_validate(row.model_dump() | {"method": names[row.method]}) for row in other.rows]
