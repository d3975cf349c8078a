"""From photos to a fitted method and held-out logits, through the same tasks as any spec."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from awe_spec.core.errors import TrainingError
from awe_spec.core.workspace import Workspace
from awe_spec.execution.backlog import Backlog
from awe_spec.execution.cell import Cell
from awe_spec.execution.estimate import seconds_for
from awe_spec.execution.executor import Executor
from awe_spec.execution.folds import SEED, Photos
from awe_spec.execution.planner import Graph
from awe_spec.execution.preflight import preflight
from awe_spec.execution.scoring import ChooseAlpha
from awe_spec.execution.selection import Selection
from awe_spec.execution.store import Store
from awe_spec.execution.task import in_order
from awe_spec.methods import Images, State
from awe_spec.methods.base import classify
from awe_spec.spec.fields import Spec


@dataclass(frozen=True)
class Trained:
    cell: Cell
    state: State
    alpha: float
    losses: list[list[float]]
    metrics: dict[str, float]

    def held_out_logits(self) -> Tensor:
        fit = self.cell.score.fit
        images = Images(self.cell.dataset.test.files, fit.source)
        return torch.cat([each[0].cpu() for each in classify(fit.method, self.state, images, [self.alpha])])


class PhotoTraining:
    """Fits a method, and zero-shot beside it, on each of several sets of photos."""

    def __init__(
        self,
        sets: Sequence[Photos],
        method: Any,
        backbone: str,
        prompts: Sequence[str],
        workspace: Workspace,
        device: torch.device,
    ) -> None:
        spec = Spec.model_validate(
            {
                "name": "fit",
                "backbones": backbone,
                "datasets": [{"name": each.name, "images": ".", "prompts": prompts or None} for each in sets],
                "protocol": {"shots": max(1, *(each.depth for each in sets)), "seeds": SEED},
                "methods": [{"method": "zero-shot", "name": "(baseline)"}, method],
            }
        )
        self.entry = spec.entries[1]
        self._workspace, self._store = workspace, Store(workspace)
        self._graph = Graph(
            spec, workspace, device, Selection(), commit=True, opened={each.name: each for each in sets}
        )
        # Logits are wanted, not only a score, so scoring is left out.
        tasks = in_order(task for cell in self._graph.cells for task in cell.score.inputs())
        self._backlog = Backlog(self._graph.narrowed(tasks), self._store)

    def seconds(self) -> float:
        return seconds_for(self._backlog)

    def run(self, progress: bool) -> tuple[list[Trained], list[Trained]]:
        """The method's fits and zero-shot's, in the order of the sets."""
        preflight(self._backlog, self._workspace)
        executor = Executor(self._graph, self._backlog, self._store, self._workspace, progress)
        trained: dict[bool, list[Trained]] = {True: [], False: []}
        for cell, error in executor.finish_backlog(self._graph.cells):
            if error is not None:
                raise TrainingError(error)
            fit, alpha = cell.score.fit, cell.score.alpha
            chosen = executor.values(alpha)["alpha"] if isinstance(alpha, ChooseAlpha) else alpha
            trained[cell.entry is self.entry].append(
                Trained(cell, executor.tensors(fit), chosen, **executor.values(fit))
            )
        return trained[True], trained[False]
