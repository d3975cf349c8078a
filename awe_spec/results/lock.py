"""The lock file, which holds everything that a spec's results rested on."""

import operator
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from awe_spec.core.errors import AweSpecError, DataError
from awe_spec.core.files import read_versioned, write_json
from awe_spec.core.workspace import Workspace
from awe_spec.results.rows import Label, Row, write_rows

LOCK_VERSION = 2
SUFFIX = ".lock.json"


class Result(Row):
    """A row, with what it rested on and what was seen on the way."""

    inputs: dict[str, str]
    """A digest of each kind of input: weights, prompts, shots, settings and so on."""
    basis: str = ""
    """For a stale result, the key in the lock's `earlier` of what it was computed from."""
    settings: dict[str, Any] = {}
    """The method's settings that depend on the dataset or were chosen from a grid, as they ran."""
    predictions: str
    """A digest of the predicted labels."""
    evaluation: str = ""
    """The key under which its predictions are stored."""
    gflop: float | None = None
    """The arithmetic that making its model takes, were no other result to share it."""
    scores: dict[str, float] = {}
    """The metrics that have no column in the results file."""
    fitted_on: str = ""
    """The part of the dataset, or the other dataset, whose classes its checkpoint knows."""
    checkpoint: str
    """The key of the training, which other results may share."""
    environments: list[str]
    borrowed_from: list[str] = []
    started_from: dict[str, str] = {}
    """The `dataset` and the `checkpoint` of the model that it started from, if it did."""
    metrics: dict[str, float] = {}
    curves: dict[str, str] = {}
    """Keys of the lock's `curves`, by role."""
    correct: list[int] = []
    """Correct test images in each class."""
    confusions: list[tuple[int, int, int]] = []
    """The commonest mistakes, as (true class, predicted class, count)."""

    @property
    def rests_on_other_datasets(self) -> bool:
        """Whether alpha came from them, or fell back to the prior because they had nothing to give."""
        return bool(self.borrowed_from) or self.alpha_source == "prior"

    def measured(self) -> dict[str, float]:
        return self.metrics | self.scores | super().measured()

    @property
    def datasets(self) -> set[str]:
        """All whose images it used."""
        source = [self.started_from["dataset"]] if self.started_from else []
        return {self.dataset, self.eval_set.partition("/")[0], *self.borrowed_from, *source}


class PinnedDataset(BaseModel):
    """A dataset, or a part of one, as it was when results were computed on it."""

    manifest: str
    """A digest of its dataset.json."""
    draws: dict[str, str]
    """A digest of the shots, by `seed/k`."""
    classes: list[str]
    test_sizes: list[int]
    departures: list[str] = []
    """How a catalogue dataset differed from its published version."""

    def agrees_with(self, other: PinnedDataset) -> bool:
        return self.manifest == other.manifest and all(
            other.draws.get(key, value) == value for key, value in self.draws.items()
        )


class Grid(BaseModel):
    """The cells that the whole spec asks for, so that a report can show which are missing."""

    backbones: list[str]
    eval_sets: dict[str, list[str]]
    """By dataset, its own test set first."""
    shots: dict[str, list[int]]
    """By method."""
    seeds: dict[str, list[int]]
    other_classes: dict[str, list[str]] = Field(default={}, exclude_if=operator.not_)
    """By dataset, those of its test sets whose classes are not trained on."""
    tied_to_classes: list[str] = Field(default=[], exclude_if=operator.not_)
    """The methods that have no result on those, because what they learn holds only for their own classes."""
    setting_grids: dict[str, dict[str, dict[str, Any]]] = Field(default={}, exclude_if=operator.not_)
    """For each method with a grid of settings, the values behind each of its rows."""

    def applies(self, method: str, dataset: str, eval_set: str) -> bool:
        return method not in self.tied_to_classes or eval_set not in self.other_classes.get(dataset, ())

    def has(self, row: Row) -> bool:
        return (
            row.backbone in self.backbones
            and row.eval_set in self.eval_sets.get(row.dataset, ())
            and row.shots in self.shots.get(row.method, ())
            and row.seed in self.seeds[row.method]
            and self.applies(row.method, row.dataset, row.eval_set)
        )

    def labels(self) -> list[Label]:
        return [
            (backbone, dataset, eval_set, method, k, seed)
            for backbone in self.backbones
            for dataset, eval_sets in self.eval_sets.items()
            for eval_set in eval_sets
            for method, shots in self.shots.items()
            if self.applies(method, dataset, eval_set)
            for k in shots
            for seed in self.seeds[method]
        ]

    def limited_to(self, rows: Sequence[Row]) -> Grid:
        """Without the backbones, datasets, methods and shots that have no row at all."""
        backbones, datasets, _, methods, shots, _ = map(set, zip(*(row.label for row in rows), strict=True))
        return Grid(
            backbones=[name for name in self.backbones if name in backbones],
            eval_sets={name: each for name, each in self.eval_sets.items() if name in datasets},
            shots={
                name: [k for k in each if k in shots] for name, each in self.shots.items() if name in methods
            },
            seeds=self.seeds,
            other_classes=self.other_classes,
            tied_to_classes=self.tied_to_classes,
        )


