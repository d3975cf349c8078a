"""The seconds and memory that results took. They vary from run to run, so they stay out of the lock."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Self

from awe_spec.core.notes import read_note, write_note
from awe_spec.core.workspace import Workspace


class Timing(NamedTuple):
    """What making one result's model took."""

    seconds: float
    peak_bytes: float

    @classmethod
    def of(cls, usages: Sequence[Mapping[str, float]]) -> Self | None:
        """From each of its tasks' usage. None if any was not measured."""
        if not (usages and all(usages)):
            return None
        return cls(sum(each["seconds"] for each in usages), max(each["peak_bytes"] for each in usages))


def read_timings(name: str, workspace: Workspace) -> dict[str, Timing]:
    """A spec's, by run id."""
    return {run_id: Timing(*each) for run_id, each in (read_note(_file(name, workspace)) or {}).items()}


def add_timings(name: str, workspace: Workspace, new: Mapping[str, Timing], run_ids: Collection[str]) -> None:
    """Only those of `run_ids` are kept."""
    every = read_timings(name, workspace) | dict(new)
    write_note(_file(name, workspace), {key: list(each) for key, each in every.items() if key in run_ids})


def _file(name: str, workspace: Workspace) -> Path:
    return workspace.cache / "timings" / f"{name}.json"
