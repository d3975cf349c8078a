"""The task that applies a rule for alpha."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from awe_spec.core.errors import TrainingError
from awe_spec.methods import Curve, Rule
from awe_spec.methods.registry import code_of
from awe_spec.models.features import FeatureSource
from awe_spec.tasks.sweep import Sweep
from awe_spec.tasks.task import Context, Output, Task


@dataclass(frozen=True, eq=False)
class ChooseAlpha(Task):
    """Hands a rule the curves that it asked for, and records its choice."""

    kind = "choose alpha"

    title: str
    source: FeatureSource
    rule: Rule
    k: int
    sweeps: dict[str, list[Sweep]]

    def facts(self) -> dict[str, Any]:
        shape = [self.k, [[name, len(sweeps)] for name, sweeps in self.sweeps.items()]]
        return {"settings": [self.rule.model_dump(mode="json"), shape], "code": code_of(self.rule)}

    def inputs(self) -> Sequence[Task]:
        return [sweep for sweeps in self.sweeps.values() for sweep in sweeps]

    def run(self, context: Context) -> Output:
        curves = {
            name: [Curve(**context.values(sweep)) for sweep in sweeps] for name, sweeps in self.sweeps.items()
        }
        choice = self.rule.choose(self.k, curves)
        if not 0 <= choice.alpha <= 1:
            raise TrainingError(f"The rule chose alpha {choice.alpha}, which is not between 0 and 1.")
        steps = {name: round(value, 6) for name, value in choice.steps.items()}
        return Output({"alpha": round(float(choice.alpha), 6), "source": choice.source, "steps": steps})
