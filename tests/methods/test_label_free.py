"""Each label-free method against a plain statement of its formula, and on pools that starve it."""

import dataclasses

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy.optimize import brentq
from scipy.special import softmax

from awe_spec.core.errors import TrainingError
from awe_spec.methods.label_free import neighbours
from awe_spec.methods.label_free.transductive import Transductive
from awe_spec.methods.registry import available
from awe_spec.methods.training import shuffled

TRANSDUCTIVE = [
    name for name, (method, _) in available().items() if issubclass(method, Transductive) and name != "sus-x"
]


class Pool:
    def __init__(self, features):
        self.rows = features

    def features(self, view=None):
        return self.rows

    def views(self):
        return []

    def __getitem__(self, chosen):
        return Pool(self.rows[chosen])

    def ids(self):
        return torch.arange(len(self.rows))

    def __len__(self):
        return len(self.rows)


def synthetic(count=200, classes=5, width=24, present=None):
    """Like CLIP's: images and texts in separate cones, with noisy and biased class vectors."""
    torch.manual_seed(0)
    centres, (images, texts) = 0.1 * torch.randn(classes, width), torch.eye(width)[:2]
    labels = torch.arange(count) % (present or classes)
    features = F.normalize(images + centres[labels] + 0.1 * torch.randn(count, width), dim=-1)
    return (
        features,
        labels,
        F.normalize(texts + 0.3 * images + 0.1 * centres + 0.008 * torch.randn(classes, width), dim=-1),
    )


@pytest.fixture
def predict(lab):
    def call(settings, features, labels, vectors):
        method, given, _ = lab.given(settings)
        pool = Pool(features)
        labelled = {
            use: dataclasses.replace(each, images=pool, labels=labels) for use, each in given.labelled.items()
        }
        given = dataclasses.replace(
            given,
            classes=[""] * len(vectors),
            class_vectors=vectors,
            logit_scale=100.0,
            pool=pool,
            labelled=labelled,
        )
        fitted = method.fit(given)
        assert all(np.isfinite(value) for value in fitted.metrics.values())
        return method.logits(fitted.state, pool).double().numpy()

    return call


X, Y, T = synthetic()
x, t = X.double().numpy(), T.double().numpy()
CLIP = 100 * x @ t.T


def same(ours, expected, atol=5e-3):
    np.testing.assert_allclose(ours - ours[:, :1], expected - expected[:, :1], atol=atol)


def matched(logits):
    def gap(scale):
        return softmax(scale * logits, 1).max(1).mean() - softmax(CLIP, 1).max(1).mean()

    return brentq(gap, 1e-4, 1e4) * logits


def gaussian():
    values, vectors = np.linalg.eigh(x.T @ x / len(x) - t.T @ t / len(t))
    assert values.min() < 0
    w = np.linalg.solve(vectors @ np.diag(np.maximum(values, 0) + 0.1) @ vectors.T, t.T)
    return x @ w - np.diag(t @ w) / 2


