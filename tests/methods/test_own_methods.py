"""gda-plus, gda-pool and frolic-plus against scikit-learn and plain loops, and what each promises."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy.special import entr, softmax
from sklearn.linear_model import Ridge
from sklearn.neighbors import kneighbors_graph

from awe_spec.models.preprocess import MILD
from awe_spec.spec.method_entry import parse_method
from tests.methods.test_baselines import Case
from tests.methods.test_label_free import Pool, synthetic
from tests.support.lab import BIRDS


def fitted(settings, vectors, shots=None, labels=None, pool=None, widths=None):
    """A function from features to logits, for a method that is handed these."""
    parts = [
        SimpleNamespace(cost=SimpleNamespace(feature_width=width)) for width in widths or [vectors.shape[1]]
    ]
    given = SimpleNamespace(
        classes=list(vectors),
        class_vectors=vectors,
        zero_shot_head=100 * vectors,
        backbone=SimpleNamespace(parts=parts, device="cpu"),
        shots=SimpleNamespace(labels=labels, features=lambda view=None: shots, views=list),
        unlabelled=Pool(pool),
    )
    state = parse_method(settings).method.fit(given).state
    return lambda features: F.linear(features, state["weight"], state.get("bias"))


def accuracy(logits, labels):
    return 100 * float((logits.argmax(-1) == labels).float().mean())


NO_VIEWS = {"method": "gda-plus", "views": 0}


@pytest.mark.parametrize("uneven", [False, True])
def test_gda_plus_is_ridge_regression_plus_the_text(lab, uneven):
    if uneven:
        split = lab.root / "birds/split.json"
        rows = json.loads(split.read_text())
        split.write_text(json.dumps(rows | {"train": rows["train"][6:]}))
    case = Case(lab, "gda-plus", datasets=[BIRDS], short_classes="allow")
    x = torch.cat([case.given.shots.features(), case.view(MILD, 0), case.view(MILD, 1)]).double().numpy()
    counts, y = np.bincount(case.y), np.tile(case.y, 3)
    assert counts.tolist() == ([2, 4, 4] if uneven else [4, 4, 4])
    weights = np.repeat([0.5, 0.25, 0.25], len(case.y)) / counts[y] / 3
    shots, centre = 9 / (1 / counts).sum(), weights @ x

    def standardised(values):
        centred = values - values.mean(1, keepdims=True)
        return np.sqrt(weights @ ((centred - weights @ centred) ** 2).mean(1)), centred

    def regression(targets):
        penalty = 0.03 / shots**0.5 * (weights @ ((x - centre) ** 2).sum(1))
        return Ridge(penalty).fit(x, targets, sample_weight=weights).predict(case.x.double().numpy())

    texts = case.given.class_vectors.double().numpy()
    (label_scale, labels), (text_scale, scores) = standardised(np.eye(3)[y]), standardised(x @ texts.T)
    seen = weights @ (labels * scores).mean(1) / label_scale / text_scale
    share = 0.9 * 3**0.6 / (shots / 3) ** 0.25 * max(0, (shots * seen + 1) / (shots + 2)) ** 2
    boost = (counts / (counts + 1)).mean() * (counts + 1) / counts
    text = (case.x.double().numpy() @ (texts - texts.mean(0)).T - regression(scores) / 2) / text_scale
    case.check(torch.tensor(2.5 * (boost * regression(np.eye(3)[y]) / label_scale + share * text)), atol=5e-3)


def test_gda_plus_ignores_names_that_mean_nothing_and_keeps_those_that_do():
    features, labels, _ = synthetic(1000)
    vectors = F.normalize(F.one_hot(labels).T.float() @ features, dim=-1)  # text that knows the classes
    features = F.normalize(features + 0.2 * torch.randn_like(features), dim=-1)
    shots, rest = slice(10), slice(10, None)
    scores = {
        name: accuracy(fitted(settings, text, features[shots], labels[shots])(features[rest]), labels[rest])
        for name, settings, text in (
            ("no text", NO_VIEWS | {"text_weight": 0}, vectors),
            ("wrong names", NO_VIEWS, vectors.roll(1, 0)),
            ("right names", NO_VIEWS, vectors),
        )
    }
    assert scores["wrong names"] > scores["no text"] - 1 and scores["right names"] > scores["no text"] + 2


def test_gda_plus_does_not_favour_a_class_for_having_more_shots():
    features, labels, vectors = synthetic(2000)
    rows = torch.cat(
        [torch.arange(15), torch.arange(15, 500, 5)]
    )  # 100 of the first class, and 3 of the others
    even, uneven = (
        fitted(NO_VIEWS, vectors, features[kept], labels[kept])(features[500:]) for kept in (rows[:15], rows)
    )
    assert accuracy(uneven, labels[500:]) >= accuracy(even, labels[500:])
    assert (uneven.argmax(-1) == 0).float().mean() < 0.25


def test_an_encoder_counts_the_same_at_any_scale():
    features, labels, vectors = synthetic(100)
    extra, text = torch.randn(100, 8), F.pad(vectors, (0, 8))
    small, large = (torch.cat([features, scale * extra], dim=1) for scale in (0.01, 1.0))
    logits = [fitted(NO_VIEWS, text, each[:20], labels[:20], widths=[24, 8])(each) for each in (small, large)]
    torch.testing.assert_close(*logits, atol=1e-3, rtol=0)


def plain_votes(x, start, weights, known=()):
    """Each image is really left out of the regression that scores it."""
    count, classes = start.shape
    z = (x - x.mean(0)) / np.sqrt(x.var(0).sum())
    graph = kneighbors_graph(z, 7, metric="cosine").toarray()
    graph, ridge = graph + graph.T, 0.02 * count**0.5 * np.eye(z.shape[1])
    by_others = np.zeros((count, count))
    for row in range(count):
        others = np.arange(count) != row
        by_others[row, others] = z[row] @ np.linalg.solve(z[others].T @ z[others] + ridge, z[others].T)
    a_class = count / np.exp(entr(softmax(start, 1).mean(0)).sum())
    votes = np.zeros_like(start)
    for _ in range(8):
        q = softmax(start + votes, 1)
        q[: len(known)] = np.eye(classes)[list(known)]
        regressed = by_others @ (q - q.mean(0)) * 2 / (classes * q.mean(0) + 1)
        near = np.clip((a_class / 7 - 1) / 2, 0, 1) * graph @ q / graph.sum(1, keepdims=True)
        votes = np.clip((count / 64 - 1) / 2, 0, 1) * (weights[0] * regressed + weights[1] * near)
    return torch.tensor(start + Ridge(ridge[0, 0]).fit(z, votes).predict(z)).float()


@pytest.mark.parametrize("count", [90, 200])
def test_frolic_plus(count):
    features, labels, vectors = synthetic(count)
    ours, zero_shot = fitted("frolic-plus", vectors, pool=features)(features), 100 * features @ vectors.T
    expected = plain_votes(features.double().numpy(), zero_shot.double().numpy(), (6, 4))
    torch.testing.assert_close(ours, expected, atol=5e-3, rtol=0)
    assert accuracy(ours, labels) > accuracy(zero_shot, labels)


def test_gda_pool():
    features, labels, vectors = synthetic(600)
    shots, pool, new = features[:10], features[10:200], features[200:]
    alone = fitted(NO_VIEWS, vectors, shots, labels[:10])
    ours = fitted({"method": "gda-pool", "views": 0}, vectors, shots, labels[:10], pool)
    expected = plain_votes(
        features[:200].double().numpy(), alone(features[:200]).double().numpy(), (12, 8), labels[:10]
    )
    torch.testing.assert_close(ours(features[:200]), expected, atol=5e-3, rtol=0)
    assert accuracy(ours(new), labels[200:]) > accuracy(alone(new), labels[200:])


def test_frolic_plus_leaves_a_small_pool_alone_and_survives_identical_images():
    features, _, vectors = synthetic(200)
    assert torch.equal(
        fitted("frolic-plus", vectors, pool=features[:64])(features), F.linear(features, 100 * vectors)
    )
    alike = features[:1].expand(200, -1)
    assert fitted("frolic-plus", vectors, pool=alike)(alike).argmax() == (alike @ vectors.T).argmax()


def test_frolic_plus_does_not_spread_a_few_classes_over_all():
    features, labels, vectors = synthetic(300, present=2)
    ours = fitted("frolic-plus", vectors, pool=features)(features)
    assert accuracy(ours, labels) >= accuracy(features @ vectors.T, labels)
