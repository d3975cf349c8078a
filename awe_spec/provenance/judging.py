"""A stored lock with its results marked as current or stale, under a spec or under its own."""

from awe_spec.core.errors import AweSpecError, SpecError
from awe_spec.core.workspace import Workspace
from awe_spec.provenance.lock_entries import empty_lock, recorded_spec
from awe_spec.provenance.staleness import Judge
from awe_spec.results.lock import Lock, stored_lock
from awe_spec.results.merging import merged
from awe_spec.spec.fields import Spec


def judged_under(spec: Spec, lock: Lock, workspace: Workspace) -> tuple[Lock, list[str]]:
    """The lock as it stands under a spec, and what stood in the way of a full check."""
    with workspace.for_reading() as readable:
        judge = Judge(lock, spec, readable)
        marked = judge.marked(lock.results)
    return merged(empty_lock(spec, workspace), lock, marked), judge.notes


def judged_as_recorded(lock: Lock, workspace: Workspace) -> tuple[Lock, list[str]]:
    """The lock, with its results marked under its own spec, and what stood in the way."""
    loadable, notes = [], []
    for name in lock.grid.shots:
        try:
            recorded_spec(lock, workspace, [name])
            loadable.append(name)
        except SpecError as cause:
            notes.append(f"{name} could not be checked for staleness. {cause}")
    if not loadable:
        return lock, notes
    with workspace.for_reading() as readable:
        judge = Judge(lock, recorded_spec(lock, workspace, loadable), readable)
        marked = judge.marked(each for each in lock.results if each.method in loadable)
    unchecked = [each for each in lock.results if each.method not in loadable]
    emptied = lock.model_copy(update={"results": []})
    return merged(emptied, lock, [*marked, *unchecked]), notes + judge.notes


def lock_of(spec: Spec, workspace: Workspace) -> Lock | None:
    """The spec's stored lock. One that belongs to another spec of the same name is refused."""
    lock = stored_lock(spec.name, workspace)
    if lock and lock.spec_file and spec.file:
        owner = workspace.root / lock.spec_file
        if owner.is_file() and not owner.samefile(spec.file):
            raise AweSpecError(
                f"{spec.file}: the results named '{spec.name}' belong to {lock.spec_file}. Give this spec "
                f"another `name`, or move registry/results/{spec.name}.csv and its lock file away."
            )
    return lock
