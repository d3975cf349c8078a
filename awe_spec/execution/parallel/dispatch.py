"""Handing shares to a pool. Workers only fill the store; results and MLflow are left to the caller."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Future, as_completed
from contextlib import closing
from dataclasses import replace
from typing import Any

from awe_spec.core.errors import AweSpecError
from awe_spec.execution.backlog import Backlog
from awe_spec.execution.cell import Cell
from awe_spec.execution.fitting import Fit
from awe_spec.execution.parallel.pools import Submit
from awe_spec.execution.parallel.shares import Share, Stage
from awe_spec.execution.parallel.worker import Order, finish_stage, precisions_on, tasks_digest
from awe_spec.execution.planner import Graph
from awe_spec.execution.progress import Progress
from awe_spec.execution.store import Store
from awe_spec.models.device import Precision


class Dispatcher:
    def __init__(self, submit: Submit, order: Order) -> None:
        self._submit, self._order = submit, order

    def precisions(self) -> dict[str, Precision]:
        """What `auto` means on a worker, whose hardware this process may not have."""
        answer = _outcome(self._submit(precisions_on, self._order))
        if isinstance(answer, str):
            raise AweSpecError(answer)
        return answer

    def finish_cells(
        self, graph: Graph, shares: Sequence[tuple[int, Share]], backlog: Backlog, store: Store, shown: bool
    ) -> Iterator[tuple[Cell, str | None]]:
        """Each cell as its stage ends, with why it failed if it did. Shares come with their numbers."""
        precisions = {name: source.backbone.precision for name, source in graph.sources.items()}
        order = replace(self._order, precisions=precisions, tasks=tasks_digest(graph))
        missing, errors = {task.key for task in backlog.tasks}, dict[str, str]()
        with closing(Progress(backlog, shown, embedding=False)) as progress:
            for stage in (0, 1):
                jobs = {
                    self._submit(finish_stage, order, number, stage, dict(errors)): share.stages[stage]
                    for number, share in shares
                    if any(task.key in missing for task in share.stages[stage].needs)
                }
                busy = set(map(id, jobs.values()))
                for _, share in shares:
                    if id(share.stages[stage]) not in busy:
                        yield from _ended(share.stages[stage], store, errors)
                for job in as_completed(jobs):
                    tasks, outcome = [task for task in jobs[job].needs if task.key in missing], _outcome(job)
                    store.refresh()
                    if isinstance(outcome, str):
                        outcome = {task.key: outcome for task in tasks if not store.record(task.key)}
                    errors |= outcome
                    progress.start(tasks)
                    progress.reach(1.0)
                    yield from _ended(jobs[job], store, errors)
        for task in () if graph.spec.protocol.keep_checkpoints else backlog.tasks:
            if isinstance(task, Fit):  # a worker keeps those that a second stage needs
                store.drop_tensors(task.key)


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
