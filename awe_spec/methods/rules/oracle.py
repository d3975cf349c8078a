"""The best alpha on the validation split, which few-shot users do not have."""

from collections.abc import Mapping, Sequence

from awe_spec.methods import Choice, Curve, Validation, register
from awe_spec.methods.rule import Need, SweepingRule, best_alpha


@register("oracle")
class Oracle(SweepingRule):
    """Takes the alpha with the best validation accuracy."""

    def needs(self, k: int) -> dict[str, Need]:
        return {"val": Validation()}

    def choose(self, k: int, curves: Mapping[str, Sequence[Curve]]) -> Choice:
        return Choice(best_alpha(curves["val"]), "validation")
