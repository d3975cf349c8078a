"""What held-out predictions say about a classifier."""

from collections import Counter
from dataclasses import dataclass

from torch import Tensor

from awe_spec.methods.temperature import SCALES, losses_by_scale

_CONFUSIONS_SHOWN = 5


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

    @classmethod
    def of(
        cls, logits: Tensor, zero_shot_logits: Tensor, labels: Tensor, classes: list[str], copies: int = 0
    ) -> Assessment:
        """`copies` of the photos repeat others, so they do not narrow the interval."""
        count, z = len(labels) - copies, 1.96
        share, zero_shot = (
            int((each.argmax(-1) == labels).sum()) / len(labels) for each in (logits, zero_shot_logits)
        )
        centre = (count * share + z**2 / 2) / (count + z**2)
        half = z * (count * share * (1 - share) + z**2 / 4) ** 0.5 / (count + z**2)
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
            (100 * (centre - half), 100 * (centre + half)),
            100 * zero_shot,
            confusions,
        )


def best_temperature(logits: Tensor, labels: Tensor) -> float:
    """By held-out cross-entropy. One imagined mistake keeps a perfect score from meaning certainty."""
    losses = losses_by_scale(logits, labels) + losses_by_scale(logits, logits.topk(2).indices[:, 1]) / len(
        labels
    )
    return 1 / SCALES[int(losses.argmin())]
