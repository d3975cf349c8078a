"""One predictor takes images in every form, and other classes where its method allows."""

import numpy as np
import pytest
import torch
from PIL import Image

import awe_spec
from awe_spec.methods import Images
from tests.support.lab import LP
from tests.support.quick import quick


def test_every_form_of_image_gives_the_same_probabilities(lab):
    model, (paths, _) = lab.checkpoint(lab.results([{"method": "lp", **LP}])["lp", 2, 1]), lab.test_images()
    expected = model.probabilities(paths := paths[::10])
    forms = (str, lambda path: path.read_bytes(), Image.open, lambda path: np.asarray(Image.open(path)))
    for form in forms:
        assert torch.equal(model.probabilities(map(form, paths)), expected)
        torch.testing.assert_close(model.probabilities(form(paths[1])), expected[1:2])
    assert torch.equal(model.probabilities(np.stack([forms[3](path) for path in paths])), expected)
    assert len(model.predict(np.zeros((9, 9), np.uint8))) == 1
    for bad, message in (
        (np.zeros((9, 9, 3)), "image 1: has the type float64"),
        ([paths[0], b"x"], "image 2: not"),
    ):
        with pytest.raises(awe_spec.AweSpecError, match=message):
            model.predict(bad)


@pytest.mark.parametrize(
    "name", ["zero-shot", "coop", "prograd", "clip-adapter", "prolip", "clip-lora", "tpt"]
)
def test_a_model_given_its_own_classes_in_another_order_agrees_with_itself(lab, name):
    (result,) = lab.run(lab.spec([quick(name, lab)])).results
    model, paths = lab.checkpoint(result), lab.test_images()[0][::6]
    reordered = model.for_classes(model.classes[::-1])
    torch.testing.assert_close(
        reordered.probabilities(paths).flip(1), model.probabilities(paths), atol=1e-4, rtol=0
    )
    assert model.for_classes(["a cat", "a dog"]).probabilities(paths).shape == (5, 2)


def test_a_model_says_what_it_cannot_do(lab):
    results = lab.results([{"method": "lp", **LP}, "transclip"])
    probe, labeller = (lab.checkpoint(row) for row in results.values())
    assert (probe.gives_probabilities, labeller.gives_probabilities) == (True, False)
    assert set(labeller.probabilities(lab.test_images()[0]).flatten().tolist()) == {0, 1}
    with pytest.raises(awe_spec.AweSpecError, match="lp learned is tied to its classes"):
        probe.for_classes(["cat", "dog"])


def test_the_views_that_it_classifies_by_follow_its_seed(lab, tmp_path, monkeypatch):
    result = lab.results([{"method": "lp", **LP}], seeds=[7])["lp", 2, 7]
    awe_spec.export(result.run_id, tmp_path / "model")
    models, seeds = (lab.checkpoint(result), awe_spec.load_model(tmp_path / "model", "cpu")), []
    features = Images.features
    monkeypatch.setattr(Images, "features", lambda self: seeds.append(self._seed) or features(self))
    for model in models:
        model.predict(lab.test_images()[0][0])
    assert seeds == [7, 7]
