"""A spec's results, set against the cells that it asks for."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from statistics import fmean, harmonic_mean, stdev
from typing import get_args

from awe_spec.core.errors import first_few
from awe_spec.results.lock import Grid, Lock, Result
from awe_spec.results.metrics import METRICS
from awe_spec.results.rows import LabelsUsed, Row, describe_stale

Pair = tuple[str, str]
"""A dataset that was trained on, and a test set that was scored."""

CAPPED, CARRIED, SHORT, SAME_SHOTS, TUNED = "*", "†", "‡", "§", "¶"
MARKS = {
    CAPPED: "tested, or validated, on a capped subset of the images",
    CARRIED: "carried forward: a dataset has fewer images a class than this, and all were used",
    SHORT: "some classes have fewer images than this",
    SAME_SHOTS: "every seed had the same shots, as a dataset has no others, so the spread is too small",
    TUNED: "the method's constants were chosen on this dataset, which flatters it",
}
AVERAGES = "/averages"
"""The `subject` of several test sets. No dataset's name has a slash."""
_LABEL_ORDER = get_args(LabelsUsed)


@dataclass(frozen=True)
class Summary:
    """A metric over seeds, on one test set or averaged over several."""

    mean: float | None
    """None when nothing has run, or when an average lacks any of its parts."""
    spread: float | None
    """The sample standard deviation over seeds."""
    seeds: int
    have: int
    want: int
    marks: str
    stale: int
    """How many of the results that it lacks are stored, but stale."""

    @property
    def complete(self) -> bool:
        return self.have == self.want

    @property
    def caveats(self) -> str:
        stale = f", {self.stale} stale" if self.stale and self.mean is not None else ""
        return self.marks + ("" if self.complete else f" ({self.have}/{self.want}{stale})")


