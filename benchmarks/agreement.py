"""Whether the two sides of a benchmark computed the same thing.

Each measure is a share of what the job is meant to find, so that a result which ignores its inputs
scores about 1 however large the numbers are. Where the baseline found nothing, no result passes.
"""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor


def of_size(theirs: Tensor, ours: Tensor) -> Tensor:
    """For a gradient or a change of weights. Doing nothing scores 1."""
    return (ours - theirs).norm() / theirs.norm()


def of_spread(theirs: Tensor, ours: Tensor) -> Tensor:
    """For rows that have much in common, such as features. The best constant row scores 1."""
    return (ours - theirs).norm() / (theirs - theirs.mean(0)).norm()


def of_gain(theirs: Tensor, ours: Tensor) -> Tensor:
    """For zero-shot's accuracy and then trained models', which may all be 100 and so have no spread.

    Training nothing scores 1, and the best constant at least a half.
    """
    differences = (ours - theirs).abs()
    return differences[0].maximum(differences[1:].mean()) / (theirs[1:] - theirs[0]).mean().abs()


@dataclass(frozen=True)
class Check:
    title: str
    disagreement: float
    tolerance: float

    @property
    def passed(self) -> bool:
        return self.disagreement <= self.tolerance  # false for NaN

    def __str__(self) -> str:
        verdict = "within" if self.passed else "FAILS"
        return f"{self.title}: {self.disagreement:.1e} {verdict} {self.tolerance}"


@dataclass(frozen=True)
class Gate:
    what: str
    measure: Callable[[Tensor, Tensor], Tensor]
    tolerance: float
    part: slice = slice(None)
    """Of the results, where they hold several things."""

    def check(self, theirs: Tensor, ours: Tensor) -> Check:
        disagreement = float(self.measure(theirs[self.part], ours[self.part]))
        return Check(self.what, disagreement, self.tolerance)
