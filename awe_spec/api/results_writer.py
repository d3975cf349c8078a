"""Passing a run's finished cells on to the results files and to MLflow."""

import logging
import os
import time
from contextlib import suppress
from pathlib import Path

from awe_spec.core.errors import AweSpecError
from awe_spec.inputs.spec_inputs import Inputs
from awe_spec.planning.cell import Cell
from awe_spec.planning.plan import Plan
from awe_spec.provenance.lock_entries import add_result, start_lock
from awe_spec.provenance.results_on_file import ResultsOnFile
from awe_spec.provenance.staleness import Judge
from awe_spec.results.lock import Lock, write_results
from awe_spec.results.merging import merged
from awe_spec.results.rows import added_by_hand, describe_stale
from awe_spec.results.timings import Timing, add_timings
from awe_spec.runtime.precision import precisions_of, refuse_mixed_precision
from awe_spec.runtime.runners import EndedCells
from awe_spec.runtime.store import Store
from awe_spec.tracking.mlflow_view import MlflowView, is_logged

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_SAVES = 300


class ResultsWriter:
    """Collects a run's results, and adds them to those on file."""

    def __init__(self, inputs: Inputs, plan: Plan, on_file: ResultsOnFile, store: Store, track: bool) -> None:
        """Fails now, before any long work, if earlier results cannot be opened or replaced."""
        workspace, self._on_file = on_file.workspace, on_file
        workspace.results.mkdir(parents=True, exist_ok=True)
        if not os.access(workspace.results, os.W_OK):
            raise AweSpecError(f"{workspace.results}: is read-only. Make it writable, or run elsewhere.")
        self.lock, self._workspace, self._store = start_lock(inputs, workspace), workspace, store
        self._spec, self._plan, self._is_slice = inputs.spec, plan, bool(inputs.only)
        earlier = on_file.lock()
        if earlier and self._is_slice and inputs.spec.protocol.precision == "auto":
            refuse_mixed_precision(plan, earlier.precisions(), "An earlier run")
        on_file.rows()
        self._view: MlflowView | None = None
        self._timings: dict[str, Timing] = {}
        self._track, self._logging, self._saved_at = track, True, time.monotonic()

    def open_mlflow(self) -> None:
        """Call it before long work, to fail early and to log each cell as it ends."""
        if self._track:
            self._view = MlflowView(self.lock.name, self._workspace, self._store)

    def record(self, ended: EndedCells) -> tuple[Path, dict[str, str]]:
        """Record each cell as it ends. Returns the results file, and why each failed cell failed."""
        failures = {}
        try:
            for cell, error in ended:
                if error is None:
                    self._add(cell)
                else:
                    failures[str(cell)] = error
        except BaseException:
            with suppress(OSError):
                self._save_so_far()
            raise
        return self._finish(bool(failures)), failures

    def _add(self, cell: Cell) -> None:
        result = add_result(self.lock, cell, self._store)
        records = [self._store.record(task.key) for task in cell.training_tasks]
        if timing := Timing.of([record.usage if record else {} for record in records]):
            self._timings[result.run_id] = timing
        try:
            if self._view and self._logging:
                self._view.log(result, self.lock, timing)
        except AweSpecError as cause:
            log.warning("%s The run goes on, and will try again at its end.", cause)
            self._logging = False
        if time.monotonic() - self._saved_at > _SECONDS_BETWEEN_SAVES:
            self._save_so_far()

    def _save_so_far(self) -> None:
        """So that a run of days can be reported on while it lasts, or after it is stopped."""
        if self.lock.results:
            lock, _ = self._write(whole=False)
            if self._view and self._logging:
                with suppress(AweSpecError):  # the end of the run tries again, and says why it cannot
                    self._view.complete(lock)
        self._saved_at = time.monotonic()

    def _finish(self, any_failed: bool) -> Path:
        lock, path = self._write(whole=not (self._is_slice or any_failed))
        for sentence in describe_stale(lock.results):
            log.warning("%s keeps %s Run the whole spec to replace them.", path.name, sentence)
        if self._track and not is_logged(lock, self._workspace, self._store):
            (self._view or MlflowView(lock.name, self._workspace, self._store)).complete(lock)
        return path

    def _write(self, whole: bool) -> tuple[Lock, Path]:
        """A stored result stays until its cell has a newer one, or the `whole` spec has run without it."""
        with self._workspace.mutex(f"results-{self.lock.name}"):
            lock, earlier = self.lock, self._on_file.lock()
            added = added_by_hand(
                self._on_file.rows(), [*lock.results, *(earlier.results if earlier else ())]
            )
            done = {each.label for each in lock.results}
            others = [each for each in earlier.results if each.label not in done] if earlier else []
            if others and whole:
                log.info(
                    "%d results that the spec no longer asks for have left %s.csv.", len(others), lock.name
                )
            elif others and earlier:
                judge = Judge(
                    earlier, self._spec, self._workspace, self._plan.cells, precisions_of(self._plan)
                )
                lock = merged(lock, earlier, judge.marked(others))
            path = write_results(lock, self._workspace, added)
            add_timings(lock.name, self._workspace, self._timings, {each.run_id for each in lock.results})
            return lock, path
