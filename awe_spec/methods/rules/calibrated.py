"""Alpha from two estimates: held-out cross-entropy, and how often zero-shot gets the shots wrong.

The loss, at each alpha's best temperature, moves smoothly where accuracy on a few images jumps.
Zero-shot has seen no shot, so its error on them is a second opinion that needs no training.
"""

from collections.abc import Mapping, Sequence
from statistics import fmean

from pydantic import Field

from awe_spec.methods import Choice, Curve, HeldOut, register
from awe_spec.methods.rule import Need, SweepingRule, ZeroShotOnShots

# Alpha at one shot when zero-shot gets every shot right, and when it gets all wrong; and the power
# of k that multiplies its odds. Set for `lp` on the validation splits of EuroSAT, Caltech101 and digits.
_WHEN_RIGHT, _WHEN_WRONG, _GROWTH = 0.2, 0.75, 0.75


@register("calibrated")
class Calibrated(SweepingRule):
    """Combines two estimates of alpha, both made within the shots."""

    version = 2
    tuned_on = frozenset({"eurosat", "caltech101", "digits"})

    alpha_step: float = Field(0.05, ge=0.01, le=1)

    def needs(self, k: int) -> dict[str, Need]:
        return {"zero_shot": ZeroShotOnShots()} | ({"half": HeldOut(k // 2, tempered=True)} if k > 1 else {})

    def choose(self, k: int, curves: Mapping[str, Sequence[Curve]]) -> Choice:
        error = 1 - curves["zero_shot"][0].accuracy[0] / 100
        expected = _with_odds_times(_WHEN_RIGHT + error * (_WHEN_WRONG - _WHEN_RIGHT), k**_GROWTH)
        if k == 1:
            return Choice(expected, "zero-shot-error", {"zero_shot_error": error})
        (curve,) = curves["half"]
        lowest = min(curve.tempered_loss)
        at_half = fmean(
            alpha
            for alpha, loss in zip(curve.alphas, curve.tempered_loss, strict=True)
            if loss <= lowest + 1e-9
        )
        alpha = fmean([expected, _with_odds_times(at_half, k / (k // 2))])
        return Choice(alpha, "held-out-shots", {"alpha_half": at_half, "zero_shot_error": error})


def _with_odds_times(alpha: float, factor: float) -> float:
    return factor * alpha / (1 - alpha + factor * alpha)
