"""The three rules that the AWE paper compares itself with."""

import math
from collections.abc import Mapping, Sequence

from awe_spec.core.settings import Fraction
from awe_spec.methods import Choice, Curve, OtherDatasets, Rule, register
from awe_spec.methods.rule import Need, SweepingRule, borrowed_alpha


@register("constant")
class Constant(Rule):
    """The same alpha whatever the data."""

    alpha: Fraction = 0.5

    def choose(self, k: int, curves: Mapping[str, Sequence[Curve]]) -> Choice:
        return Choice(self.alpha, "fixed")


@register("log-linear")
class LogLinear(Rule):
    """From 0 at one shot to 1 at 128."""

    def choose(self, k: int, curves: Mapping[str, Sequence[Curve]]) -> Choice:
        return Choice(min(1.0, math.log2(k) / 7), "fixed")


@register("population")
class Population(SweepingRule):
    """Borrows alpha: what the oracle chose on the spec's remaining datasets, averaged."""

    must_borrow = True

    def needs(self, k: int) -> dict[str, Need]:
        return {"others": OtherDatasets()}

    def choose(self, k: int, curves: Mapping[str, Sequence[Curve]]) -> Choice:
        return borrowed_alpha(curves["others"])
