"""Every metric, as a function of stored predictions. To add one, add it to `METRICS`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from awe_spec.core.hashing import digest
from awe_spec.results.predictions import Predictions

_CALIBRATION_BINS = 15


class Metric(NamedTuple):
    """A way to score predictions. `score` gives None where the metric has no meaning for them."""

    title: str
    score: Callable[[Predictions], float | None]
    higher_is_better: bool = True


def _accuracy(predictions: Predictions) -> float:
    return 100 * int(predictions.correct.sum()) / len(predictions.labels)


def _balanced_accuracy(predictions: Predictions) -> float:
    sizes, right = np.bincount(predictions.labels), np.bincount(predictions.labels, predictions.correct)
    return float(100 * np.mean(right[sizes > 0] / sizes[sizes > 0]))


def _top5(predictions: Predictions) -> float | None:
    # A method that gives only a label has no second guess.
    return None if predictions.confidence is None else float(100 * np.mean(predictions.true_rank < 5))


def _negative_log_likelihood(predictions: Predictions) -> float | None:
    logs = predictions.true_log_probability
    return None if logs is None else float(-logs.mean(dtype=np.float64))


def _calibration_error(predictions: Predictions) -> float | None:
    """How far accuracy is from confidence, in equal bins of confidence that each include their upper end."""
    if (confidence := predictions.confidence) is None:
        return None
    bins = np.ceil(confidence * _CALIBRATION_BINS).astype(int)
    return float(100 * np.abs(np.bincount(bins, predictions.correct - confidence)).sum() / len(bins))


METRICS = {
    "accuracy": Metric("Top-1 accuracy (%)", _accuracy),
    "balanced_accuracy": Metric("Mean of the classes' accuracies (%)", _balanced_accuracy),
    "top5": Metric("Top-5 accuracy (%)", _top5),
    "nll": Metric("Negative log-likelihood (nats)", _negative_log_likelihood, higher_is_better=False),
    "ece": Metric("Expected calibration error (%)", _calibration_error, higher_is_better=False),
}


def summarise(predictions: Predictions) -> dict[str, Any]:
    """Every metric, a digest of the predicted labels, and counts as (true class, predicted class, count)."""
    predicted = predictions.top_classes[:, 0]
    base = 1 + int(max(predictions.labels.max(), predicted.max()))
    pairs, counts = np.unique(predictions.labels.astype(int) * base + predicted, return_counts=True)
    return {name: metric.score(predictions) for name, metric in METRICS.items()} | {
        "predictions": digest(predicted.tolist())[:16],
        "confusion": np.column_stack([*np.divmod(pairs, base), counts]).tolist(),
    }
