"""The plan: what is estimated, run, recorded and verified."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import torch

from awe_spec.models.features import FeatureSource
from awe_spec.planning.cell import Cell
from awe_spec.planning.partitions import Partition, divide
from awe_spec.tasks.task import Task, in_order


@dataclass(frozen=True, eq=False)
class Plan:
    """Cells and their distinct tasks, with every setting resolved. Each task comes after its inputs."""

    name: str
    device: torch.device
    cells: tuple[Cell, ...]
    tasks: tuple[Task, ...]
    keep_checkpoints: bool = True
    left_out: int = 0
    """Cells of a slice that borrow alpha from datasets outside it, and so cannot run."""

    @cached_property
    def sources(self) -> list[FeatureSource]:
        """The backbones that its tasks use."""
        return list(dict.fromkeys(task.source for task in self.tasks))

    @cached_property
    def partitions(self) -> list[Partition]:
        return divide(self.cells)

    def with_cells(self, cells: Iterable[Cell]) -> Self:
        """The plan of just these cells."""
        kept = tuple(cells)
        return replace(self, cells=kept, tasks=tuple(in_order(task for cell in kept for task in cell.tasks)))

    def with_partitions(self, partitions: Iterable[Partition]) -> Self:
        """The plan of just these partitions. What they need of others is computed if it is found missing."""
        stages = [stage for same in zip(*(each.stages for each in partitions), strict=True) for stage in same]
        tasks = {task.key: task for stage in stages for task in stage.tasks}
        cells = tuple(cell for stage in stages for cell in stage.cells)
        return replace(self, cells=cells, tasks=tuple(tasks.values()))

    def speed_up_on(self, devices: int) -> float:
        """What more devices gain, given that no partition is divided among them."""
        sizes = [each.gflop() + 1e-9 for each in self.partitions] if devices > 1 else [1.0]
        return min(devices, sum(sizes) / sizes[0])
