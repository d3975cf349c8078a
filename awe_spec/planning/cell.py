"""One row of the results, and the tasks behind it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from awe_spec.core.hashing import digest
from awe_spec.core.units import shots_text
from awe_spec.data.splits import Splits
from awe_spec.results.rows import Label, LabelsUsed
from awe_spec.spec.method_entry import MethodEntry
from awe_spec.tasks.choose_setting import ChooseSetting
from awe_spec.tasks.evaluate import Evaluate
from awe_spec.tasks.sweep import Sweep
from awe_spec.tasks.task import Task, in_order


@dataclass(frozen=True, eq=False)
class Cell:
    """One method, fitted with some shots and a seed, and scored on one test set."""

    backbone: str
    dataset: Splits
    fitted_on: Splits
    """The dataset, or the part of it that the protocol lets the method see."""
    eval_set: Splits
    entry: MethodEntry
    shots: int
    seed: int
    evaluation: Evaluate
    curves: dict[str, Sweep]
    labels_used: LabelsUsed
    """Of the cell's own dataset."""
    borrowed_from: list[str]
    """Other datasets whose validation labels chose alpha."""
    choice: ChooseSetting | None = None
    """With `select`, the task that picks one of the `candidates`. Until then the first stands for them."""
    candidates: Sequence[Cell] = ()

    @property
    def label(self) -> Label:
        return self.backbone, self.dataset.name, self.eval_set.name, self.entry.name, self.shots, self.seed

    @cached_property
    def run_id(self) -> str:
        return digest([self.label, *(task.key for task in self.deciding_tasks)])[:16]

    @property
    def deciding_tasks(self) -> list[Task]:
        """Its result follows from the outputs of these."""
        return (
            [self.choice, *(each.evaluation for each in self.candidates)]
            if self.choice
            else [self.evaluation]
        )

    @cached_property
    def training_tasks(self) -> list[Task]:
        """Those that make its model: all but embedding its text and scoring it on the test set."""
        needed = (task for each in self.candidates or [self] for task in each.evaluation.inputs())
        return [task for task in in_order([*needed, *filter(None, [self.choice])]) if not task.runs_anywhere]

    def settled(self, chosen: str) -> Cell:
        """The candidate that was chosen, or the cell itself if there was no choice."""
        return next((each for each in self.candidates if each.entry.point_text == chosen), self)

    @cached_property
    def tasks(self) -> list[Task]:
        curves = (sweep for each in self.candidates or [self] for sweep in each.curves.values())
        return in_order([*self.deciding_tasks, *curves])

    def __str__(self) -> str:
        shots = f", {shots_text(self.shots)}" if self.shots else ""
        seed = f", seed {self.seed}" if self.shots or self.seed else ""
        return f"{self.entry.name} on {self.eval_set.name} ({self.backbone}{shots}{seed})"
