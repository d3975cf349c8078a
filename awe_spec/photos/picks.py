"""Which unlabelled photos to label next.

Each pick is a photo that the model is unsure of, and that is like many other such photos which nothing
labelled is like yet. This is uncertainty herding (Bae et al. 2025), with two changes: the cosine replaces
a kernel that has a width to choose, and the doubt about the pick itself also counts.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

MOST_CANDIDATES = 3000
"""Every pair of them is compared."""
_FEWEST, _MOST = 20, 100


def picks_for(classes: int) -> int:
    """How many to suggest: about two a class."""
    return min(max(2 * classes, _FEWEST), _MOST)


def pick(pool: Tensor, probabilities: Tensor, labelled: Tensor, count: int) -> list[int]:
    """Rows of `pool`, the most useful first. It and `labelled` are frozen features."""
    centre = torch.cat([pool, labelled]).mean(0)
    pool, labelled = (F.normalize(each - centre, dim=-1) for each in (pool, labelled))
    best = probabilities.topk(2).values
    doubt = 1 - (best[:, 0] - best[:, 1])
    similarity, covered = pool @ pool.T, (pool @ labelled.T).amax(-1)
    picked: list[int] = []
    for _ in range(min(count, len(pool))):
        gains = doubt * ((similarity - covered).clamp_(min=0) @ doubt)
        gains[picked] = -1
        picked.append(int(gains.argmax()))
        covered = covered.maximum(similarity[picked[-1]])
    return picked
