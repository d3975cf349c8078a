"""A spec's results, set against the cells that it asks for."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

from awe_spec.results.lock import Grid, Lock
from awe_spec.results.rows import Row

Pair = tuple[str, str]
"""A dataset that was trained on, and a test set that was scored."""

CAPPED, CARRIED, SHORT = "*", "†", "‡"
MARKS = {
    CAPPED: "tested, or validated, on a capped subset of the images",
    CARRIED: "carried forward: a dataset has fewer images a class than this, and all were used",
    SHORT: "some classes have fewer images than this",
}
_LABEL_ORDER = ("none", "shots", "shots+val", "test")


@dataclass(frozen=True)
class Summary:
    """Accuracy over seeds, on one test set or averaged over several."""

    mean: float | None
    """None when nothing has run, or when an average lacks any of its parts."""
    spread: float | None
    """The sample standard deviation over seeds."""
    seeds: int
    have: int
    want: int
    marks: str

    @property
    def complete(self) -> bool:
        return self.have == self.want

    @property
    def caveats(self) -> str:
        return self.marks + ("" if self.complete else f" ({self.have}/{self.want})")


class Study:
    def __init__(
        self, name: str, rows: Sequence[Row], grid: Grid | None = None, lock: Lock | None = None
    ) -> None:
        self.name, self.rows, self.lock = name, rows, lock
        self.grid = grid or (lock.grid if lock else _grid_seen(rows))
        self.notes = [
            f"{name} is not the published version: {'; '.join(each.departures)}."
            for name, each in (lock.datasets if lock else {}).items()
            if each.departures
        ]
        self._by_label = {row.label: row for row in rows}
        self._by_method: dict[str, list[Row]] = defaultdict(list)
        for row in rows:
            self._by_method[row.method].append(row)

    @property
    def methods(self) -> list[str]:
        return list(self.grid.shots)

    @property
    def own_pairs(self) -> list[Pair]:
        return [(dataset, dataset) for dataset in self.grid.eval_sets]

    @property
    def pairs(self) -> list[Pair]:
        return [(dataset, each) for dataset, eval_sets in self.grid.eval_sets.items() for each in eval_sets]

    @property
    def shots(self) -> list[int]:
        return sorted({k for shots in self.grid.shots.values() for k in shots if k})

    def groups(self) -> dict[str, list[Pair]]:
        """What is reported together: the average if there are several datasets, then each test set."""
        average = (
            {f"Average of {len(self.own_pairs)} datasets": self.own_pairs} if len(self.own_pairs) > 1 else {}
        )
        return average | {pair_name(pair): [pair] for pair in self.pairs}

    def uses_shots(self, method: str) -> bool:
        return self.grid.shots[method] != [0]

    def cell_rows(self, backbone: str, pair: Pair, method: str, shots: int) -> list[Row]:
        """A method without shots answers for every number of them."""
        k = shots if self.uses_shots(method) else 0
        return [
            row
            for seed in self.grid.seeds[method]
            if (row := self._by_label.get((backbone, *pair, method, k, seed)))
        ]

    def summary(self, backbone: str, pairs: Sequence[Pair], method: str, shots: int) -> Summary | None:
        """None where the spec does not ask for this method at these shots."""
        if self.uses_shots(method) and shots not in self.grid.shots[method]:
            return None
        rows = [row for pair in pairs for row in self.cell_rows(backbone, pair, method, shots)]
        by_seed = defaultdict(list)
        for row in rows:
            by_seed[row.seed].append(row.accuracy)
        want = len(pairs) * len(self.grid.seeds[method])
        means = [fmean(values) for values in by_seed.values()] if len(pairs) == 1 or len(rows) == want else []
        flags = {
            CAPPED: any(row.capped for row in rows),
            CARRIED: any(row.carried for row in rows),
            SHORT: any(row.shortfall and not row.carried for row in rows),
        }
        marks = "".join(mark for mark, raised in flags.items() if raised)
        return Summary(
            fmean(means) if means else None,
            stdev(means) if len(means) > 1 else None,
            len(means),
            len(rows),
            want,
            marks,
        )

    def labels(self, method: str) -> str:
        rows = self._by_method[method]
        if not rows:
            return "not run"
        used = max((row.labels_used for row in rows), key=_LABEL_ORDER.index)
        return used + (", transductive" if any(row.transductive for row in rows) else "")

    def is_oracle(self, method: str) -> bool:
        return any(row.labels_used in ("shots+val", "test") for row in self._by_method[method])


def pair_name(pair: Pair) -> str:
    return pair[0] if pair[0] == pair[1] else f"{pair[0]} to {pair[1]}"


def _grid_seen(rows: Sequence[Row]) -> Grid:
    """For a results file without its lock: whatever any row has is expected of all."""

    def grouped[T: (str, int)](pairs: Iterable[tuple[str, T]]) -> dict[str, list[T]]:
        groups = defaultdict(list)
        for key, value in sorted(set(pairs)):
            groups[key].append(value)
        return dict(groups)

    shots = grouped((row.method, row.shots) for row in rows)
    seeds, all_seeds = (
        grouped((row.method, row.seed) for row in rows),
        sorted({row.seed for row in rows if row.shots}),
    )
    return Grid(
        backbones=sorted({row.backbone for row in rows}),
        eval_sets=grouped((row.dataset, row.eval_set) for row in rows),
        shots=shots,
        seeds={method: seeds[method] if shots[method] == [0] else all_seeds for method in shots},
    )
