"""Telling images like a model's own photos from images of something else."""

from dataclasses import dataclass

import torch
from torch import Tensor

SHARE_MARKED = 0.05
"""Of new images that are like the photos."""
MOST_PHOTOS = 4096
_NEIGHBOURS = 3  # with one, a single blank or odd photo vouches for a whole kind of stranger
_ROWS_AT_ONCE = 1024


@dataclass(frozen=True)
class Familiarity:
    """An image is unfamiliar if its nearest photos are further away than the photos' own mostly are."""

    photos: Tensor
    """Their frozen unit features, in half precision."""
    threshold: float
    """A mean cosine."""
    neighbours: int

    @classmethod
    def of(cls, features: Tensor, groups: Tensor) -> Familiarity | None:
        """Copies of a picture share a number in `groups`, and do not vouch for each other."""
        if not (count := min(_NEIGHBOURS, len(groups) - int(groups.unique(return_counts=True)[1].max()))):
            return None
        photos = features.half()
        nearest = torch.cat(
            [
                (rows @ photos.float().T).masked_fill(own[:, None] == groups, -1).topk(count).values.mean(-1)
                for rows, own in zip(features.split(_ROWS_AT_ONCE), groups.split(_ROWS_AT_ONCE), strict=True)
            ]
        )
        # A new image is as likely to take any rank among these, so it falls below the k-th k times in n + 1.
        rank = max(1, int(SHARE_MARKED * (len(nearest) + 1)))
        return cls(photos, float(nearest.kthvalue(rank).values), count)

    def similarity(self, features: Tensor) -> Tensor:
        """Of each image to its nearest photos."""
        return (features.cpu() @ self.photos.float().T).topk(self.neighbours).values.mean(-1)

    def unfamiliar(self, features: Tensor) -> Tensor:
        return self.similarity(features) < self.threshold