class Study:
    """Only current rows reach a summary, and so a table, figure, ranking or comparison.

    `added` has rows that a user typed into the results file, and `imported` those of other files. Both are
    shown, but never ranked.
    """

    def __init__(
        self,
        name: str,
        rows: Sequence[Row],
        grid: Grid | None = None,
        lock: Lock | None = None,
        added: Sequence[Row] = (),
        imported: Sequence[Row] = (),
    ) -> None:
        self.name = name
        self.lock = lock and lock.model_copy(update={"results": lock.current})
        self.grid = grid or (lock.grid if lock else _grid_seen(rows))
        self.notes = [
            f"{name} is not the published version: {'; '.join(each.departures)}."
            for name, each in (lock.datasets if lock else {}).items()
            if each.departures
        ]
        self.stale = [row for row in rows if row.stale]
        if self.stale:
            self.notes += [*describe_stale(self.stale), "Stale results are left out. Run the spec again."]
        self._origins: dict[str, str] = {}
        self.rows = [row for row in rows if not row.stale]
        self.rows += self._admit(added, "added by hand") + self._admit(imported, "imported")
        self._by_label = {row.label: row for row in self.rows}
        self._measured = {row.label: row.measured() for row in self.rows}
        self._summary = cache(self._summarise)  # tables, figures and findings ask for the same ones
        self._stale_cells = Counter(row.label[:5] for row in self.stale if self.grid.has(row))
        every = sorted([*self.rows, *self.stale], key=lambda row: _LABEL_ORDER.index(row.labels_used))
        self._labels_used = {row.method: row.labels_used for row in every}  # the most that any row used
        self._transductive = {row.method for row in every if row.transductive}

    def _admit(self, added: Sequence[Row], origin: str) -> list[Row]:
        """Give added rows lines of their own, where the tables have their backbone and dataset."""
        grid = self.grid
        shown = [
            row
            for row in added
            if row.method not in grid.shots
            and row.backbone in grid.backbones
            and row.eval_set in grid.eval_sets.get(row.dataset, ())
        ]
        if left_out := sorted({f"{row.method} on {row.eval_set}" for row in set(added) - set(shown)}):
            self.notes.append(
                f"Rows {origin} for {first_few(left_out)} are left out. They need one of the spec's "
                "backbones and test sets, and a method name that the spec does not use."
            )
        for method in sorted({row.method for row in shown}):
            self._origins[method] = origin
            own = _grid_seen([row for row in shown if row.method == method])
            grid = grid.model_copy(update={"shots": grid.shots | own.shots, "seeds": grid.seeds | own.seeds})
        self.grid = grid
        return shown

    @property
    def methods(self) -> list[str]:
        return list(self.grid.shots)

    @cached_property
    def metrics(self) -> list[str]:
        """Those that any row has, the built-in ones first."""
        present = dict.fromkeys(name for each in self._measured.values() for name in each)
        return sorted(present, key=lambda name: name not in METRICS)

    @property
    def own_pairs(self) -> list[Pair]:
        """Each dataset, with the test set of the classes that were trained on."""
        return [(dataset, eval_sets[0]) for dataset, eval_sets in self.grid.eval_sets.items()]

    @property
    def parts(self) -> dict[str, list[Pair]]:
        """Where the protocol takes parts of each test set, the pairs of each, such as `base` or a pool."""
        parts = defaultdict(list)
        for dataset, eval_set in self.pairs:
            if eval_set.startswith(f"{dataset}/"):
                parts[eval_set.removeprefix(f"{dataset}/")].append((dataset, eval_set))
        return parts

    @property
    def divides_classes(self) -> bool:
        """Whether its `parts` are parts of the classes. Otherwise they are pools."""
        return any(dataset != eval_set for dataset, eval_set in self.own_pairs)

    @property
    def pairs(self) -> list[Pair]:
        return [(dataset, each) for dataset, eval_sets in self.grid.eval_sets.items() for each in eval_sets]

    @property
    def shots(self) -> list[int]:
        return sorted({k for shots in self.grid.shots.values() for k in shots if k})

    def groups(self) -> dict[str, list[Pair]]:
        """What is reported together: the averages, then each test set."""
        averaged = {} if self.divides_classes else {"": self.own_pairs}
        averaged |= {f", {part}": pairs for part, pairs in self.parts.items()}
        averages = {f"Average of {len(pairs)} datasets{ending}": pairs for ending, pairs in averaged.items()}
        # Papers average over the other test sets of a model, leaving out its own.
        for dataset, (_, *others) in self.grid.eval_sets.items():
            unseen = self.grid.other_classes.get(dataset, ())
            for kind, is_target in (("transfer targets", True), ("shifted sets", False)):
                pairs = [
                    (dataset, each) for each in others if "/" not in each and (each in unseen) == is_target
                ]
                averages[f"{dataset} to {len(pairs)} {kind}"] = pairs
        several = {name: pairs for name, pairs in averages.items() if len(pairs) > 1}
        return several | {pair_name(pair): [pair] for pair in self.pairs}

    @property
    def headline(self) -> tuple[str, list[Pair]]:
        """The group of every dataset's own test set, with its name."""
        return next(group for group in self.groups().items() if group[1] == self.own_pairs)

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

    def summary(
        self, backbone: str, pairs: Sequence[Pair], method: str, shots: int, metric: str = "accuracy"
    ) -> Summary | None:
        """None where the spec does not ask for the cell, or its results have no such metric."""
        return self._summary(backbone, tuple(pairs), method, shots, metric)

    def _summarise(
        self, backbone: str, pairs: Sequence[Pair], method: str, shots: int, metric: str
    ) -> Summary | None:
        if self.uses_shots(method) and shots not in self.grid.shots[method]:
            return None
        if not all(self.grid.applies(method, *pair) for pair in pairs):
            return None
        stored = [row for pair in pairs for row in self.cell_rows(backbone, pair, method, shots)]
        rows, by_seed = [], defaultdict(list)
        for row in stored:
            if (value := self._measured[row.label].get(metric)) is not None:
                rows.append(row)
                by_seed[row.seed].append(value)
        if stored and not rows:
            return None
        want = len(pairs) * len(self.grid.seeds[method])
        means = [fmean(values) for values in by_seed.values()] if len(pairs) == 1 or len(rows) == want else []
        flags = {
            CAPPED: any(row.capped for row in rows),
            CARRIED: any(row.carried for row in rows),
            SHORT: any(row.shortfall and not row.carried for row in rows),
            SAME_SHOTS: len(by_seed) > 1 and any(row.same_shots for row in rows),
            TUNED: any(row.tuned_here for row in rows),
        }
        k = shots if self.uses_shots(method) else 0
        marks = "".join(mark for mark, raised in flags.items() if raised)
        return Summary(
            fmean(means) if means else None,
            stdev(means) if len(means) > 1 else None,
            len(means),
            len(rows),
            want,
            marks,
            sum(self._stale_cells[backbone, *pair, method, k] for pair in pairs),
        )

    def harmonic_summary(
        self, backbone: str, groups: Sequence[Sequence[Pair]], method: str, shots: int, metric: str
    ) -> Summary | None:
        """The harmonic mean of the groups' means. As in the papers, seeds and datasets are averaged first."""
        whole = self.summary(backbone, [pair for pairs in groups for pair in pairs], method, shots, metric)
        if whole is None or whole.mean is None:
            return whole
        parts = [self.summary(backbone, pairs, method, shots, metric) for pairs in groups]
        means = [each.mean for each in parts if each and each.mean is not None]
        return replace(whole, mean=float(harmonic_mean(means)), spread=None) if min(means) >= 0 else None

    def labels(self, method: str) -> str:
        """Which labels the method used, and where its rows came from if not from this spec."""
        if method not in self._labels_used:
            return "not run"
        transductive = ", transductive" if method in self._transductive else ""
        origin = f", {self._origins[method]}" if method in self._origins else ""
        return self._labels_used[method] + transductive + origin

    @cached_property
    def sources(self) -> dict[str, str]:
        """For each method that starts from a model fitted on another dataset, that dataset if it is known."""
        return {
            row.method: row.started_from.get("dataset", "") if isinstance(row, Result) else ""
            for row in self.rows
            if "source" in row.labels_used or (isinstance(row, Result) and row.started_from)
        }

    def is_ranked(self, method: str) -> bool:
        return not self.is_oracle(method) and not self.is_foreign(method)

    def is_foreign(self, method: str) -> bool:
        """Whether its rows were added by hand or imported."""
        return method in self._origins

    def is_oracle(self, method: str) -> bool:
        return self._labels_used.get(method) in ("shots+val", "test")


def pair_name(pair: Pair) -> str:
    dataset, eval_set = pair
    return eval_set if eval_set.partition("/")[0] == dataset else f"{dataset} to {eval_set}"


def subject(pairs: Iterable[Pair]) -> str:
    """The dataset whose test images these are, or `AVERAGES`. The page's reader chooses among subjects."""
    names = {eval_set.partition("/")[0] for _, eval_set in pairs}
    return names.pop() if len(names) == 1 else AVERAGES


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
        eval_sets={
            dataset: sorted(names, key=dataset.__ne__)
            for dataset, names in grouped((row.dataset, row.eval_set) for row in rows).items()
        },
        shots=shots,
        seeds={method: seeds[method] if shots[method] == [0] else all_seeds for method in shots},
    )
