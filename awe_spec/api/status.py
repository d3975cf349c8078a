"""`awe-spec status`."""

from dataclasses import dataclass
from pathlib import Path

from awe_spec.core.errors import AweSpecError
from awe_spec.core.files import write_text
from awe_spec.core.hashing import digest
from awe_spec.core.workspace import Workspace
from awe_spec.provenance.stored_results import Source, open_results
from awe_spec.results.lock import Result
from awe_spec.results.rows import Label


@dataclass(frozen=True)
class Status:
    """A spec's cells, by whether their results are current, stale or missing."""

    name: str
    current: list[Result]
    stale: list[Result]
    """Each says in `stale` which of its inputs have changed."""
    missing: list[Label]
    """The cells that have no result."""
    notes: list[str]
    """What stood in the way of a full check."""


def status(source: Source, workspace: Workspace | None = None, *, stamp: str | Path | None = None) -> Status:
    """Say which of a spec's results are current, stale or missing. Nothing is computed or downloaded.

    `stamp` is a file, named after the spec, that changes whenever a result is stale. A DVC stage
    that depends on it then runs again.
    """
    stored = open_results(source, workspace or Workspace())
    lock, labels = stored.lock, stored.grid.labels() if stored.grid else []
    if stored.grid is None:
        raise AweSpecError(f"{stored.file}: has no lock file beside it. Restore it, or name the spec.")
    present = {result.label for result in lock.results} if lock else set()
    found = Status(
        stored.file.stem,
        lock.current if lock else [],
        lock.stale if lock else [],
        [label for label in labels if label not in present],
        stored.notes,
    )
    if stamp:
        _write_stamp(Path(stamp), found, source)
    return found


def _write_stamp(path: Path, found: Status, source: Source) -> None:
    if path.stem != found.name:
        raise AweSpecError(
            f"{source}: is now named '{found.name}', but its DVC stages are still for '{path.stem}'. "
            "Run `awe-spec init` on it again."
        )
    earlier = path.read_text(encoding="utf-8") if path.is_file() else ""
    if found.stale or not earlier:
        write_text(path, digest([earlier, sorted(result.run_id for result in found.stale)])[:16] + "\n")
