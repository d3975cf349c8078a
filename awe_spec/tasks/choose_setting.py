"""The task that picks one combination from a grid of settings."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from awe_spec.models.features import FeatureSource
from awe_spec.tasks.evaluate import Evaluate
from awe_spec.tasks.task import Context, Output, Task


@dataclass(frozen=True, eq=False)
class ChooseSetting(Task):
    """Takes the best held-out accuracy. A tie goes to the lower loss, and then to the earlier combination."""

    kind = "choose setting"

    title: str
    source: FeatureSource
    trials: dict[str, list[Evaluate]]
    """For each combination, its scores on images that it was not fitted on."""

    def facts(self) -> dict[str, Any]:
        return {"settings": [[name, len(trials)] for name, trials in self.trials.items()]}

    def inputs(self) -> Sequence[Task]:
        return [trial for trials in self.trials.values() for trial in trials]

    def run(self, context: Context) -> Output:
        def mean(name: str, metric: str) -> float:
            scores = [context.values(trial).get(metric) or 0.0 for trial in self.trials[name]]
            return round(fmean(scores, [len(trial.target.images) for trial in self.trials[name]]), 6)

        chosen = max(self.trials, key=lambda name: (mean(name, "accuracy"), -mean(name, "nll")))
        return Output({"chosen": chosen, "steps": {"held_out_accuracy": mean(chosen, "accuracy")}})
