"""Adaptive weight-space ensembling (Gagnon-Audet, Monti and Schwab): alpha from the shots alone."""

import math
from collections.abc import Mapping, Sequence

from awe_spec.core.settings import Fraction
from awe_spec.methods import Choice, Curve, HeldOut, OtherDatasets, register
from awe_spec.methods.rule import Need, SweepingRule, best_alpha, borrowed_alpha


@register("awe")
class Awe(SweepingRule):
    """Estimates the best alpha for k shots from models trained on fewer of them."""

    prior: Fraction = 0.5
    """Alpha at one shot when the spec has no other dataset to borrow from."""
    pool_seeds: bool = False
    """Choose one alpha from all seeds' curves, as the paper appears to. Reported as `shots+val`."""

    def needs(self, k: int) -> dict[str, Need]:
        if k == 1:
            return {"others": OtherDatasets()}
        if k == 2:
            return {"half": HeldOut(1, self.pool_seeds)}
        quarter, half = smaller_trainings(k)
        return {"quarter": HeldOut(quarter, self.pool_seeds), "half": HeldOut(half, self.pool_seeds)}

    def choose(self, k: int, curves: Mapping[str, Sequence[Curve]]) -> Choice:
        if k == 1:
            return borrowed_alpha(curves["others"]) if curves["others"] else Choice(self.prior, "prior")
        source = "pooled-seeds" if self.pool_seeds else "held-out-shots"
        at_half = best_alpha(curves["half"])  # step 2
        if k == 2:
            return Choice(at_half, source, {"alpha_half": at_half})
        at_quarter = best_alpha(curves["quarter"])  # step 1
        quarter, half = smaller_trainings(k)
        slope = (at_half - at_quarter) / math.log(half / quarter)  # step 3
        extended = at_half + slope * math.log(k / half)
        steps = {"alpha_quarter": at_quarter, "alpha_half": at_half, "alpha_unclipped": extended}
        return Choice(min(1.0, max(0.0, extended)), source, steps)  # step 4 uses it at k shots


def smaller_trainings(k: int) -> tuple[int, int]:
    return max(1, k // 4), max(2, k // 2)
