"""The prompt learners, 2SFS, TaskRes and ProKeR against plain statements of their formulas."""

import itertools
import math

import pytest
import torch
import torch.nn.functional as F
from sklearn.kernel_ridge import KernelRidge

from awe_spec.core.errors import SpecError
from awe_spec.methods.few_shot import proker
from awe_spec.methods.training import shuffled
from awe_spec.models.preprocess import MILD, STRONG
from benchmarks import stock_prompts as plain
from tests.methods.test_baselines import Case
from tests.support.stand_ins import TEXT, VIT, write_model

RECIPE = {"epochs": 3, "batch_size": 5}


@pytest.fixture
def deep(lab):
    """Four blocks, so that prompts are overwritten in some and carried on through others."""
    write_model(lab.root / "deep", VIT | {"layers": 4}, TEXT | {"layers": 4}, embed_dim=32)
    return lambda settings: Case(lab, settings, backbone="deep")


def centres(case):
    images = case.test.images
    return plain.crops_of(images, range(len(images)), [None] * len(images))


def assert_same_training(case, expected):
    for name, tensor in expected.items():
        torch.testing.assert_close(case.fitted.state[name], tensor, atol=2e-6, rtol=1e-3, msg=name)


def test_kgcoop(lab):
    case = Case(lab, {"method": "kgcoop", **RECIPE, "lr": 2e-4})
    state = plain.kgcoop(clip := plain.PlainClip(case.model, case.given), case.method)
    assert_same_training(case, state)
    case.check(clip.logits(*clip.both(state, centres(case))))


@pytest.mark.parametrize("batch_size", [1, 5])
def test_cocoop(deep, batch_size):
    case = deep({"method": "cocoop", "epochs": 2, "batch_size": batch_size, "lr": 2e-4})
    state = plain.cocoop(clip := plain.PlainClip(case.model, case.given), case.method)
    assert_same_training(case, state)
    case.check(plain.cocoop_logits(clip, state, centres(case)))


@pytest.mark.parametrize("depth", [1, 3])
def test_maple(deep, depth):
    case = deep({"method": "maple", **RECIPE, "depth": depth, "lr": 2e-4})
    state = plain.maple(clip := plain.PlainClip(case.model, case.given), case.method)
    assert_same_training(case, state)
    assert (state["context"] - clip.words(2)).abs().max() > 1e-4
    case.check(clip.logits(*clip.both(state, centres(case))))


def test_promptsrc(deep):
    case = deep({"method": "promptsrc", **RECIPE, "depth": 3, "average_at": 2, "lr": 2e-4})
    clip = plain.PlainClip(case.model, case.given)
    state = plain.promptsrc(clip, case.method, plain.promptsrc_teacher(clip))
    assert_same_training(case, state)
    case.check(clip.logits(*clip.both(state, centres(case))))


def test_2sfs_keeps_its_classifier_and_gives_other_classes_the_tuned_text(lab):
    case = Case(lab, {"method": "2sfs", "steps": 5, "batch_size": 5, "lr": 0.01})
    vectors = plain.two_stage(clip := plain.PlainClip(case.model, case.given), case.method)
    case.check(clip.logits(clip.image(centres(case)), vectors), atol=5e-3)
    other = case.method.state_for(case.fitted.state, case.given)["weight"] / case.given.logit_scale
    torch.testing.assert_close(other, clip.text(), atol=1e-3, rtol=0)
    assert (other - vectors).abs().max() > 5e-3


def test_prompts_deeper_than_the_model_are_refused(lab):
    with pytest.raises(SpecError, match="maple needs 9 blocks in each tower"):
        lab.run(lab.spec(["maple"]))


def test_taskres(lab):
    case = Case(lab, {"method": "taskres", **RECIPE, "lr": 0.05})
    anchors = case.model.encode_text(plain.PlainClip(case.model, case.given).tokens)
    residuals = torch.zeros_like(anchors, requires_grad=True)
    optimizer = torch.optim.Adam([residuals], weight_decay=5e-4)

    def logits(x):
        return case.given.logit_scale * x @ F.normalize(anchors + 0.5 * residuals, dim=-1).T

    for epoch, lr in enumerate([1e-5, 0.05, 0.025 * (1 + math.cos(math.pi / 3))]):
        optimizer.param_groups[0]["lr"] = lr
        for rows in torch.tensor(shuffled(12, 1, epoch))[:10].split(5):
            optimizer.zero_grad()
            F.cross_entropy(logits(case.view(STRONG, epoch)[rows]), case.y[rows]).backward()
            optimizer.step()
    case.check(logits(case.x))


def kernel_ridge(case, features, sharpness, weight, views=10):
    """On unit vectors, its kernel is scikit-learn's RBF with half the sharpness."""
    samples = torch.cat([case.view(MILD, number) for number in range(views)]).double()
    texts = case.given.class_vectors.double()
    ridge = KernelRidge(alpha=weight, kernel="rbf", gamma=sharpness / 2)
    ridge.fit(samples, F.one_hot(case.y.repeat(views)) - samples @ texts.T)
    return case.given.logit_scale * (
        features.double() @ texts.T + weight * torch.tensor(ridge.predict(features.double()))
    )


def test_proker_takes_imagenets_values_for_its_shots(lab):
    case = Case(lab, "proker")
    case.check(kernel_ridge(case, case.x, 1.5, 0.05))


def test_official_proker_takes_the_first_best_pair_on_validation(lab, monkeypatch):
    grid = [0.5, 30.0, 3.0], [0.001, 0.1, 1.0]
    monkeypatch.setattr(proker, "_SHARPNESSES", torch.tensor(grid[0]))
    monkeypatch.setattr(proker, "_WEIGHTS", torch.tensor(grid[1]))
    case = Case(lab, {"method": "proker", "official": True})
    val = case.given.val
    best = max(
        itertools.product(*grid),
        key=lambda pair: (kernel_ridge(case, val.features(), *pair).argmax(-1) == val.labels).sum(),
    )
    case.check(kernel_ridge(case, case.x, *best))


def test_proker_takes_fewer_views_of_many_shots_and_refuses_too_many(lab, monkeypatch):
    monkeypatch.setattr(proker, "_MAX_SAMPLES", 40)
    case = Case(lab, "proker")
    assert case.fitted.metrics["views"] == 3
    case.check(kernel_ridge(case, case.x, 1.5, 0.05, views=3))
    monkeypatch.setattr(proker, "_MAX_SAMPLES", 5)
    with pytest.raises(SpecError, match="at most 5 shots"):
        lab.run(lab.spec(["proker"]))
