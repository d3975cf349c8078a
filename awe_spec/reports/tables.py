"""Which tables a study gets, and what stands in each cell."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, Protocol

from awe_spec.core.errors import AweSpecError, suggest
from awe_spec.core.units import shots_text
from awe_spec.reports.study import MARKS, Study, Summary, subject
from awe_spec.results.metrics import METRICS

_HARMONIC = "HM"
_MAX_DECIMALS = 4  # as many as results are stored with


@dataclass(frozen=True)
class Entry:
    """One cell of a table: its text, and the numbers behind that for CSV and JSON."""

    text: str
    rank: int = 0
    """1 for the best in its column and 2 for the second."""
    numbers: Mapping[str, float | int | str | None] = field(default_factory=dict)

    @classmethod
    def of(cls, value: float | str | None, style: str = ".2f") -> Entry:
        if isinstance(value, float):
            return cls(format(value, style), numbers={"value": round(value, 4)})
        return cls("" if value is None else str(value), numbers={"value": value})


@dataclass(frozen=True)
class Line:
    """One row of a table."""

    method: str
    labels: str
    oracle: bool
    entries: list[Entry]


@dataclass(frozen=True)
class Table:
    """A table, in no particular format yet."""

    title: str
    columns: list[str]
    lines: list[Line]
    notes: list[str]
    name: str = ""
    """What its LaTeX label is made from, if not its title."""
    subject: str = ""
    """The dataset that it is about, or `AVERAGES`. Empty if it goes with any."""


@dataclass(frozen=True)
class TableOptions:
    """What the tables show, and how."""

    metric: str = "accuracy"
    """One of the built-in metrics, or one that a method logged."""
    decimals: int = 2
    columns: Sequence[str] = ()
    """The headings of the columns to keep, in order. By default all."""
    caption: str | None = None
    """In place of each table's title. `{title}` in it stands for that title."""


class Column(Protocol):
    """A column of a table of results."""

    def __call__(self, method: str, *, metric: str) -> Summary | None:
        """A method's figure in this column."""


class _Layout(NamedTuple):
    title: str
    columns: Mapping[str, Column]
    """By heading."""
    subject: str = ""


def tables(study: Study, options: TableOptions | None = None) -> list[Table]:
    """Every table of a study, in the order in which they are shown."""
    options, layouts = options or TableOptions(), list(_layouts(study))
    metrics = dict.fromkeys([*METRICS, *study.metrics])
    if options.metric not in metrics:
        raise AweSpecError(f"There is no metric '{options.metric}'. {suggest(options.metric, metrics)}")
    headings = dict.fromkeys(heading for layout in layouts for heading in layout.columns)
    if unknown := [heading for heading in options.columns if heading not in headings]:
        raise AweSpecError(f"No table has a column '{unknown[0]}'. {suggest(unknown[0], headings)}")
    if not 0 <= options.decimals <= _MAX_DECIMALS:
        raise AweSpecError(f"Tables can have 0 to {_MAX_DECIMALS} decimals, not {options.decimals}.")
    return [
        _table(study, _Layout(title, kept, about), options)
        for title, columns, about in layouts
        if (kept := {name: columns[name] for name in options.columns or columns if name in columns})
    ]


def _layouts(study: Study) -> Iterator[_Layout]:
    """No column holds two backbones, so nothing is ever ranked across them."""
    groups, summary = study.groups(), study.summary
    for backbone in study.grid.backbones:
        yield from _class_part_layouts(study, backbone)
        for name, pairs in groups.items() if study.shots else ():
            by_shots = {shots_text(k): partial(summary, backbone, pairs, shots=k) for k in study.shots}
            yield _Layout(f"{name}, {backbone}", by_shots, subject(pairs))
        if not study.shots:
            average_last = sorted(groups, key=lambda name: len(groups[name]))
            by_set = {name: partial(summary, backbone, groups[name], shots=0) for name in average_last}
            yield _Layout(f"Without shots, {backbone}", by_set)
    for k in (study.shots or [0]) if len(study.grid.backbones) > 1 else ():
        by_backbone = {
            name: partial(summary, name, study.own_pairs, shots=k) for name in study.grid.backbones
        }
        title = f"{study.headline[0]} by backbone" + (f", k = {k}" if k else "")
        yield _Layout(title, by_backbone, subject(study.own_pairs))


