"""Dividing a graph into shares that have no training in common."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

from awe_spec.core.errors import SpecError
from awe_spec.core.hashing import digest
from awe_spec.execution.cell import Cell
from awe_spec.execution.fitting import EmbedText, Fit
from awe_spec.execution.planner import Graph
from awe_spec.execution.scoring import Sweep
from awe_spec.execution.task import Task

_MAX_SHARDS = 100_000


@dataclass
class Stage:
    tasks: list[Task] = field(default_factory=list)
    cells: list[Cell] = field(default_factory=list)
    """Those that are complete once these tasks are."""

    @property
    def needs(self) -> list[Task]:
        """Its tasks, and class vectors that may have been lost since those were done."""
        return [*self.tasks, *dict.fromkeys(cell.score.fit.text for cell in self.cells)]


@dataclass(eq=False)
class Share:
    """One backbone, dataset and seed: an endpoint that moves the tower, or all the frozen methods.

    The first stage needs no other share. The second is what borrows alpha from other datasets or seeds.
    """

    stages: tuple[Stage, Stage] = field(default_factory=lambda: (Stage(), Stage()))

    @property
    def tasks(self) -> list[Task]:
        return [task for stage in self.stages for task in stage.tasks]

    def gflop(self) -> float:
        crops = (
            len(images) * views * task.text.cost.image_gflop
            for task in self.tasks
            if isinstance(task, Fit)
            for images, views in task.embeds()
        )
        return sum(task.gflop() for task in self.tasks) + max(crops, default=0)


def divide(graph: Graph) -> list[Share]:
    """The largest first. What is cached plays no part, so every process gets the same list."""
    shares: dict[str, Share] = defaultdict(Share)
    places: dict[str, tuple[Share, int]] = {}
    for cell in graph.cells:
        fit = cell.score.fit
        own = places[fit.key][0] if fit.key in places else shares[_share_name(fit)]
        # Class vectors are in no share. Many need them, and the first to do so computes them.
        tasks = [task for task in cell.tasks if not isinstance(task, EmbedText)]
        for task in (each for each in tasks if each.key not in places):
            if isinstance(task, Fit):
                place = shares[_share_name(task)], 0
            elif isinstance(task, Sweep):
                place = places[task.fit.key]
            else:
                place = own, int(any(places[each.key] != (own, 0) for each in task.inputs()))
            places[task.key] = place
            place[0].stages[place[1]].tasks.append(task)
        own.stages[any(places[task.key] != (own, 0) for task in tasks)].cells.append(cell)
    return sorted(shares.values(), key=lambda share: -share.gflop())


def speed_up(graph: Graph, devices: int) -> float:
    """What more devices gain, given that no share is divided among them."""
    sizes = [share.gflop() + 1e-9 for share in divide(graph)] if devices > 1 else [1.0]
    return min(devices, sum(sizes) / sizes[0])


def _share_name(fit: Fit) -> str:
    # Frozen methods stay together because they read the same features of the same crops.
    method = [fit.facts()[name] for name in ("code", "settings")] if fit.method.changes_tower else None
    return digest([fit.source.key, fit.text.title, fit.seed, method])


@dataclass(frozen=True)
class Shard:
    number: int
    count: int

    @classmethod
    def parse(cls, text: str) -> Self:
        found = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text)
        if not (found and 1 <= int(found[1]) <= int(found[2]) <= _MAX_SHARDS):
            raise SpecError(
                f"'{text}' is not a shard. Write i/n, such as 2/8, with i from 1 to n and n up to "
                f"{_MAX_SHARDS:,}."
            )
        return cls(int(found[1]), int(found[2]))

    def pick(self, shares: Sequence[Share]) -> list[Share]:
        """Each share goes to the shard with the least work so far."""
        loads, mine = [0.0] * min(self.count, len(shares)), []
        for share in shares:
            lightest = loads.index(min(loads))
            loads[lightest] += share.gflop() + 1e-9
            if lightest == self.number - 1:
                mine.append(share)
        return mine
