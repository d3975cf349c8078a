"""Dividing cells into partitions that have no training in common, so that devices can work apart."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from awe_spec.planning.cell import Cell
from awe_spec.tasks.task import Task, arithmetic


@dataclass
class Stage:
    """Tasks in the order in which they run, and the cells that are complete once they have."""

    tasks: list[Task] = field(default_factory=list)
    cells: list[Cell] = field(default_factory=list)


@dataclass(eq=False)
class Partition:
    """One backbone, dataset and seed, with either one method that trains the tower or all the frozen ones.

    The first stage needs no other partition. The second is what borrows alpha from other datasets or seeds.
    """

    stages: tuple[Stage, Stage] = field(default_factory=lambda: (Stage(), Stage()))

    def gflop(self) -> float:
        return arithmetic([task for stage in self.stages for task in stage.tasks if not task.runs_anywhere])


def divide(cells: Sequence[Cell]) -> list[Partition]:
    """The largest first. What is cached plays no part, so every process gets the same list."""
    partitions: dict[str, Partition] = defaultdict(Partition)
    places: dict[str, tuple[Partition, int]] = {}
    for cell in cells:
        fit = cell.evaluation.fit
        own = places[fit.key][0] if fit.key in places else partitions[fit.partition]
        placed = [task for task in cell.tasks if not task.runs_anywhere]
        for task in (each for each in placed if each.key not in places):
            around = {places[each.key] for each in task.inputs() if not each.runs_anywhere} or {(own, 0)}
            if task.partition:
                place = partitions[task.partition], 0
            else:
                place = around.pop() if len(around) == 1 else (own, 1)
            places[task.key] = place
            stage = place[0].stages[place[1]]
            stage.tasks += [*(each for each in task.inputs() if each.runs_anywhere), task]
        last = own.stages[any(places[task.key] != (own, 0) for task in placed)]
        last.cells.append(cell)
        last.tasks += [task for task in cell.tasks if task.runs_anywhere]
    for partition in partitions.values():
        for stage in partition.stages:
            stage.tasks = list({task.key: task for task in stage.tasks}.values())
    return sorted(partitions.values(), key=lambda partition: -partition.gflop())
