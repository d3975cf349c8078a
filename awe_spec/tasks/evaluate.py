"""The task that stores a model's predictions on a test set."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from awe_spec.results.metrics import summarise
from awe_spec.results.predictions import BYTES_AN_IMAGE, Predictions
from awe_spec.tasks.choose_alpha import ChooseAlpha
from awe_spec.tasks.scored import Scored
from awe_spec.tasks.task import Context, Output, Task


@dataclass(frozen=True, eq=False)
class Evaluate(Scored):
    """Its tensors are the predictions. Its values are scores, which follow from those alone."""

    kind = "evaluate"
    has_tensors = True

    alpha: float | ChooseAlpha

    @property
    def _known_alphas(self) -> Sequence[float]:
        return [] if isinstance(self.alpha, ChooseAlpha) else [self.alpha]

    def facts(self) -> dict[str, Any]:
        return super().facts() | ({} if isinstance(self.alpha, ChooseAlpha) else {"settings": self.alpha})

    def inputs(self) -> Sequence[Task]:
        return (self.alpha, *super().inputs()) if isinstance(self.alpha, ChooseAlpha) else super().inputs()

    def run(self, context: Context) -> Output:
        if isinstance(self.alpha, ChooseAlpha):
            # Rules often agree with each other or with the endpoint. Each alpha is scored and stored once.
            fixed = replace(self, alpha=context.values(self.alpha)["alpha"])
            context.tensors(fixed)
            return Output(context.values(fixed), tensors_of=fixed.key)
        predictor = self._predictor(context)
        predictions = Predictions.joined(
            Predictions.of(logits[0].cpu().numpy(), labels.cpu().numpy(), predictor.gives_probabilities)
            for logits, labels in self._logits(predictor, [self.alpha], context)
        )
        trained = self.fit.method.trained_parameters(predictor.state)
        tensors = {name: torch.from_numpy(array) for name, array in predictions.arrays().items()}
        return Output(summarise(predictions) | {"trained_parameters": trained}, tensors)

    def gflop(self) -> float:
        return self.fit.gflop_to_classify(self.target.images) + self._gflop_to_refit()

    def output_bytes(self) -> int:
        return BYTES_AN_IMAGE * len(self.target.images)
