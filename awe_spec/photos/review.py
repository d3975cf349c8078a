"""What a fit's held-out predictions say of the user's photos, and what to do next."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor

from awe_spec.data.images import ImageFile
from awe_spec.serving.assessment import Assessment, ClassScore

ENOUGH_PHOTOS, GOOD_ACCURACY = 10, 80
_MOST_SUSPECTS = 20
# How many times as likely as its own label another must be, for a photo's label to be doubted.
_ODDS_TO_DOUBT = 2


class HeldOut(NamedTuple):
    """Photos, and the logits that models which had not seen them gave."""

    files: list[ImageFile]
    labels: Tensor
    logits: Tensor

    @classmethod
    def joined(cls, parts: Sequence[HeldOut]) -> HeldOut:
        files, labels, logits = zip(*parts, strict=True)
        return cls([file for each in files for file in each], torch.cat(labels), torch.cat(logits))


class Guess(NamedTuple):
    """What a model took a photo for."""

    file: ImageFile
    guess: str
    confidence: float
    label: str | None = None
    odds: float = 1.0
    """How many times as likely as the label the guess is."""


@dataclass(frozen=True)
class Comparison:
    """How the model that was replaced did."""

    accuracy: float
    photos: int
    classes: dict[str, float]
    """Each class's accuracy, if it recorded that."""
    shared: int
    """How many photos were held out both then and now. The next two count among these."""
    fixed: int
    broken: int

    @classmethod
    def of(cls, card: Mapping[str, Any] | None, provenance: Mapping[str, Any]) -> Comparison | None:
        """None unless both models were assessed. `card` is the earlier one's, and `provenance` the new."""
        try:
            before = (card or {})["provenance"]
            found, unknown = before["assessment"], {"right": "", "wrong": ""}
            right, wrong, now_right, now_wrong = (
                set(marks[key].split())
                for marks in (before.get("held_out", unknown), provenance["held_out"])
                for key in unknown
            )
            scores = (each for each in found.get("classes", ()) if each["held_out"])
            return cls(
                float(found["accuracy"]),
                int(found["photos"]),
                {each["name"]: float(each["accuracy"]) for each in scores},
                len((right | wrong) & (now_right | now_wrong)),
                len(wrong & now_right),
                len(right & now_wrong),
            )
        except KeyError, TypeError, ValueError, AttributeError:  # it may be of any age, or edited
            return None

    @property
    def verdict(self) -> str:
        """By an exact sign test at 5%."""
        from scipy.stats import binomtest

        changed = self.fixed + self.broken
        if not changed or binomtest(self.fixed, changed).pvalue >= 0.05:
            return "no clear difference"
        return "clearly better" if self.fixed > self.broken else "clearly worse"


@dataclass(frozen=True)
class Review:
    """The contents of `review.html`, beside the assessment."""

    mistakes: list[Guess] = field(default_factory=list)
    """The held-out photos that were taken for another class, the surest mistake first."""
    suspects: list[Guess] = field(default_factory=list)
    """The photos whose labels are likeliest to be wrong."""
    weak_classes: list[ClassScore] = field(default_factory=list)
    """Those that need more photos, the weakest first."""
    to_label: list[Guess] = field(default_factory=list)
    """Unlabelled photos, the most useful first."""
    earlier: Comparison | None = None


def mistakes_in(held_out: HeldOut, classes: Sequence[str], temperature: float) -> list[Guess]:
    """The surest first."""
    rows = (held_out.logits.argmax(-1) != held_out.labels).nonzero()[:, 0]
    logs, labels = (held_out.logits[rows] / temperature).log_softmax(-1), held_out.labels[rows]
    best, guesses = logs.max(-1)
    odds = (best - logs.gather(1, labels[:, None])[:, 0]).double().exp()
    columns = (each.tolist() for each in (rows, guesses, best.exp(), labels, odds))
    mistakes = (
        Guess(held_out.files[row], classes[guess], confidence, classes[label], times)
        for row, guess, confidence, label, times in zip(*columns, strict=True)
    )
    return sorted(mistakes, key=lambda each: -each.odds)


def suspects_among(mistakes: Sequence[Guess]) -> list[Guess]:
    """The mistakes that are too sure to be chance, the surest first."""
    doubted = (each for each in mistakes if each.odds >= _ODDS_TO_DOUBT)
    return sorted(doubted, key=lambda each: -each.odds)[:_MOST_SUSPECTS]


def weak_classes(assessment: Assessment) -> list[ClassScore]:
    """Those that are often missed, or that have too few photos to tell."""
    weak = (
        each
        for each in assessment.classes
        if each.photos < ENOUGH_PHOTOS or (each.held_out and each.accuracy < GOOD_ACCURACY)
    )
    return sorted(weak, key=lambda each: (each.accuracy, each.photos))
