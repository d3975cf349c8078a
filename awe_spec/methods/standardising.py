"""Putting the features of joined encoders on one footing."""

from itertools import accumulate

import torch
from torch import Tensor

from awe_spec.models.backbone import Backbone


def encoder_scales(variances: Tensor, backbone: Backbone) -> Tensor:
    """A factor for each coordinate, after which each encoder has an equal share of a total variance of 1.

    Unscaled, DINOv2's features vary several times as much as CLIP's, and would drown them.
    """
    ends = accumulate(part.cost.feature_width for part in backbone.parts[:-1])
    parts = variances.tensor_split(list(ends))
    # The floor is for images that are all alike.
    return torch.cat([(len(parts) * each.sum()).clamp(min=1e-8).rsqrt().expand_as(each) for each in parts])
