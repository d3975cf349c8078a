"""Opening a spec's stored results, each marked as current or stale."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from awe_spec.core.workspace import Workspace
from awe_spec.results.lock import SUFFIX, Grid, Lock, read_lock

if TYPE_CHECKING:
    from awe_spec.spec.fields import Spec

type Source = Spec | str | Path
"""A spec, its file, or a results file."""


@dataclass(frozen=True)
class StoredResults:
    """A results file with its lock, whose results have been judged for staleness."""

    file: Path
    """The CSV, which may not exist."""
    grid: Grid | None
    """The cells that the spec asks for. None for a results file without its lock."""
    lock: Lock | None
    notes: list[str] = field(default_factory=list)
    """What stood in the way of a full check."""


def is_results_file(source: Source) -> bool:
    """Whether it names a CSV file, as opposed to a spec."""
    return isinstance(source, str | Path) and Path(source).suffix.lower() == ".csv"


def open_results(source: Source, workspace: Workspace) -> StoredResults:
    """A results file is judged by the spec that its lock recorded. A copy elsewhere is left as it is."""
    if isinstance(source, str | Path) and is_results_file(source):
        return _from_file(Path(source), workspace)
    # Judging needs torch, whose import takes seconds. A copied results file is shown without it.
    from awe_spec.provenance.judging import judged_under, lock_of
    from awe_spec.spec.load import as_spec

    spec = as_spec(source)
    file, lock = workspace.results / f"{spec.name}.csv", lock_of(spec, workspace)
    judged = judged_under(spec, lock, workspace) if lock else (None, [])
    return StoredResults(file, Grid(**spec.grid()), *judged)


def _from_file(file: Path, workspace: Workspace) -> StoredResults:
    beside, folder = file.with_name(file.stem + SUFFIX), file.resolve().parent
    if not beside.is_file():
        return StoredResults(file, None, None)
    lock = read_lock(beside)
    home = workspace if folder == workspace.results else Workspace(folder.parent.parent, workspace.data)
    if lock.name != file.stem or folder != home.results:
        return StoredResults(file, lock.grid, lock)
    from awe_spec.provenance.judging import judged_as_recorded

    return StoredResults(file, lock.grid, *judged_as_recorded(lock, home))
