"""The one policy for keeping stored outputs: an output stays while some spec needs it.

Each run notes what its spec needs, so that this can be decided without opening any data.
"""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from awe_spec.core.errors import AweSpecError
from awe_spec.core.hashing import digest
from awe_spec.core.notes import read_note, write_note
from awe_spec.core.workspace import Workspace
from awe_spec.planning.plan import Plan
from awe_spec.results.lock import SUFFIX
from awe_spec.runtime.store import Store
from awe_spec.spec.fields import Spec
from awe_spec.tasks.task import Task

_FOLDER = "claims"


@dataclass
class Needed:
    """The keys of the task records, tensor files and feature caches that must stay."""

    records: set[str] = field(default_factory=set)
    tensors: set[str] = field(default_factory=set)
    features: set[str] = field(default_factory=set)


class Retention:
    """Notes what specs need, and drops the checkpoints that none does."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    def note_needs(self, spec: Spec, plan: Plan, hardware: str, is_slice: bool) -> None:
        """Record what a plan needs, in place of what its spec needed before. A slice only adds to that."""
        workspace = self._workspace
        file = os.path.relpath(spec.file, workspace.root) if spec.file else None
        needed = Needed(
            {task.key for task in plan.tasks},
            {task.key for task in plan.tasks if plan.keep_checkpoints or not task.is_checkpoint},
            {part.key for source in plan.sources for part in source.parts},
        )
        # A trial with --set, or on other hardware, must not release what the spec as written needs.
        path = workspace.cache / _FOLDER / f"{digest([spec.name, file, spec.overridden, hardware])[:32]}.json"
        with workspace.mutex(_FOLDER):
            earlier = (is_slice and read_note(path)) or {}
            keys = {kind: sorted(own.union(earlier.get(kind, ()))) for kind, own in vars(needed).items()}
            write_note(path, {"name": spec.name, "file": file} | keys)

    @cached_property
    def needed(self) -> Needed:
        """What every spec needs whose file, or whose results, are still there."""
        workspace, needed = self._workspace, Needed()
        for path in (workspace.cache / _FOLDER).glob("*.json"):
            if (note := read_note(path)) is None:
                raise AweSpecError(
                    f"{path}: damaged, so what its spec needs is unknown. Run your specs again, or delete it."
                )
            has_file = note["file"] and (workspace.root / note["file"]).is_file()
            if has_file or (workspace.results / f"{note['name']}{SUFFIX}").is_file():
                for kind, keys in vars(needed).items():
                    keys.update(note[kind])
        return needed

    def release(self, plan: Plan, tasks: Iterable[Task], store: Store) -> None:
        """A plan has no more use for these tasks' outputs. Drop the checkpoints that no spec keeps."""
        for task in () if plan.keep_checkpoints else tasks:
            if task.is_checkpoint and task.key not in self.needed.tensors:
                store.drop_tensors(task.key)
