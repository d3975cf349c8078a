"""Handing partitions to a pool. Workers only fill the store; results and MLflow are left to the caller."""

from collections.abc import Iterator
from concurrent.futures import Future, as_completed
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import torch

from awe_spec.core.errors import AweSpecError
from awe_spec.models.device import Precision
from awe_spec.planning.cell import Cell
from awe_spec.planning.partitions import Stage
from awe_spec.planning.plan import Plan
from awe_spec.runtime.parallel.pools import Submit
from awe_spec.runtime.parallel.worker import RunRequest, finish_stage, precisions_on, tasks_digest
from awe_spec.runtime.pending import PendingTasks
from awe_spec.runtime.precision import precisions_of
from awe_spec.runtime.progress import Progress
from awe_spec.runtime.store import Store


@dataclass(frozen=True)
class Dispatcher:
    """The runner that sends each stage of each partition to a worker."""

    devices: list[torch.device]
    submit: Submit
    request: RunRequest

    def precisions(self) -> dict[str, Precision]:
        answer = {} if self.devices else _outcome(self.submit(precisions_on, self.request))
        if isinstance(answer, str):
            raise AweSpecError(answer)
        return answer

    def finish_cells(
        self, whole: Plan, pending: PendingTasks, store: Store, shown: bool
    ) -> Iterator[tuple[Cell, str | None]]:
        request = replace(self.request, precisions=precisions_of(whole), tasks=tasks_digest(whole))
        own = {task.key for task in pending.plan.tasks}
        missing, errors = {task.key for task in pending.tasks}, dict[str, str]()
        partitions = {
            number: partition
            for number, partition in enumerate(whole.partitions)
            if own.issuperset(task.key for stage in partition.stages for task in stage.tasks)
        }
        with closing(Progress(pending, shown, embedding=False)) as progress:
            for index in (0, 1):
                jobs = {}
                for number, partition in partitions.items():
                    stage = partition.stages[index]
                    if missing.isdisjoint(task.key for task in stage.tasks):
                        yield from _ended(stage, store, errors)
                    else:
                        jobs[self.submit(finish_stage, request, number, index, dict(errors))] = stage
                for job in as_completed(jobs):
                    tasks, outcome = [task for task in jobs[job].tasks if task.key in missing], _outcome(job)
                    store.refresh()
                    if isinstance(outcome, str):
                        outcome = {task.key: outcome for task in tasks if not store.record(task.key)}
                    errors |= outcome
                    progress.start(tasks)
                    progress.reach(1.0)
                    yield from _ended(jobs[job], store, errors)


def _outcome(job: Future[Any]) -> Any:
    """What the job returned, or as text why its worker failed."""
    if cause := job.exception():
        return f"Its worker failed ({type(cause).__name__}: {' '.join(str(cause).split())[-300:]})"
    if isinstance(result := job.result(), Exception):
        raise result
    return result


def _ended(stage: Stage, store: Store, errors: dict[str, str]) -> Iterator[tuple[Cell, str | None]]:
    for cell in stage.cells:
        error = next((errors[task.key] for task in cell.tasks if task.key in errors), None)
        if error is None and not all(store.record(task.key) for task in cell.tasks):
            error = "Part of its work is not in the store. Run again."
        yield cell, error
