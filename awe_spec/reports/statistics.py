"""How far a mean difference could be from the one that other seeds and test images would give."""

from collections.abc import Sequence
from statistics import fmean, stdev
from typing import Any

import numpy as np
from numpy.typing import NDArray

MIN_SEEDS = 3


def margin(spread: float, seeds: int, comparisons: int = 1) -> float:
    """Half the width of Student's 95% interval for a mean, with Bonferroni's correction."""
    from scipy.special import stdtrit

    return float(stdtrit(seeds - 1, 1 - 0.025 / comparisons) * spread / seeds**0.5)


def interval(
    differences: Sequence[float], image_variance: float = 0.0, comparisons: int = 1
) -> tuple[float, float] | None:
    """For the mean of one difference a seed. All of so many `comparisons` hold together 95 times in 100.

    Resampling a handful of seeds gives too narrow a range, so their part takes Student's factor.
    """
    if len(differences) < MIN_SEEDS:
        return None
    of_seeds = margin(stdev(differences), len(differences), comparisons)
    mean, half = fmean(differences), float(np.hypot(of_seeds, image_margin(image_variance, comparisons)))
    return mean - half, mean + half


def image_margin(variance: float, comparisons: int) -> float:
    """Half the width of the interval that the draw of test images alone gives."""
    from scipy.special import ndtri

    return float(ndtri(1 - 0.025 / comparisons) * variance**0.5)


def image_variance(differences: NDArray[Any]) -> float:
    """What resampling the images adds to a bootstrap of the mean of a (seeds, images) table.

    Every seed is scored on the same images, so one resample of them serves all seeds. The variance over
    all possible resamples has this closed form (Owen, "The pigeonhole bootstrap", 2007), so none is drawn.
    """
    seeds, images = differences.shape
    by_image = differences.mean(0)
    residual = differences - by_image - differences.mean(1, keepdims=True) + by_image.mean()
    return float(by_image.var() + np.square(residual).mean() / seeds) / images


def mcnemar(differences: NDArray[Any]) -> float:
    """McNemar's exact two-sided p-value, from two models' difference on each image."""
    from scipy.special import bdtr

    wins, losses = int((differences > 0).sum()), int((differences < 0).sum())
    return min(1.0, 2 * float(bdtr(min(wins, losses), wins + losses, 0.5)))