def _class_part_layouts(study: Study, backbone: str) -> Iterator[_Layout]:
    """Base, New and their harmonic mean side by side, for the average and for each dataset."""
    datasets = list(study.grid.eval_sets) if study.divides_classes else []
    chosen = {f"Average of {len(datasets)} datasets": datasets} if len(datasets) > 1 else {}
    for name, among in (chosen | {dataset: [dataset] for dataset in datasets}).items():
        parts = {
            part.capitalize(): [pair for pair in pairs if pair[0] in among]
            for part, pairs in study.parts.items()
        }
        for k in study.shots or [0]:
            columns = {
                part: partial(study.summary, backbone, pairs, shots=k) for part, pairs in parts.items()
            }
            columns[_HARMONIC] = partial(study.harmonic_summary, backbone, list(parts.values()), shots=k)
            title = ", ".join([name, backbone, *([shots_text(k)] if k else [])])
            yield _Layout(title, columns, subject(pair for pairs in parts.values() for pair in pairs))


def _table(study: Study, layout: _Layout, options: TableOptions) -> Table:
    title, columns, about = layout
    methods = sorted(study.methods, key=study.is_ranked, reverse=True)
    cells = {name: [column(name, metric=options.metric) for column in columns.values()] for name in methods}
    plain = [name for name in methods if study.is_ranked(name)]
    validated = [name for name in methods if study.is_oracle(name) and not study.is_foreign(name)]
    ranks = [
        _ranks({name: cells[name][index] for name in plain}, options)
        | _ranks({name: cells[name][index] for name in validated}, options)
        for index in range(len(columns))
    ]
    lines = [
        Line(
            name,
            study.labels(name),
            not study.is_ranked(name),
            [
                _entry(cell, rank.get(name, 0), options.decimals)
                for cell, rank in zip(row, ranks, strict=True)
            ],
        )
        for name, row in cells.items()
    ]
    notes = _notes(study, [each for row in cells.values() for each in row if each], options.metric)
    if _HARMONIC in columns:
        notes.append(f"{_HARMONIC}: the harmonic mean over the parts of the classes.")
    caption = title if options.caption is None else options.caption.replace("{title}", title)
    return Table(caption, list(columns), lines, notes + study.notes, f"{title}, {options.metric}", about)


def _ranks(column: Mapping[str, Summary | None], options: TableOptions) -> dict[str, int]:
    """The best and second-best methods, compared as printed.

    As in a race, two that tie for first leave no second place. Whatever beats nothing gets no mark.
    """
    if options.metric not in METRICS:  # nothing says which way a logged metric is better
        return {}
    figures = {
        name: round(each.mean, options.decimals)
        for name, each in column.items()
        if each and each.mean is not None and each.complete
    }
    best_first = sorted(figures.values(), reverse=METRICS[options.metric].higher_is_better)
    return {
        name: best_first.index(figure) + 1
        for name, figure in figures.items()
        if figure in best_first[:2] and figure != best_first[-1]
    }


def _notes(study: Study, shown: Sequence[Summary], metric: str) -> list[str]:
    spread = any(each.spread is not None for each in shown)
    title = METRICS[metric].title if metric in METRICS else metric
    notes = [title + (": mean ± standard deviation over seeds." if spread else ".")]
    notes += [
        f"{mark} {meaning}." for mark, meaning in MARKS.items() if any(mark in each.marks for each in shown)
    ]
    if not all(each.complete for each in shown):
        notes.append("(n/m): only n of m results exist. An average is given only when all do.")
    if any(map(study.is_oracle, study.methods)):
        notes.append("Methods that use validation labels are listed last, and ranked among themselves.")
    if any(map(study.is_foreign, study.methods)):
        notes.append("Rows that were added by hand or imported are not ranked.")
    if any("transductive" in study.labels(method) for method in study.methods):
        notes.append("Transductive methods saw the test images, without their labels.")
    notes += [
        f"{method} starts from a model fitted on labelled images of {dataset or 'another dataset'} (source)."
        for method, dataset in study.sources.items()
    ]
    return notes


def _entry(summary: Summary | None, rank: int, decimals: int) -> Entry:
    if summary is None:
        return Entry("n/a")
    absent = "stale" if summary.stale else "missing"
    text = absent if summary.mean is None else f"{summary.mean:.{decimals}f}"
    text += ("" if summary.spread is None else f" ± {summary.spread:.{decimals}f}") + summary.caveats
    mean, spread = (None if value is None else round(value, 4) for value in (summary.mean, summary.spread))
    numbers: dict[str, float | int | str | None] = {
        "mean": mean,
        "std": spread,
        "results": summary.have,
        "expected": summary.want,
        "marks": summary.marks,
        "rank": rank or None,
        "stale": summary.stale,
    }
    return Entry(text, rank, numbers)
