"""Every built-in method passes the common checks, and each check catches its fault."""

import numpy as np
import pytest
import torch
from pydantic import PrivateAttr

import awe_spec
from awe_spec.methods import Endpoint, Fitted, Method
from awe_spec.methods.registry import available
from awe_spec.models.preprocess import MILD, View
from awe_spec.spec.method_entry import parse_method
from tests.support.quick import quick

OURS = [
    name for name, (kind, rule) in available().items() if not rule and kind.__module__.startswith("awe_spec.")
]


@pytest.mark.parametrize("name", OURS)
def test_our_methods_pass(lab, name):
    entry = parse_method(quick(name, lab))
    awe_spec.check_method(entry.method, entry.starts_from and entry.starts_from.method.method)


class Unseeded(Method):
    def fit(self, given):
        return Fitted({"weight": given.zero_shot_head + np.random.default_rng().random()})


class Peeking(Method):
    def fit(self, given):
        return Fitted({"weight": given.val.features()[:3]})


class UncountedViews(Method):
    def fit(self, given):
        return Fitted({"weight": given.shots.features(View(MILD, given.seed, 0))[:3]})


class Forgetful(Method):
    _head: torch.Tensor = PrivateAttr()

    def fit(self, given):
        self._head = given.zero_shot_head
        return Fitted({"unused": torch.zeros(1)})

    def logits(self, state, images):
        return images.features() @ self._head.T


class Centring(Method):
    def fit(self, given):
        return Fitted({"weight": given.zero_shot_head})

    def logits(self, state, images):
        return (images.features() - images.features().mean(0)) @ state["weight"].T


class StartsElsewhere(Endpoint):
    def fit(self, given):
        return Fitted({"weight": 2 * given.zero_shot_head, "delta.weight": given.zero_shot_head})


@pytest.mark.parametrize(
    ("faulty", "message"),
    [
        (Unseeded, "one seed differ"),
        (Peeking, "'val' without declaring"),
        (UncountedViews, "did not declare"),
        (Forgetful, "from its checkpoint"),
        (Centring, "other images in its batch"),
        (StartsElsewhere, "must be zero-shot"),
    ],
)
def test_each_check_catches_its_fault(faulty, message):
    with pytest.raises(AssertionError, match=message):
        awe_spec.check_method(faulty())
