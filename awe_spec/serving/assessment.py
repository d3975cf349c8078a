"""What held-out predictions say about a classifier."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from torch import Tensor

from awe_spec.methods.temperature import SCALES, losses_by_scale

_CONFUSIONS_SHOWN = 5


@dataclass(frozen=True)
class ClassScore:
    """How well one class was recognised. With no photo held out, its accuracy is 0 and means nothing."""

    name: str
    photos: int
    """Those that the model was fitted on."""
    held_out: int
    accuracy: float
    interval: tuple[float, float]


@dataclass(frozen=True)
class Assessment:
    """Accuracies are in percent, from models that had not seen the photos they were scored on."""

    photos: int
    accuracy: float
    interval: tuple[float, float]
    """Wilson's 95% interval."""
    zero_shot_accuracy: float
    confusions: list[tuple[str, str, int]]
    """The commonest mistakes, as (true class, predicted class, count)."""
    balanced_accuracy: float
    """The mean over the classes that had photos held out."""
    classes: list[ClassScore]

    @classmethod
    def of(
        cls,
        logits: Tensor,
        zero_shot_logits: Tensor,
        labels: Tensor,
        classes: list[str],
        copies: int = 0,
        sizes: Sequence[int] = (),
    ) -> Assessment:
        """`copies` of the photos repeat others, so they do not narrow the intervals.

        `sizes` says how many photos each class was fitted on.
        """
        distinct = 1 - copies / len(labels)
        share, zero_shot = (
            int((each.argmax(-1) == labels).sum()) / len(labels) for each in (logits, zero_shot_logits)
        )
        counts, right = Counter(labels.tolist()), Counter(labels[logits.argmax(-1) == labels].tolist())
        scores = []
        for label, name in enumerate(classes):
            count, recall = counts[label], right[label] / max(1, counts[label])
            size = sizes[label] if sizes else count
            scores.append(ClassScore(name, size, count, 100 * recall, _wilson(recall, distinct * count)))
        mistakes = Counter(
            pair
            for pair in zip(labels.tolist(), logits.argmax(-1).tolist(), strict=True)
            if pair[0] != pair[1]
        )
        confusions = [
            (classes[true], classes[guess], times)
            for (true, guess), times in mistakes.most_common(_CONFUSIONS_SHOWN)
        ]
        return cls(
            len(labels),
            100 * share,
            _wilson(share, distinct * len(labels)),
            100 * zero_shot,
            confusions,
            fmean(each.accuracy for each in scores if each.held_out),
            scores,
        )


def _wilson(share: float, count: float) -> tuple[float, float]:
    z = 1.96
    centre = (count * share + z**2 / 2) / (count + z**2)
    half = z * (count * share * (1 - share) + z**2 / 4) ** 0.5 / (count + z**2)
    return max(0.0, 100 * (centre - half)), min(100.0, 100 * (centre + half))


def best_temperature(logits: Tensor, labels: Tensor) -> float:
    """By held-out cross-entropy. One imagined mistake keeps a perfect score from meaning certainty."""
    losses = losses_by_scale(logits, labels) + losses_by_scale(logits, logits.topk(2).indices[:, 1]) / len(
        labels
    )
    return 1 / SCALES[int(losses.argmin())]
