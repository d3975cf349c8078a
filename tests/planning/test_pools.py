"""Small, skewed and streamed pools of test images."""

import numpy as np
import pytest
import torch
from numpy.random import RandomState

import awe_spec
from awe_spec.core.errors import AweSpecError
from awe_spec.methods import Images
from awe_spec.methods.label_free.tda import Tda
from awe_spec.spec.pools import Pool

LABELS = RandomState(0).permutation(np.arange(4000) % 20)


def draws(count=200, **settings):
    return [Pool(name="p", **settings).draw(LABELS, RandomState(seed)) for seed in range(count)]


def test_batches_have_so_many_distinct_images_of_so_many_classes():
    batches = [batch for (batch,) in draws(images=64, classes=[2, 4])]
    assert {len(set(batch)) for batch in batches} == {64}
    assert {len(set(LABELS[batch])) for batch in batches} == {2, 3, 4}
    assert {LABELS[batch[0]] for batch in batches} == set(range(20))


def test_imbalance_falls_geometrically():
    ((batch,),) = draws(1, imbalance=100)
    assert sorted(np.bincount(LABELS[batch])) == [round(2 * 100 ** (rank / 19)) for rank in range(20)]
    uneven = np.repeat(np.arange(5), [40, 40, 400, 40, 40])
    (batch,) = Pool(name="p", imbalance=16).draw(uneven, RandomState(0))
    sizes = np.sort(np.bincount(uneven[batch]))
    assert sizes == pytest.approx(sizes[-1] / np.array([16, 8, 4, 2, 1]), abs=0.51)


def test_a_lower_concentration_gives_batches_of_fewer_classes():
    classes = []
    for stream in (100, 0.1, 0.001, "separate"):
        streams = draws(10, stream=stream)
        assert all(len(set(np.concatenate(each))) == 31 * 128 for each in streams)
        classes.append(np.mean([len(set(LABELS[batch])) for each in streams for batch in each]))
    assert classes == sorted(classes, reverse=True) and classes[0] > 19 and classes[-1] < 2


def test_a_streams_shares_are_dirichlet():
    """Under a symmetric Dirichlet of n parts, the squared shares sum to (a + 1) / (n a + 1) on average."""
    groups = list(np.arange(4000).reshape(4, 1000))
    sums = []
    for seed in range(300):
        slots = Pool(name="p", stream=0.3)._slots(groups, 100, RandomState(seed))
        sums.append(sum(np.square(np.bincount(slot // 1000, minlength=4) / 1000) for slot in slots))
    assert np.mean(sums) == pytest.approx(1.3 / 2.2, abs=0.02)


def test_a_transductive_method_sees_one_pool_at_a_time(lab):
    pools = [{"name": "few", "images": 12, "classes": 2, "draws": 3}]
    spec = lab.spec(["zero-shot", "transclip"], pools=pools)
    rows = {(row.method, row.eval_set): row for row in lab.run(spec).results}
    method, given, _ = lab.given("transclip", name="reference")
    cell = next(each for each in lab.plan(spec).cells if each.eval_set.name == "birds/few")
    images, right = cell.eval_set.test, []
    for part in (images.at(range(start, start + 12)) for start in (0, 12, 24)):
        assert len(set(part.labels)) == 2
        source = cell.evaluation.source
        pool = Images(sorted(part.files, key=lambda file: file.sha256), source)
        state = method.fit(given.__replace__(pool=pool)).state
        right += (
            method.logits(state, Images(part.files, source)).argmax(-1) == torch.tensor(part.labels)
        ).tolist()
    assert rows["transclip", "birds/few"].accuracy == pytest.approx(100 * np.mean(right), abs=1e-3)
    whole, pooled = (
        awe_spec.predictions(rows["zero-shot", name].run_id).set_index("path")
        for name in ("birds", "birds/few")
    )
    assert len(pooled) == 36 and (whole.prediction[pooled.index] == pooled.prediction).all()
    assert [
        each.image_variance is None for each in awe_spec.compare(spec, ["transclip", "zero-shot"]).differences
    ] == [False, True]
    assert awe_spec.report(spec).tables[0].columns == ["birds", "birds/few"]
    assert all(each.matches for each in awe_spec.verify(spec, device="cpu"))
    lab.spec(["zero-shot", "transclip"], pools=[pools[0] | {"draws": 4}])
    assert {row.eval_set for row in awe_spec.status(spec).stale} == {"birds/few"}


def test_an_online_method_gets_each_stream_whole_and_in_order(lab, monkeypatch):
    seen, fit = [], Tda.fit
    monkeypatch.setattr(Tda, "fit", lambda self, given: seen.append(given) or fit(self, given))
    spec = lab.spec(["tda"], pools=[{"name": "s", "stream": "separate", "images": 5, "draws": 2}])
    lab.run(spec)
    test = lab.plan(spec).cells[1].eval_set.test
    assert [given.is_stream for given in seen] == [False, True, True]
    assert [file for given in seen[1:] for file in given.unlabelled._files] == test.files


@pytest.mark.parametrize(
    ("pool", "message"),
    [
        ({}, "the whole test set"),
        ({"stream": 0.1, "classes": 2}, "a stream goes through"),
        ({"imagse": 2}, "Did you mean 'images'"),
        ({"images": 30, "draws": 100_000}, "over the limit"),
    ],
)
def test_mistakes(lab, pool, message):
    with pytest.raises(AweSpecError, match=message):
        lab.run(lab.spec(["zero-shot"], pools=[{"name": "p"} | pool]))
