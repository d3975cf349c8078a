"""Running the tasks that are missing, so that a kill at any moment loses only the current one."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from awe_spec.core.errors import AweSpecError, DataError, TrainingError
from awe_spec.core.tensor_files import DamagedFileError, Tensors, load_tensors, save_tensors
from awe_spec.core.workspace import Workspace
from awe_spec.methods.given import Monitor
from awe_spec.models.features import FeatureSource
from awe_spec.planning.cell import Cell
from awe_spec.runtime.device_checks import switch_off_faulty_paths
from awe_spec.runtime.environment import environment
from awe_spec.runtime.pending import PendingTasks
from awe_spec.runtime.progress import Progress
from awe_spec.runtime.recovery import with_recovery
from awe_spec.runtime.retention import Retention
from awe_spec.runtime.store import Store
from awe_spec.runtime.usage import measured
from awe_spec.tasks.task import Output, Task

log = logging.getLogger(__name__)

SNAPSHOT_SECONDS = 300.0
_LARGEST_BATCH = 64


class Executor:
    """Runs pending tasks in this process. A task that fails takes only those that read it along."""

    def __init__(
        self,
        pending: PendingTasks,
        store: Store,
        workspace: Workspace,
        show_progress: bool,
        errors: Mapping[str, str] | None = None,
    ) -> None:
        self._plan, self._store, self._workspace = pending.plan, store, workspace
        self._waiting = {task.key: task for task in pending.tasks}
        self._readers, self._retention = pending.readers(), Retention(workspace)
        self._progress = Progress(pending, show_progress)
        self.errors = dict(errors or {})
        """Why each failed task failed, by key."""
        self._source: FeatureSource | None = None
        self._made: set[str] = set()
        self._loaded: dict[bool, tuple[str, Tensors]] = {}
        self._batches: dict[str, list[Task]] = defaultdict(list)
        for task in pending.tasks:
            self._batches[task.batch].append(task)

    def finish_cells(self) -> Iterator[tuple[Cell, str | None]]:
        """Run the plan in its order, and give each cell as it ends, with why it failed if it did."""
        places = {task.key: place for place, task in enumerate(self._plan.tasks)}
        ending = defaultdict(list)
        for cell in self._plan.cells:
            ending[max(places.get(task.key, 0) for task in cell.tasks)].append(cell)
        with closing(self._progress):
            for place, task in enumerate(self._plan.tasks):
                self.finish([task])
                for cell in ending[place]:
                    yield cell, self.finish(cell.tasks)

    def finish_tasks(self) -> None:
        """Run the plan, and raise an error if any of it failed."""
        with closing(self._progress):
            if error := self.finish(self._plan.tasks):
                raise TrainingError(error)

    def finish(self, tasks: Sequence[Task]) -> str | None:
        """Run those that are missing. Returns why one failed, if one did."""
        for task in tasks:
            if task.key in self._waiting or not (task.key in self.errors or self._store.record(task.key)):
                if self._source and self._source is not task.source:
                    self._source.release()
                self._source = task.source
                self._attempt(self._with_companions(task))
        return self._first_error(tasks)

    def _first_error(self, tasks: Sequence[Task]) -> str | None:
        return next((self.errors[task.key] for task in tasks if task.key in self.errors), None)

    def _with_companions(self, task: Task) -> list[Task]:
        others = (
            each for each in self._batches[task.batch] if each.key in self._waiting and each.key != task.key
        )
        return [task, *others][:_LARGEST_BATCH]

    def _attempt(self, tasks: Sequence[Task]) -> None:
        error = self._first_error(tasks[0].inputs())
        self._progress.start(tasks)
        try:
            if error is None:
                self._compute(tasks)
        except DataError, OSError:
            raise  # bad data or a bad disk would fail every other cell too
        except Exception as cause:
            if len(tasks) > 1:  # find out which of them is at fault
                for task in tasks:
                    self._attempt([task])
                return
            log.debug("%s failed", tasks[0].title, exc_info=True)
            error = str(cause) if isinstance(cause, AweSpecError) else f"{type(cause).__name__}: {cause}"
        self._progress.reach(1.0)
        for task in tasks:
            if error is not None:
                self.errors[task.key] = error
            if self._waiting.pop(task.key, None):
                self._release_inputs(task)

    def _compute(self, tasks: Sequence[Task]) -> None:
        with ExitStack() as locks:
            for key in sorted(task.key for task in tasks):  # one order everywhere, so no deadlock
                locks.enter_context(self._workspace.mutex(key))
            self._store.refresh()  # another run may have done them
            todo = [task for task in tasks if not self._store.has(task)]
            if not todo:
                return
            device = self._plan.device
            switch_off_faulty_paths(device, self._workspace)
            with measured(todo[0].source, len(todo)) as usage:
                outputs, used = with_recovery(lambda: self._run(todo), device, todo[0].source.release)
            for task, output in zip(todo, outputs, strict=True):
                self._store.put(task.key, output, [each.key for each in task.inputs()], used, usage)
                self._made.add(task.key)

    def _run(self, tasks: Sequence[Task]) -> tuple[list[Output], dict[str, str]]:
        """Their outputs, and the environment that these came from."""
        return type(tasks[0]).run_batch(tasks, self), environment(self._plan.device)

    def _release_inputs(self, task: Task) -> None:
        for each in task.inputs():
            self._readers[each.key] -= 1
            # One that was there before this run may have readers in another process.
            if each.key in self._made and not self._readers[each.key]:
                self._retention.release(self._plan, [each], self._store)

    # What running tasks call. Whatever turns out to be missing or damaged is computed again.

    def values(self, task: Task) -> dict[str, Any]:
        if self._store.record(task.key) is None:
            self._compute([task])
        return self._store.values(task.key)

    def tensors(self, task: Task) -> Tensors:
        # The last checkpoint has its own slot, or small outputs would push it out between its readers.
        slot = task.is_checkpoint
        if slot not in self._loaded or self._loaded[slot][0] != task.key:
            self._loaded.pop(slot, None)
            if (tensors := self._store.tensors(task.key)) is None:
                self._compute([task])
                tensors = self._store.tensors(task.key) or {}
            self._loaded[slot] = task.key, tensors
        return self._loaded[slot][1]

    def monitor(self, task: Task) -> Monitor:
        return _TaskMonitor(self._progress, self._store.snapshot_file(task.key))


class _TaskMonitor:
    def __init__(self, progress: Progress, snapshot: Path) -> None:
        self._progress, self._snapshot = progress, snapshot
        self._saved_at = time.monotonic()

    def progress(self, fraction: float) -> None:
        self._progress.reach(fraction)

    def snapshot_due(self) -> bool:
        return time.monotonic() - self._saved_at >= SNAPSHOT_SECONDS

    def save_snapshot(self, tensors: Tensors) -> None:
        save_tensors(self._snapshot, tensors)
        self._saved_at = time.monotonic()

    def load_snapshot(self) -> Tensors | None:
        try:
            return load_tensors(self._snapshot)
        except DamagedFileError:
            return None
