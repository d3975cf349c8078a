"""Which combination of a grid each result was given."""

from collections import Counter
from collections.abc import Iterator

from awe_spec.core.units import shots_text
from awe_spec.reports.study import Pair, Study, pair_name, subject
from awe_spec.reports.tables import Entry, Line, Table


def chosen_tables(study: Study) -> Iterator[Table]:
    """One for each backbone and dataset, if any method has `select`."""
    methods = list(dict.fromkeys(row.method for row in study.rows if row.chosen))
    shots = study.shots or [0]

    def entry(backbone: str, pair: Pair, method: str, k: int) -> Entry:
        counts = Counter(row.chosen for row in study.cell_rows(backbone, pair, method, k))
        return Entry.of("; ".join(f"{chosen} ({count})" for chosen, count in counts.most_common()) or None)

    for backbone in study.grid.backbones if methods else ():
        for pair in study.own_pairs:
            yield Table(
                f"Chosen settings on {pair_name(pair)}, {backbone}",
                [shots_text(k) for k in shots],
                [
                    Line(name, study.labels(name), False, [entry(backbone, pair, name, k) for k in shots])
                    for name in methods
                ],
                ["In brackets, how many seeds chose each combination."],
                subject=subject([pair]),
            )
