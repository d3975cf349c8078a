"""A progress bar measured in arithmetic, so that time remaining holds across unlike tasks."""

import sys
from collections.abc import Sequence
from functools import partial

from tqdm import tqdm

from awe_spec.runtime.pending import PendingTasks
from awe_spec.tasks.task import Task


class Progress:
    """Shows how much of the pending work is done."""

    def __init__(self, pending: PendingTasks, shown: bool, embedding: bool = True) -> None:
        """Without `embedding`, the frozen tower runs in other processes and is not counted."""
        self._bar = tqdm(
            total=(pending.gflop() if embedding else sum(task.gflop() for task in pending.tasks)) + 1e-6,
            disable=not (shown and pending.tasks),
            bar_format="{percentage:3.0f}% {bar:20} {elapsed} gone, {remaining} left  {desc}"
            + ("" if sys.stderr.isatty() else "\n"),
            mininterval=0.2 if sys.stderr.isatty() else 30,  # a log file gets two lines a minute
            maxinterval=30,
            miniters=0,
            smoothing=0,
            leave=not sys.stderr.isatty(),
            delay=1,
        )
        self._size = self._done = 0.0
        for source in (part for whole in pending.plan.sources for part in whole.parts):
            source.on_embedded = partial(self._embedded, source.backbone.cost.image_gflop)

    def start(self, tasks: Sequence[Task]) -> None:
        others = f" and {len(tasks) - 1} more" if len(tasks) > 1 else ""
        self._bar.set_description_str(f"{tasks[0].kind}: {tasks[0].title}{others}", refresh=False)
        self._size, self._done = sum(task.gflop() for task in tasks), 0.0

    def reach(self, fraction: float) -> None:
        """The started tasks are this far along."""
        self._advance(max(0.0, fraction - self._done) * self._size)
        self._done = max(fraction, self._done)

    def _embedded(self, gflop_each: float, count: int) -> None:
        self._advance(gflop_each * count)

    def _advance(self, gflop: float) -> None:
        self._bar.update(min(gflop, self._bar.total - self._bar.n))

    def close(self) -> None:
        self._bar.close()
