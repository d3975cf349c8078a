"""The task that records accuracy and loss along alpha."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from awe_spec.methods.temperature import SCALES, losses_by_scale
from awe_spec.tasks.scored import Scored
from awe_spec.tasks.task import Context, Output


@dataclass(frozen=True, eq=False)
class Sweep(Scored):
    """Gives a curve: the accuracy and loss of a fit at each alpha."""

    kind = "sweep alpha"

    alphas: list[float]
    tempered: bool = False
    """Whether to give the loss at each alpha's best temperature too."""

    @property
    def _known_alphas(self) -> Sequence[float]:
        return self.alphas

    def facts(self) -> dict[str, Any]:
        return super().facts() | {"settings": [self.alphas, "tempered"] if self.tempered else self.alphas}

    def run(self, context: Context) -> Output:
        correct, loss = torch.zeros(2, len(self.alphas), dtype=torch.float64)
        by_scale = torch.zeros(len(self.alphas), len(SCALES), dtype=torch.float64)
        for logits, labels in self._logits(self._predictor(context), self.alphas, context):
            correct += (logits.argmax(-1) == labels).sum(-1).cpu()
            loss -= logits.log_softmax(-1)[:, torch.arange(len(labels)), labels].sum(-1).cpu()
            if self.tempered:
                by_scale += losses_by_scale(logits, labels).cpu()
        totals = {"accuracy": 100 * correct, "loss": loss}
        if self.tempered:
            totals["tempered_loss"] = by_scale.amin(-1)
        means = {name: (total / len(self.target.images)).tolist() for name, total in totals.items()}
        return Output({"alphas": self.alphas} | means)

    def gflop(self) -> float:
        return sum(map(bool, self.alphas)) * self.fit.gflop_to_classify(self.target.images)