def debiased(logits, labels=None):
    for _ in range(11):
        top = np.sort(logits, 1)
        groups = [
            (logits.argmax(1) == c) & (top[:, -1] - top[:, -2] > 1 / 5) if labels is None else labels == c
            for c in range(5)
        ]
        matrix = np.stack(
            [softmax(logits, 1)[group].mean(0) if group.any() else np.zeros(5) for group in groups], 1
        )
        beta = np.full(5, 0.2)
        for _ in range(100):
            moved = matrix @ beta / (matrix @ beta).sum()
            if abs(moved - beta).sum() < 1e-3:
                break
            beta = moved
        logits = logits - np.log(beta + 1e-12)
    return logits


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"method": "frolic"}, lambda: debiased((CLIP + matched(gaussian())) / 2)),
        ({"method": "frolic", "debias": False}, lambda: (CLIP + matched(gaussian())) / 2),
        ({"method": "frolic", "debias": False, "scores": "sum"}, lambda: (CLIP + 100 * gaussian()) / 2),
        ({"method": "frolic", "debias": False, "scores": "gaussian"}, lambda: matched(gaussian())),
        ({"method": "frolic", "scores": "clip"}, lambda: debiased(CLIP)),
        ({"method": "frolic-oracle"}, lambda: debiased((CLIP + matched(gaussian())) / 2, Y.numpy())),
        ({"method": "implicit"}, lambda: 100 * (x - x.mean(0)) @ t.T),
        (
            {"method": "tde"},
            lambda: 100 * (x - np.outer(x @ x.mean(0), x.mean(0)) / (x.mean(0) ** 2).sum()) @ t.T,
        ),
        ({"method": "inmap", "steps": 20}, lambda: x @ inmap(CLIP, 0) / 0.04),
        (
            {"method": "inmap-frolic", "steps": 20},
            lambda: debiased(100 * x @ (inmap(CLIP, 1) + inmap(matched(gaussian()), 1))),
        ),
    ],
)
def test_linear_methods(predict, settings, expected):
    same(predict(settings, X, Y, T), expected(), atol=0.02)


def inmap(logits, gamma):
    plan = softmax(logits, 1) / len(x)
    masses = plan.sum(0) ** gamma / (plan.sum(0) ** gamma).sum()
    for _ in range(20):
        plan *= masses / plan.sum(0)
        plan /= len(x) * plan.sum(1, keepdims=True)
    plan = np.array([np.eye(5)[row.argmax()] if row.max() > 0.6 else row for row in plan * len(x)])
    w, rate, last = t.T, 10, np.inf
    for _ in range(20):
        gradient = x.T @ (softmax(x @ w / 0.04, 1) - plan)
        rate, last = rate / 2 if np.linalg.norm(gradient) > last else rate, np.linalg.norm(gradient)
        w = w - rate * gradient / (0.04 * len(x))
        w /= np.linalg.norm(w, axis=0)
    return w


@pytest.mark.parametrize("at_once", [7, 512])
def test_tda(predict, monkeypatch, at_once):
    monkeypatch.setattr("awe_spec.methods.label_free.tda._IMAGES_AT_ONCE", at_once)
    probabilities, expected = softmax(CLIP, 1), np.zeros(len(x))
    entropy, positive, negative = (
        -(probabilities * np.log(probabilities)).sum(1),
        [[] for _ in range(5)],
        [[] for _ in range(5)],
    )
    for i in shuffled(len(x), 1, 0):
        c, logits = CLIP[i].argmax(), CLIP[i].copy()
        positive[c] = sorted([*positive[c], i], key=entropy.__getitem__)[:3]
        if 0.2 < entropy[i] / np.log2(5) < 0.5:
            negative[c] = sorted([*negative[c], i], key=entropy.__getitem__)[:2]
        for label in range(5):
            logits[label] += sum(2 * np.exp(-5 * (1 - x[i] @ x[j])) for j in positive[label])
            logits -= sum(
                0.117 * (probabilities[j] > 0.03) * np.exp(-(1 - x[i] @ x[j])) for j in negative[label]
            )
        expected[i] = logits.argmax()
    assert (expected != CLIP.argmax(1)).any()
    assert (predict("tda", X, Y, T).argmax(1) == expected).all()


def test_transclip(predict):
    q = prior = softmax(CLIP, 1)
    cosines = x @ x.T - 9 * np.eye(len(x))
    graph = np.where(cosines >= np.sort(cosines, 1)[:, [-3]], cosines, 0)
    means = np.stack([prior[rows, c] @ x[rows] for c in range(5) for rows in [prior[:, c].argsort()[-8:]]])
    variance = np.full(24, 1 / 24)
    for _ in range(11):
        means /= np.linalg.norm(means, axis=1, keepdims=True)
        likelihood = -0.5 * ((x[:, None] - means) ** 2 / variance).sum(-1)
        for _ in range(5):
            q = softmax(np.log(prior) + likelihood / 50 + (graph + graph.T) @ q / 6, 1)
        means = q.T @ x / np.linalg.norm(q.T @ x, axis=1, keepdims=True)
        variance = (q[..., None] * (x[:, None] - means) ** 2).sum((0, 1)) / len(x)
    assert (q.argmax(1) != CLIP.argmax(1)).any()
    assert (predict("transclip", X, Y, T).argmax(1) == q.argmax(1)).all()