class Basis(BaseModel):
    """What a run's results were computed from."""

    spec_folder: str
    """Where the spec's relative paths start, relative to the workspace."""
    spec: dict[str, Any]
    """With every default filled in, but for the settings that depend on the dataset."""
    non_default: dict[str, dict[str, Any]] = {}
    """For each method, the settings that departed from its recipe."""
    plugins: dict[str, list[dict[str, str]]] = {}
    """For each method from outside this package, the module, package and version that supplied it."""
    backbones: dict[str, dict[str, Any]] = {}
    datasets: dict[str, PinnedDataset] = {}

    def method(self, name: str) -> dict[str, Any]:
        return next(dict(each) for each in self.spec["methods"] if each.get("name", each["method"]) == name)

    def dataset(self, name: str) -> dict[str, Any]:
        own = [*self.spec["datasets"], *self.spec.get("sources", ())]
        every = (*own, *(each for one in own for each in (*one["eval_sets"], *one.get("transfer_to", ()))))
        return next((dict(each) for each in every if each["name"] == name), {})


class Lock(Basis):
    """A spec's results. It is itself the basis of the current ones."""

    version: int = LOCK_VERSION
    name: str
    spec_file: str | None = None
    """Relative to the workspace. No other spec file may write these results."""
    grid: Grid
    earlier: dict[str, Basis] = {}
    """The bases of stale results, so that they can still be traced and exported."""
    environments: dict[str, dict[str, str]] = {}
    curves: dict[str, dict[str, list[float]]] = {}
    results: list[Result] = []

    @property
    def current(self) -> list[Result]:
        return [result for result in self.results if not result.stale]

    @property
    def stale(self) -> list[Result]:
        return [result for result in self.results if result.stale]

    def basis_of(self, result: Result) -> Basis:
        return self.earlier[result.basis] if result.basis else self

    def settings_of(self, result: Result) -> dict[str, Any]:
        """The method's entry in the spec, with every setting as it ran."""
        return self.basis_of(result).method(result.method) | result.settings

    def precisions(self) -> dict[str, Any]:
        """What each backbone's results were computed in. Current results count before stale ones."""
        return {
            result.backbone: self.basis_of(result).backbones[result.backbone]["precision"]
            for result in (*self.stale, *self.current)
        }


def write_results(lock: Lock, workspace: Workspace, added: Sequence[Row] = ()) -> Path:
    """Write the CSV and the lock, sorted so that neither depends on the order of work.

    `added` has the rows that a user put in the CSV.
    """
    results = sorted(lock.results, key=lambda result: result.label)
    document: dict[str, Any] = {"version": LOCK_VERSION, "name": lock.name}
    document |= lock.model_dump(mode="json", exclude={"version", "results"})
    used = {
        key for result in results for key in (result.basis, *result.curves.values(), *result.environments)
    }
    for name in ("earlier", "environments", "curves"):
        document[name] = {key: value for key, value in sorted(document[name].items()) if key in used}
    for name in ("backbones", "datasets"):
        document[name] = dict(sorted(document[name].items()))
    document["results"] = [result.model_dump(mode="json", exclude_defaults=True) for result in results]
    # The lock goes last. The other way round, a kill would leave old rows that seem added by hand.
    write_rows(path := workspace.results / f"{lock.name}.csv", [*results, *added])
    write_json(workspace.results / f"{lock.name}{SUFFIX}", document)
    return path


def read_lock(path: Path) -> Lock:
    """Open a lock of any version so far."""
    try:
        lock = Lock.model_validate(read_versioned(path, LOCK_VERSION))
    except ValidationError as cause:
        place = ".".join(map(str, cause.errors()[0]["loc"]))
        raise DataError(
            f"{path}: {place} is not valid. Restore the file, or delete it and run the spec again."
        ) from None
    if lock.version == 1:
        _forget_overruled_defaults(lock)
    return lock


def _forget_overruled_defaults(lock: Lock) -> None:
    """Version 1 listed these defaults as if the user had set them, though published values ran."""
    cache = {"cache_weight", "max_sharpness", "max_cache_weight"}
    overruled = {
        "tip-adapter": cache,
        "tip-adapter-f": cache | {"epochs"},
        "tda": {"cache_weight", "sharpness"},
    }
    for entry in lock.spec["methods"]:
        chosen = lock.non_default.get(entry.get("name", entry["method"]), {})
        for key in overruled.get(entry["method"], set()) - chosen.keys() if entry.get("official") else ():
            entry.pop(key, None)


def stored_lock(name: str, workspace: Workspace) -> Lock | None:
    """The lock of the spec with this name, if it has run."""
    path = workspace.results / f"{name}{SUFFIX}"
    return read_lock(path) if path.is_file() else None


def all_locks(workspace: Workspace) -> list[Lock]:
    """Every lock in the workspace."""
    return [read_lock(path) for path in sorted(workspace.results.glob(f"*{SUFFIX}"))]


def find_result(run_id: str, workspace: Workspace) -> tuple[Lock, Result]:
    """Any unambiguous start of a run id will do."""
    known = {result.run_id: (lock, result) for lock in all_locks(workspace) for result in lock.results}
    matches = [key for key in known if key.startswith(run_id.strip().lower())]
    if len(matches) > 1:
        raise AweSpecError(f"{len(matches)} run ids start with '{run_id}'. Give more of it.")
    if not matches:
        raise AweSpecError(
            f"{workspace.results}: no result has the run id '{run_id}'. "
            "Copy it from the run_id column of a results file."
        )
    return known[matches[0]]
