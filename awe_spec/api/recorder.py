"""Passing a run's finished cells on to the results files and to MLflow."""

import logging
import os
import time
from collections.abc import Callable
from pathlib import Path

from awe_spec.core.errors import AweSpecError
from awe_spec.core.workspace import Workspace
from awe_spec.execution.cell import Cell
from awe_spec.execution.planner import Graph
from awe_spec.execution.recording import add_result, start_lock
from awe_spec.execution.store import Store
from awe_spec.results.lock import Lock, Result, stored_lock, write_results
from awe_spec.results.merging import merged
from awe_spec.tracking.mlflow_view import MlflowView, is_logged

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_SAVES = 300


class Recorder:
    def __init__(self, graph: Graph, workspace: Workspace, store: Store, track: bool, is_slice: bool) -> None:
        """Fails now, before any long work, if earlier results cannot be opened or replaced."""
        workspace.results.mkdir(parents=True, exist_ok=True)
        if not os.access(workspace.results, os.W_OK):
            raise AweSpecError(f"{workspace.results}: is read-only. Make it writable, or run elsewhere.")
        self.lock, self._workspace, self._store = start_lock(graph, workspace), workspace, store
        earlier = stored_lock(self.lock.name, workspace)
        if is_slice and earlier:
            _refuse_other_precision(self.lock, earlier)
        self._is_slice = is_slice
        self._labels_before = {each.label for each in earlier.results} if earlier else set()
        self._view: MlflowView | None = None
        self._track, self._logging, self._saved_at = track, True, time.monotonic()

    def open_mlflow(self) -> None:
        """Call it before long work, to fail early and to log each cell as it ends."""
        if self._track:
            self._view = MlflowView(self.lock, self._workspace, self._store)

    def add(self, cell: Cell) -> None:
        result = add_result(self.lock, cell, self._store)
        try:
            if self._view and self._logging:
                self._view.log(result)
        except AweSpecError as cause:
            log.warning("%s The run goes on, and will try again at its end.", cause)
            self._logging = False
        if time.monotonic() - self._saved_at > _SECONDS_BETWEEN_SAVES:
            self.save_so_far()

    def save_so_far(self) -> None:
        """So that a run of days can be reported on while it lasts, or after it is stopped."""
        if self.lock.results:
            self._write(lambda earlier: True)
        self._saved_at = time.monotonic()

    def finish(self, failed: set[str]) -> Path:
        """`failed` has the run ids of cells that failed now. Any earlier result of theirs still holds."""
        lock, path = self._write(lambda earlier: self._is_slice or earlier.run_id in failed)
        if gone := self._labels_before - {each.label for each in lock.results}:
            log.info(
                "%d earlier rows were not of this spec as it is now, and have left %s.",
                len(gone),
                path.name,
            )
        if self._track and not is_logged(lock, self._workspace, self._store):
            (self._view or MlflowView(lock, self._workspace, self._store)).complete(lock)
        return path

    def _write(self, wanted: Callable[[Result], bool]) -> tuple[Lock, Path]:
        with self._workspace.lock(f"results-{self.lock.name}"):
            lock = self.lock
            if earlier := stored_lock(lock.name, self._workspace):
                earlier.results = list(filter(wanted, earlier.results))
                lock = merged(lock, earlier)
            return lock, write_results(lock, self._workspace)


def _refuse_other_precision(lock: Lock, earlier: Lock) -> None:
    """On other hardware, a slice of an unchanged spec would push every earlier row out."""
    for name, pinned in lock.backbones.items():
        before = earlier.backbones.get(name, pinned)["precision"]
        if before != pinned["precision"] and lock.spec["protocol"]["precision"] == "auto":
            raise AweSpecError(
                f"{lock.name} has results in {before}, and this device would add {pinned['precision']} "
                f"ones. Add --set protocol.precision={before}, or run the whole spec."
            )