def test_stata(predict):
    q = prior = softmax(CLIP, 1)
    cosines = x @ x.T - 9 * np.eye(len(x))
    graph = np.where(cosines >= np.sort(cosines, 1)[:, [-3]], cosines, 0)
    anchor = (prior[..., None] * (x[:, None] - t) ** 2).sum((0, 1)) / len(x)
    means, variances = t, np.tile(anchor, (5, 1))
    for _ in range(11):
        likelihood = -0.5 * ((x[:, None] - means) ** 2 / variances + np.log(variances)).sum(-1)
        for _ in range(5):
            q = softmax(np.log(prior) + likelihood / 50 + (graph + graph.T) @ q / 6, 1)
        counts = np.bincount(q.argmax(1), minlength=5)[:, None]
        beta = counts / (counts + 1)
        means = beta * (q.T @ x) / np.linalg.norm(q.T @ x, axis=1, keepdims=True) + (1 - beta) * t
        means /= np.linalg.norm(means, axis=1, keepdims=True)
        own = (q[..., None] * (x[:, None] - means) ** 2).sum(0) / q.sum(0)[:, None]
        variances = beta * own + (1 - beta) * (anchor + (t - means) ** 2)
    assert (q.argmax(1) != CLIP.argmax(1)).any()
    assert (predict("stata", X, Y, T).argmax(1) == q.argmax(1)).all()


@pytest.mark.parametrize("name", TRANSDUCTIVE)
def test_nothing_is_nan_with_few_images_or_a_class_never_predicted(predict, name):
    settings = {"method": name} | ({"steps": 20} if "inmap" in name else {})
    for count, present in ((1, 1), (3, 2), (40, 1)):
        features, labels, vectors = synthetic(count, width=64, present=present)
        vectors[-1] = -features.mean(0)
        assert np.isfinite(predict(settings, features, labels, vectors)).all()


def test_results_say_who_saw_the_test_images(lab):
    results = lab.results(["zero-shot", "frolic", "frolic-oracle", "transclip"])
    seen = {name: (row.labels_used, row.transductive) for (name, _, _), row in results.items()}
    assert seen == {
        "zero-shot": ("none", False),
        "frolic": ("none", True),
        "frolic-oracle": ("shots+val", True),
        "transclip": ("none", True),
    }
    assert {"gaussian_temperature", "bias/002"} <= results["frolic", 0, 0].metrics.keys()
    unseen = [lab.root / "bees/images/red_fox/00.png"]
    assert len(lab.checkpoint(results["frolic", 0, 0]).predict(unseen)) == 1
    with pytest.raises(TrainingError, match="only the images that it was fitted on"):
        lab.checkpoint(results["transclip", 0, 0]).predict(unseen)


@pytest.mark.parametrize("tile", [2, 7, 64])
def test_neighbours_found_in_tiles_and_summed_in_parts_equal_the_dense_graphs(monkeypatch, tile):
    monkeypatch.setattr(neighbours, "_TILE", tile)
    monkeypatch.setattr(neighbours, "_VALUES_IN_CACHE", 8 * tile)
    x = torch.randn(29, 8, generator=torch.Generator().manual_seed(0))
    expected = (x @ x.T).fill_diagonal_(-torch.inf).topk(3)
    closest, products = neighbours.nearest(x, 3)
    assert torch.equal(closest, expected.indices)
    dense = torch.zeros(29, 29).scatter_(1, expected.indices, expected.values)
    torch.testing.assert_close(neighbours.Graph(closest, products).sums(x), (dense + dense.T) @ x)
