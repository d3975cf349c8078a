"""Which tables a study gets, and what stands in each cell."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

from awe_spec.core.units import shots_text
from awe_spec.reports.study import MARKS, Study, Summary


@dataclass(frozen=True)
class Entry:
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
    method: str
    labels: str
    oracle: bool
    entries: list[Entry]


@dataclass(frozen=True)
class Table:
    title: str
    columns: list[str]
    lines: list[Line]
    notes: list[str]


type Column = Callable[[str], Summary | None]
"""Gives a method's entry."""


def tables(study: Study) -> list[Table]:
    """Every table of a study, in the order in which they are shown."""
    found: list[Table] = []
    groups = study.groups()
    for backbone in study.grid.backbones:
        found += _class_part_tables(study, backbone)
        for name, pairs in groups.items() if study.shots else ():
            columns = {shots_text(k): partial(study.summary, backbone, pairs, shots=k) for k in study.shots}
            found.append(_table(study, f"{name}, {backbone}", columns))
        if not study.shots:
            average_last = sorted(groups, key=lambda name: len(groups[name]))
            columns = {name: partial(study.summary, backbone, groups[name], shots=0) for name in average_last}
            found.append(_table(study, f"Without shots, {backbone}", columns))
    for k in (study.shots or [0]) if len(study.grid.backbones) > 1 else ():
        columns = {
            backbone: partial(study.summary, backbone, study.own_pairs, shots=k)
            for backbone in study.grid.backbones
        }
        found.append(
            _table(study, f"{next(iter(groups))} by backbone" + (f", k = {k}" if k else ""), columns)
        )
    return found


def _class_part_tables(study: Study, backbone: str) -> Iterator[Table]:
    """Base, New and their harmonic mean side by side, for the average and for each dataset."""
    datasets = list(study.grid.eval_sets) if len(study.class_parts) > 1 else []
    chosen = {f"Average of {len(datasets)} datasets": datasets} if len(datasets) > 1 else {}
    for name, among in (chosen | {dataset: [dataset] for dataset in datasets}).items():
        parts = {
            part.capitalize(): [pair for pair in pairs if pair[0] in among]
            for part, pairs in study.class_parts.items()
        }
        for k in study.shots or [0]:
            columns = {
                part: partial(study.summary, backbone, pairs, shots=k) for part, pairs in parts.items()
            }
            columns["HM"] = partial(study.harmonic_summary, backbone, list(parts.values()), shots=k)
            table = _table(study, ", ".join([name, backbone, *([shots_text(k)] if k else [])]), columns)
            yield replace(table, notes=[*table.notes, "HM: the harmonic mean of the figures beside it."])


def _table(study: Study, title: str, columns: Mapping[str, Column]) -> Table:
    methods = sorted(study.methods, key=study.is_ranked, reverse=True)
    cells = {method: [column(method) for column in columns.values()] for method in methods}
    entries: dict[str, list[Entry]] = {method: [] for method in methods}
    for index in range(len(columns)):
        # Compared as printed, so that equal figures get equal marks.
        ranked = {
            method: round(each.mean, 2)
            for method in methods
            if (each := cells[method][index])
            and each.mean is not None
            and each.complete
            and study.is_ranked(method)
        }
        podium = sorted(set(ranked.values()), reverse=True)[: min(2, len(ranked) - 1)]
        for method in methods:
            entries[method].append(
                _entry(
                    cells[method][index],
                    podium.index(ranked[method]) + 1 if ranked.get(method) in podium else 0,
                )
            )
    shown = [each for row in cells.values() for each in row if each]
    notes = [
        "Top-1 accuracy (%)"
        + (
            ": mean ± standard deviation over seeds."
            if any(each.spread is not None for each in shown)
            else "."
        )
    ]
    notes += [
        f"{mark} {meaning}." for mark, meaning in MARKS.items() if any(mark in each.marks for each in shown)
    ]
    if not all(each.complete for each in shown):
        notes.append("(n/m): only n of m results exist. An average is given only when all do.")
    if any(map(study.is_oracle, methods)):
        notes.append("Methods that use validation or test labels are listed last and not ranked.")
    if any("added by hand" in study.labels(method) for method in methods):
        notes.append("Rows that were added to the results file by hand are not ranked.")
    if any("transductive" in study.labels(method) for method in methods):
        notes.append("Transductive methods saw the test images, without their labels.")
    lines = [
        Line(method, study.labels(method), not study.is_ranked(method), entries[method]) for method in methods
    ]
    return Table(title, list(columns), lines, notes + study.notes)


def _entry(summary: Summary | None, rank: int) -> Entry:
    if summary is None:
        return Entry("n/a")
    absent = "stale" if summary.stale else "missing"
    text = absent if summary.mean is None else f"{summary.mean:.2f}"
    text += ("" if summary.spread is None else f" ± {summary.spread:.2f}") + summary.caveats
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
