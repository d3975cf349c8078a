"""The lock file, which holds everything that a spec's results rested on."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from awe_spec.core.errors import AweSpecError, DataError
from awe_spec.core.files import read_versioned, write_json
from awe_spec.core.workspace import Workspace
from awe_spec.results.rows import Row, write_rows

LOCK_VERSION = 1
SUFFIX = ".lock.json"


class Result(Row):
    """A row, with what it rested on and what was seen on the way."""

    inputs: dict[str, str]
    """A digest of each kind of input: weights, prompts, shots, settings and so on."""
    code: str = ""
    """A digest of the method's code, which results must share to be averaged."""
    text: str = ""
    """The same for the sentences behind its class vectors."""
    predictions: str
    """A digest of the predicted labels."""
    checkpoint: str
    """The key of the training, which other results may share."""
    environments: list[str]
    borrowed_from: list[str] = []
    metrics: dict[str, float] = {}
    curves: dict[str, str] = {}
    """Keys of the lock's `curves`, by role."""
    correct: list[int] = []
    """Correct test images in each class."""
    confusions: list[tuple[int, int, int]] = []
    """The commonest mistakes, as (true class, predicted class, count)."""


class PinnedDataset(BaseModel):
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

    def has(self, row: Row) -> bool:
        return (
            row.backbone in self.backbones
            and row.eval_set in self.eval_sets.get(row.dataset, ())
            and row.shots in self.shots.get(row.method, ())
            and row.seed in self.seeds[row.method]
        )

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
        )


class Lock(BaseModel):
    version: int = LOCK_VERSION
    name: str
    spec_folder: str
    """Where the spec's relative paths start, relative to the workspace."""
    spec: dict[str, Any]
    """With every default filled in."""
    grid: Grid
    non_default: dict[str, dict[str, Any]] = {}
    """For each method, the settings that departed from its recipe."""
    backbones: dict[str, dict[str, Any]] = {}
    datasets: dict[str, PinnedDataset] = {}
    environments: dict[str, dict[str, str]] = {}
    curves: dict[str, dict[str, list[float]]] = {}
    results: list[Result] = []

    def method(self, name: str) -> dict[str, Any]:
        return next(dict(each) for each in self.spec["methods"] if each.get("name", each["method"]) == name)


def write_results(lock: Lock, workspace: Workspace) -> Path:
    """Write the lock and the CSV, sorted so that neither depends on the order of work."""
    results = sorted(lock.results, key=lambda result: result.label)
    document = lock.model_dump(mode="json", exclude={"results"})
    used = {key for result in results for key in (*result.curves.values(), *result.environments)}
    for name in ("backbones", "datasets", "environments", "curves"):
        document[name] = {
            key: value
            for key, value in sorted(document[name].items())
            if key in used or name in ("backbones", "datasets")
        }
    document["results"] = [result.model_dump(mode="json", exclude_defaults=True) for result in results]
    write_json(workspace.results / f"{lock.name}{SUFFIX}", document)
    write_rows(workspace.results / f"{lock.name}.csv", results)
    return workspace.results / f"{lock.name}.csv"


def read_lock(path: Path) -> Lock:
    try:
        return Lock.model_validate(read_versioned(path, LOCK_VERSION))
    except ValidationError as cause:
        place = ".".join(map(str, cause.errors()[0]["loc"]))
        raise DataError(
            f"{path}: {place} is not valid. Restore the file, or delete it and run the spec again."
        ) from None


def stored_lock(name: str, workspace: Workspace) -> Lock | None:
    path = workspace.results / f"{name}{SUFFIX}"
    return read_lock(path) if path.is_file() else None


def all_locks(workspace: Workspace) -> list[Lock]:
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
