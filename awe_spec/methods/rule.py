"""What a rule for alpha is: the curves it asks for, and its choice from them."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import ClassVar

from pydantic import Field, field_validator

from awe_spec.core.settings import Settings


@dataclass(frozen=True)
class HeldOut:
    """Train on each class's first shots, and score on the rest of the k."""

    trained_on: int
    every_seed: bool = False
    """Also use the other seeds' shots. That is more than k labels, so it counts as `shots+val`."""
    tempered: bool = False
    """Also give the curve's `tempered_loss`."""


@dataclass(frozen=True)
class ZeroShotOnShots:
    """The k shots at alpha 0 alone, where the model has not seen them."""


@dataclass(frozen=True)
class Validation:
    """Train on the k shots, and score on the dataset's validation split."""


@dataclass(frozen=True)
class OtherDatasets:
    """The validation curve at the same k, for each other dataset in the spec."""


# There is no way to ask for a test curve.
Need = HeldOut | ZeroShotOnShots | Validation | OtherDatasets


@dataclass(frozen=True)
class Curve:
    """A model's scores at each alpha."""

    alphas: list[float]
    accuracy: list[float]
    """In percent."""
    loss: list[float]
    tempered_loss: list[float] = field(default_factory=list)
    """The cross-entropy at each alpha's best temperature."""


@dataclass(frozen=True)
class Choice:
    """The alpha that a rule chose, and how."""

    alpha: float
    source: str
    """In a word, what the choice rested on."""
    steps: dict[str, float] = field(default_factory=dict)
    """Intermediate values worth recording."""


class Rule(Settings):
    """A way to choose alpha. It says which curves it needs, and is handed only those."""

    version: ClassVar[int] = 1
    must_borrow: ClassVar[bool] = False
    """Whether the rule is useless without another dataset, so that such a spec is refused."""
    tuned_on: ClassVar[frozenset[str]] = frozenset()
    """The catalogue datasets on which its constants were chosen. Reports mark its results there."""

    def needs(self, k: int) -> dict[str, Need]:
        """Curves by name. `choose` gets a list for each, which may be empty for other datasets."""
        return {}

    @abstractmethod
    def choose(self, k: int, curves: Mapping[str, Sequence[Curve]]) -> Choice: ...

    def grid(self) -> list[float]:
        return alpha_grid(0.1)


class SweepingRule(Rule):
    """A rule that looks at curves."""

    alpha_step: float = Field(0.1, ge=0.01, le=1)
    """The spacing of the alphas that are tried."""

    @field_validator("alpha_step")
    @classmethod
    def _reaches_one(cls, step: float) -> float:
        if abs(round(1 / step) * step - 1) > 1e-9:
            raise ValueError(f"steps of {step} do not end at 1. Use a value such as 0.1 or 0.05")
        return step

    def grid(self) -> list[float]:
        return alpha_grid(self.alpha_step)


def alpha_grid(step: float) -> list[float]:
    """Alphas from 0 to 1, about `step` apart."""
    intervals = round(1 / step)
    return [index / intervals for index in range(intervals + 1)]


def best_alpha(curves: Sequence[Curve]) -> float:
    """Where the curves' mean accuracy peaks. Ties are common on few images, and are averaged."""
    accuracy = [fmean(values) for values in zip(*(curve.accuracy for curve in curves), strict=True)]
    return fmean(
        alpha for alpha, value in zip(curves[0].alphas, accuracy, strict=True) if value > max(accuracy) - 1e-9
    )


def borrowed_alpha(curves: Sequence[Curve]) -> Choice:
    return Choice(fmean(best_alpha([curve]) for curve in curves), "other-datasets")
