"""SuS-X against a plain statement of its formula, and the support folder that it reads."""

import itertools
import shutil

import pytest
import torch
import torch.nn.functional as F
from PIL import Image

import awe_spec
from awe_spec.core.errors import DataError, SpecError
from awe_spec.data.image_inputs import identify
from awe_spec.methods import Images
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


def test_retrieval_takes_each_classs_nearest_images_and_no_copy_of_a_test_image(lab):
    pool = shutil.copytree(lab.root / "bees/images", lab.root / "pool")
    tests = [*lab.test_images()[0], lab.root / "birds/images/red_fox/10.png"]  # the last is for validation
    for number, path in enumerate(tests):  # as they are, or saved again in another format
        Image.open(path).save(pool / f"copy-{number}.{'bmp' if number % 2 else 'png'}")
    birds = BIRDS | {"support": {"retrieve_from": "pool", "per_class": 4}}
    _, given, test = lab.given("sus-x", datasets=[birds])
    others = Images([identify(path) for path in pool.glob("*/*.png")], test.images._source).features()
    for label, vector in enumerate(given.class_vectors):
        expected = others[(others @ vector).argsort(descending=True)[:4]]
        torch.testing.assert_close(given.support.features()[given.support.labels == label], expected)
    spec = lab.spec(["sus-x"], datasets=[birds])
    assert lab.run(spec).results[0].labels_used == "none"
    assert not lab.to_run(spec)
    assert (
        lab.to_run(lab.spec(["sus-x"], datasets=[BIRDS | {"support": {"retrieve_from": "pool"}}]))["train"]
        == 1
    )
    for folder in list(pool.glob("*/")):
        shutil.rmtree(folder)
    with pytest.raises(DataError, match="apart from copies of test images"):
        lab.run(spec)


def test_a_folder_to_retrieve_from_that_no_method_reads_is_pointed_out(lab, caplog):
    spec = lab.spec(["zero-shot"], datasets=[BIRDS | {"support": {"retrieve_from": "unread"}}])
    with pytest.raises(awe_spec.AweSpecError, match="unread does not exist"):
        awe_spec.load_spec(spec)
    (lab.root / "unread").mkdir()
    awe_spec.load_spec(spec)
    assert "Add the method `sus-x`" in caplog.text
