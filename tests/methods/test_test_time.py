"""Methods that see one test image at a time, and methods that start from another dataset's model."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image

import awe_spec
from awe_spec.core.errors import DataError, SpecError
from awe_spec.methods.given import Start
from awe_spec.methods.prompts.context import learned
from awe_spec.methods.test_time.mta import mode_of
from awe_spec.methods.test_time.zero import vote
from awe_spec.models.augmix import augmix, distorted
from awe_spec.models.preprocess import AUGMIX, STRONG, View
from awe_spec.spec.method_entry import parse_method
from benchmarks import stock_prompts as plain
from tests.methods.test_baselines import Case
from tests.support.lab import BIRDS, logits_of, stock_model
from tests.support.stand_ins import write_image

BEES = {"name": "bees", "images": "bees/images", "split": "bees/split.json"}
MAPLE = {"method": "maple", "epochs": 2, "depth": 2}
COOP = {"method": "coop", "epochs": 2, "context_init": "a photo of a"}


@pytest.mark.parametrize("augmix", [False, True])
def test_tpt(lab, augmix):
    method, given, test = lab.given({"method": "tpt", "views": 20, "augmix": augmix})
    clip, images = plain.PlainClip(stock_model(lab.root / "vit")[0], given), test.images[:3]
    (ours,) = logits_of(method, method.fit(given).state, images)
    expected = plain.tuned_logits(clip, method, {"context": clip.words(4)}, images)
    torch.testing.assert_close(ours, expected, atol=2e-3, rtol=0)


@pytest.mark.parametrize(("name", "source"), [("tpt", COOP), ("tpt", MAPLE), ("promptalign", MAPLE)])
def test_tuning_the_prompts_of_another_method(lab, name, source):
    case = Case(lab, source)
    settings = {"views": 20, "lr": 0.005, "starts_from": {"dataset": "birds", "method": source}}
    method, shots = parse_method({"method": name, **settings}).method, case.given.shots.images
    start = {key: each.detach() for key, each in case.fitted.state.items()}
    state = method.fit(replace(case.given, start=Start(case.method, start, shots))).state
    clip, images = plain.PlainClip(case.model, case.given), case.test.images[:3]
    statistics = plain.token_statistics(clip, start, shots) if name == "promptalign" else ()
    (ours,), (before,) = logits_of(method, state, images), logits_of(case.method, start, images)
    torch.testing.assert_close(
        ours, plain.tuned_logits(clip, method, learned(start), images, statistics), atol=2e-3, rtol=0
    )
    assert (ours - before).abs().max() > 0.05


def test_zero_votes_as_a_plain_count_does():
    torch.manual_seed(0)
    logits, endings = 3 * torch.randn(300, 7, 6), Counter()
    for views, ours in zip(logits, vote(logits, 4).tolist(), strict=True):
        ranked = sorted(views, key=lambda each: float(torch.special.entr(each.softmax(-1)).sum()))
        votes = Counter(int(each.argmax()) for each in ranked[:4])
        tied = [label for label, count in votes.items() if count == max(votes.values())]
        deciders = [int(each.argmax()) for each in ranked[4:] if int(each.argmax()) in tied]
        assert ours == (deciders[0] if deciders else max(tied, key=lambda label: ranked[4][label]))
        endings[len(tied) > 1, bool(deciders)] += 1
    assert len(endings) == 4


def test_mta_finds_the_mode_that_a_plain_loop_does():
    torch.manual_seed(0)
    head = 30 * F.normalize(torch.randn(5, 12), dim=-1)
    images = F.normalize(torch.randn(4, 1, 12) + 0.6 * torch.randn(4, 64, 12), dim=-1)
    for x, ours in zip(images.double(), mode_of(images, head), strict=True):
        squared = ((x[:, None] - x) ** 2).sum(-1)
        h2 = 0.5 * (squared + 9 * torch.eye(64)).topk(18, largest=False).values.mean(-1)
        s = (x @ head.double().T).softmax(-1)
        y, m = torch.full((64,), 1 / 64).double(), x[0]
        for _ in range(5):
            for _ in range(5):
                y = (((-((x - m) ** 2).sum(-1) / (2 * h2)).exp() + 4 * s @ s.T @ y) / 0.2).softmax(0)
            for _ in range(5):
                m = F.normalize((y * (-((x - m) ** 2).sum(-1) / (2 * h2)).exp()) @ x, dim=0)
        torch.testing.assert_close(ours, m.float(), atol=1e-4, rtol=0)
    flat = images[:, :1].expand(-1, 64, -1)
    torch.testing.assert_close(mode_of(flat, head), images[:, 0])


def test_zero_mta_and_tpt_embed_their_views_once(lab):
    spec = lab.spec([{"method": name, "views": 5} for name in ("zero", "mta", "tpt")])
    assert awe_spec.plan(spec, lab.workspace, device="cpu").images_to_embed == 30 * 5


def test_augmix_distorts_by_its_stated_amounts():
    pixels = np.random.default_rng(0).integers(0, 256, (224, 224, 3), np.uint8)
    posterised, solarised, shifted = (
        np.asarray(distorted(Image.fromarray(pixels), kind, 1.0, 1)) for kind in (2, 3, 7)
    )
    assert (posterised == pixels & 0xF0).all()
    assert (solarised == np.where(pixels >= 231, 255 - pixels, pixels)).all()
    assert (shifted[:, :-7] == pixels[:, 7:]).all() and not shifted[:, -7:].any()
    mixed = [augmix(pixels, np.random.default_rng(seed)) for seed in (0, 0, 1)]
    assert (mixed[0] == mixed[1]).all() and (mixed[0] != mixed[2]).any() and (mixed[0] != pixels).any()


def test_augmix_is_on_where_the_recipes_have_it_and_has_its_own_cache():
    tpt, tda = (parse_method(name).method for name in ("tpt", "tda"))
    assert [tpt.for_dataset(name).augmix for name in ("eurosat", "imagenet_a", "birds")] == [
        True,
        False,
        False,
    ]
    assert [tda.for_dataset(name).views for name in ("eurosat", "imagenet_a", "imagenet")] == [1, 64, 1]
    assert View(AUGMIX, 1, 0).key != View(STRONG, 1, 0).key


def test_tda_with_views_streams_the_mean_of_the_surest(lab):
    method, given, test = lab.given({"method": "tda", "views": 20, "cache_weight": 0})
    views = torch.stack([test.features(view) for view in (None, *given.unlabelled.views())], dim=1)
    features, entropies = method._surest_views(given.unlabelled, given.zero_shot_head)
    for own, feature, entropy in zip(views, features, entropies, strict=True):
        probabilities = (own @ given.zero_shot_head.T).softmax(-1)
        kept = torch.special.entr(probabilities).sum(-1).argsort()[:2]
        torch.testing.assert_close(feature, own[kept].mean(0))
        torch.testing.assert_close(entropy, torch.special.entr(probabilities[kept].mean(0)).sum())


def with_source(lab, methods, **spec):
    path = lab.spec(methods, **spec)
    path.write_text(path.read_text().replace('"protocol"', f'"sources": {BEES}, "protocol"'))
    return path


def test_a_source_is_trained_once_for_each_seed_and_shown_in_the_results(lab):
    start = {"starts_from": {"dataset": "bees", "shots": 3, "method": MAPLE}, "views": 3}
    spec = with_source(
        lab, [{"method": name, **start} for name in ("promptalign", "tpt", "zero")], seeds=[1, 2]
    )
    planned = awe_spec.plan(spec, lab.workspace, device="cpu")
    assert (planned.trainings, planned.images_to_embed) == ({"maple": 2}, 0)
    results = lab.run(spec).results
    assert {(row.dataset, row.shots, row.labels_used) for row in results} == {("birds", 0, "source")}
    own = lab.results([MAPLE], name="own", datasets=[BEES], shots=[3])["maple", 3, 1]
    traced = awe_spec.lineage(results[0].run_id, lab.workspace)
    assert traced["started_from"] == {"dataset": "bees", "checkpoint": own.checkpoint}
    assert traced["method"]["starts_from"]["method"]["depth"] == 2
    assert all(each.matches for each in awe_spec.verify(results[0].run_id, lab.workspace, progress=False))
    paths, names = lab.test_images()
    renamed = lab.checkpoint(results[0]).for_classes(sorted(set(names), reverse=True))
    assert renamed.predict(paths[:3]) == lab.checkpoint(results[0]).predict(paths[:3])

    for path in (lab.root / "bees/images/red_fox").glob("0[0-7].png"):
        write_image(path, 0, 555 + int(path.stem))
    assert awe_spec.lineage(results[0].run_id, lab.workspace)["result"]["stale"]


def test_other_shots_of_a_source_make_results_stale_without_its_images(lab):
    def spec(shots):
        return with_source(
            lab,
            [
                {
                    "method": "zero",
                    "views": 2,
                    "starts_from": {"dataset": "bees", "shots": shots, "method": COOP},
                }
            ],
        )

    lab.run(spec(2))
    (lab.root / "bees").rename(lab.root / "away")
    assert not awe_spec.status(spec(2), lab.workspace).stale
    assert [row.stale for row in awe_spec.status(spec(4), lab.workspace).stale] == ["shots"]


def test_a_slice_without_the_method_needs_no_source(lab):
    spec = with_source(
        lab, ["zero-shot", {"method": "zero", "starts_from": {"dataset": "bees", "method": MAPLE}}]
    )
    (lab.root / "bees").rename(lab.root / "away")
    assert len(lab.run(spec, only=awe_spec.Selection(methods=["zero-shot"])).results) == 1


def test_a_source_that_holds_the_test_images_is_refused(lab):
    for path in (lab.root / "bees/images/red_fox").glob("0[0-7].png"):
        path.write_bytes((lab.root / f"birds/images/red_fox/{14 + int(path.stem)}.png").read_bytes())
    spec = with_source(
        lab, [{"method": "zero", "starts_from": {"dataset": "bees", "shots": 2, "method": MAPLE}}]
    )
    with pytest.raises(DataError, match="the same image as the test image"):
        lab.run(spec)


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ({"method": "promptalign"}, "needs a model with image prompts"),
        ({"method": "lp", "starts_from": {"dataset": "birds", "method": "coop"}}, "starts from the backbone"),
        ({"method": "tpt", "starts_from": {"dataset": "birds", "method": "lp"}}, "only from prompts"),
        ({"method": "tpt", "starts_from": {"dataset": "birds", "method": "awe-lp"}}, "no rule for alpha"),
        ({"method": "tpt", "starts_from": {"dataset": "ants", "method": "coop"}}, r"Add sources: \[ants\]"),
        ({"method": "tpt", "starts_from": {"dataset": "birds", "method": COOP | {"lr": -1}}}, "lr"),
        (
            {"method": "mta", "prompts": "a {}", "starts_from": {"dataset": "birds", "method": "coop"}},
            "no effect",
        ),
    ],
)
def test_a_start_that_will_not_do_is_refused(lab, method, message):
    with pytest.raises(SpecError, match=message):
        awe_spec.load_spec(lab.spec([method], datasets=[BIRDS]))
