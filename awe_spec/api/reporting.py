"""`awe-spec report` and `compare`. Given a results file, none of this imports torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from awe_spec.core.errors import AweSpecError, suggest
from awe_spec.core.files import write_bytes
from awe_spec.core.workspace import Workspace
from awe_spec.reports import formats
from awe_spec.reports.compare import Difference, difference_tables, differences
from awe_spec.reports.dvc_metrics import write_dvc_files
from awe_spec.reports.published import against_published
from awe_spec.reports.study import Study
from awe_spec.reports.tables import Table, tables
from awe_spec.results.lock import SUFFIX, Grid, read_lock, stored_lock
from awe_spec.results.merging import settings_unlike
from awe_spec.results.rows import Row, read_rows

if TYPE_CHECKING:
    import pandas

    from awe_spec.spec.fields import Spec

_KINDS = (*formats.BY_SUFFIX, "pdf", "svg", "png", "html")


@dataclass(frozen=True)
class Comparison:
    differences: list[Difference]
    tables: list[Table]


@dataclass(frozen=True)
class Report:
    tables: list[Table]
    files: list[Path]


def report(
    source: Spec | str | Path,
    workspace: Workspace | None = None,
    *,
    kinds: Sequence[str] = (),
    against_paper: bool = False,
    out: str | Path | None = None,
) -> Report:
    """Write tables, figures and a page, by default under registry/reports/.

    `source` is a spec or a results file. `kinds` chooses among md, tex, csv, json, pdf, svg, png
    and html; by default all are written.
    """
    workspace, kinds = workspace or Workspace(), [kind.lower() for kind in kinds] or _KINDS
    if unknown := [kind for kind in kinds if kind not in _KINDS]:
        raise AweSpecError(f"There is no format '{unknown[0]}'. {suggest(unknown[0], _KINDS)}")
    study = open_study(source, workspace)
    sets = {"tables": tables(study)} | ({"against-paper": against_published(study)} if against_paper else {})
    found = [table for each in sets.values() for table in each]
    contents = {
        f"{name}.{kind}": formats.BY_SUFFIX[kind](each).encode()
        for name, each in sets.items()
        for kind in kinds
        if kind in formats.BY_SUFFIX
    }
    if pictures := sorted(
        {"svg" if kind == "html" else kind for kind in kinds if kind not in formats.BY_SUFFIX}
    ):
        from awe_spec.reports.figures.drawing import draw_figures
        from awe_spec.reports.page import html_page

        figures = draw_figures(study, pictures)
        contents |= {name: content for name, content in figures.items() if name.rpartition(".")[2] in kinds}
        contents |= {"index.html": html_page(study, found, figures).encode()} if "html" in kinds else {}
    folder = Path(out) if out else workspace.reports / study.name
    for name, content in contents.items():
        write_bytes(folder / name, content)
    if not out:
        write_dvc_files(study, workspace.reports.parent)
    return Report(found, [folder / name for name in contents])


def results_frame(source: Spec | str | Path, workspace: Workspace | None = None) -> pandas.DataFrame:
    """One row per result, with the columns of the results file."""
    import pandas

    rows = open_study(source, workspace or Workspace()).rows
    return pandas.DataFrame([row.model_dump() for row in rows]).astype({"alpha": float})


def compare(
    source: Spec | str | Path,
    methods: Sequence[str] = (),
    workspace: Workspace | None = None,
    *,
    other: Spec | str | Path | None = None,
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
    found = [
        each for method, other_method in pairs for each in differences(first, method, second, other_method)
    ]
    if not found:
        raise AweSpecError(
            "The two have no backbone, dataset, shots and seed in common, so nothing can be paired."
        )
    return Comparison(found, difference_tables(found, first))


def summary(rows: Sequence[Row], spec: Spec, styled: bool = False) -> str:
    """The tables of what a run has just done, without the cells outside its slice."""
    return (
        formats.terminal(tables(Study(spec.name, rows, Grid(**spec.grid()).limited_to(rows))), styled)
        if rows
        else ""
    )


def open_study(source: Spec | str | Path, workspace: Workspace) -> Study:
    if isinstance(source, str | Path) and Path(source).suffix.lower() == ".csv":
        path = Path(source)
        beside = path.with_name(path.stem + SUFFIX)
        return Study(path.stem, _rows(path), lock=read_lock(beside) if beside.is_file() else None)
    from awe_spec.spec.load import as_spec

    spec = as_spec(source)
    lock = stored_lock(spec.name, workspace)
    study = Study(spec.name, _rows(workspace.results / f"{spec.name}.csv"), Grid(**spec.grid()), lock)
    if lock:
        lock.results = list(filter(study.grid.has, lock.results))
    if lock and (changed := settings_unlike(lock, spec.resolved())):
        study.notes.append(f"Run with other settings than the spec has now: {', '.join(changed)}.")
    return study


def _rows(path: Path) -> list[Row]:
    if not path.is_file() or not (rows := read_rows(path)):
        raise AweSpecError(f"{path}: there are no results yet. Run the spec first.")
    return rows
