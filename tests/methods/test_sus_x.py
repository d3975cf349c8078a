"""SuS-X against a plain statement of its formula, and the support folder that it reads."""

import itertools
import shutil

import pytest
import torch
import torch.nn.functional as F

from awe_spec.core.errors import DataError, SpecError
from awe_spec.methods.label_free import sus_x
from tests.support.lab import BIRDS

SUPPORTED = [BIRDS | {"support": "bees/images"}]


def plain(given, features, weight, sharpness, divergence_weight):
    keys, texts = given.support.features().double(), given.class_vectors.double()
    members = F.one_hot(given.support.labels).double()

    def compared(x):
        p, q = ((each @ texts.T / 0.5).softmax(-1) for each in (x.double(), keys))
        return x.double() @ keys.T, (p[:, None] * (p[:, None] / q).log()).sum(-1)

    (cosines, divergences), (c, d) = compared(features), compared(given.unlabelled.features())
    scaled = (divergences - d.min()) / (d.max() - d.min()) * (c.max() - c.min()) + c.min()
    terms = weight * (-sharpness * (1 - cosines)).exp() - divergence_weight * scaled
    return features.double() @ given.zero_shot_head.double().T + terms @ members


def test_logits(lab):
    settings = {"method": "sus-x", "cache_weight": 2, "sharpness": 3, "divergence_weight": 5}
    method, given, test = lab.given(settings, datasets=SUPPORTED)
    ours = method.logits(method.fit(given).state, test.images).double()
    expected = plain(given, test.features(), 2, 3, 5)
    torch.testing.assert_close(ours - ours[:, :1], expected - expected[:, :1], atol=0.02, rtol=0.01)


def test_the_official_search_finds_the_best_on_validation(lab, monkeypatch):
    grid = [torch.tensor(each) for each in ([0.0, 20.0], [1.0, 30.0], [0.0, 10.0])]
    monkeypatch.setattr(sus_x, "_GRID", grid)
    method, given, _ = lab.given({"method": "sus-x", "official": True}, datasets=SUPPORTED)

    def correct(*mix):
        return int((plain(given, given.val.features(), *mix).argmax(-1) == given.val.labels).sum())

    scores = [correct(*mix) for mix in itertools.product(*grid)]
    assert min(scores) < max(scores) == correct(*method.fit(given).state["mix"])


def test_a_class_gains_nothing_from_having_more_support_images(lab):
    def logits():
        method, given, test = lab.given({"method": "sus-x", "cache_weight": 5}, datasets=SUPPORTED)
        return method.logits(method.fit(given).state, test.images) - test.features() @ given.zero_shot_head.T

    before = logits()
    shutil.copytree(lab.root / "bees/images/red_fox", lab.root / "bees/images/red_fox/again")
    torch.testing.assert_close(logits(), before * 4 / 3, atol=1e-3, rtol=1e-4)


def test_results_use_no_labels_and_follow_the_support_images(lab):
    first = lab.results(["sus-x"], datasets=SUPPORTED)["sus-x", 0, 0]
    assert (first.labels_used, first.transductive) == ("none", True)
    (lab.root / "bees/images/red_fox/00.png").unlink()
    assert lab.results(["sus-x"], datasets=SUPPORTED)["sus-x", 0, 0].run_id != first.run_id


def test_a_support_folder_that_does_not_fit_is_refused(lab):
    with pytest.raises(SpecError, match="Set `support`"):
        lab.results(["sus-x"])
    with pytest.raises(DataError, match="same image as the test image"):
        lab.results(["sus-x"], datasets=[BIRDS | {"support": "birds/images"}])
    (lab.root / "bees/images/red_fox").rename(lab.root / "bees/images/wolf")
    with pytest.raises(DataError, match=r"no folder: red.fox\. Folders that match no class: wolf"):
        lab.results(["sus-x"], datasets=SUPPORTED)
