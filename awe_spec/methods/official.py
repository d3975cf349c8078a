"""Methods whose official code used more labels than the shots."""

import torch
from torch import Tensor

from awe_spec.methods.base import Method
from awe_spec.methods.given import Given, Use


class HasOfficialSetting(Method):
    """A method whose authors' code uses validation labels, which it does only on request."""

    official: bool = False
    """Search on the validation split, or use per-dataset constants, as the official code does.
    Results are then marked `shots+val` and ranked apart."""

    def declared(self) -> frozenset[Use]:
        return self.uses | {"val"} if self.official else self.uses


def few_shot_validation(given: Given) -> Tensor:
    """The positions of as many validation images a class as there are shots."""
    labels = given.val.labels
    return torch.cat([(labels == label).nonzero()[: given.shots.k, 0] for label in range(len(given.classes))])
