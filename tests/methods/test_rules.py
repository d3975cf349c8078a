from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize_scalar

import awe_spec
from awe_spec.methods import Curve, HeldOut
from awe_spec.methods.rule import alpha_grid, best_alpha
from awe_spec.methods.rules.awe import Awe
from awe_spec.methods.rules.naive import LogLinear
from tests.support.lab import BIRDS, LP

GRID = alpha_grid(0.1)
BEES = {"name": "bees", "images": "bees/images", "split": "bees/split.json"}


def peaked_at(*alphas):
    return Curve(GRID, [90.0 if alpha in alphas else 50.0 for alpha in GRID], [0.0] * 11)


def test_ties_take_the_mean():
    assert best_alpha([peaked_at(0.2, 0.3, 0.7)]) == pytest.approx(0.4)


@pytest.mark.parametrize(
    ("k", "trained_on"), [(2, [1]), (3, [1, 2]), (4, [1, 2]), (7, [1, 3]), (10, [2, 5]), (16, [4, 8])]
)
def test_awe_trains_on_a_quarter_and_a_half(k, trained_on):
    assert list(Awe().needs(k).values()) == [HeldOut(shots) for shots in trained_on]


@settings(derandomize=True, max_examples=200, database=None, deadline=None)
@given(st.integers(3, 500), st.sampled_from(GRID), st.sampled_from(GRID))
def test_awe_extends_a_line_in_log_shots(k, first, second):
    shots = [need.trained_on for need in Awe().needs(k).values()]
    line = np.polyfit(np.log(shots), [first, second], 1)
    choice = Awe().choose(k, {"quarter": [peaked_at(first)], "half": [peaked_at(second)]})
    assert choice.alpha == pytest.approx(np.clip(np.polyval(line, np.log(k)), 0, 1), abs=1e-9)


def test_awe_at_one_and_two_shots():
    assert Awe().choose(2, {"half": [peaked_at(0.3)]}).alpha == 0.3
    alone, borrowed = (
        Awe(prior=0.25).choose(1, {"others": curves}) for curves in ([], [peaked_at(0.1), peaked_at(0.6)])
    )
    assert (alone.alpha, alone.source) == (0.25, "prior")
    assert (borrowed.alpha, borrowed.source) == (pytest.approx(0.35), "other-datasets")


def test_log_linear():
    assert [LogLinear().choose(k, {}).alpha for k in (1, 16, 128, 256)] == pytest.approx([0, 4 / 7, 1, 1])


def test_borrowing_rules_take_the_other_datasets_oracle_alpha(lab):
    methods = [{"method": name, **LP} for name in ("awe-lp", "population-lp", "wise-lp-oracle")]
    rows = lab.run(lab.spec(methods, datasets=[BIRDS, BEES], shots=[1, 4])).results
    alpha = {(row.dataset, row.method, row.shots): row.alpha for row in rows}
    assert len({alpha[name, "wise-lp-oracle", k] for name in ("birds", "bees") for k in (1, 4)}) > 2
    for mine, other in (("birds", "bees"), ("bees", "birds")):
        assert alpha[mine, "awe-lp", 1] == alpha[other, "wise-lp-oracle", 1]
        assert alpha[mine, "population-lp", 4] == alpha[other, "wise-lp-oracle", 4]


def test_pooled_seeds_share_an_alpha_and_are_not_called_few_shot(lab):
    results = lab.results([{"method": "awe-lp", "pool_seeds": True, **LP}], shots=4, seeds=[1, 2, 3])
    assert len({result.alpha for result in results.values()}) == 1
    assert {(result.labels_used, result.alpha_source) for result in results.values()} == {
        ("shots+val", "pooled-seeds")
    }


def test_awe_scores_the_shots_that_each_training_left_out(lab):
    cell = lab.plan(lab.spec(["awe-lp"], shots=8)).cells[0]
    for name, trained_on in (("quarter", 2), ("half", 4)):
        sweep = cell.curves[name]
        assert len(sweep.fit.data["shots"]) == 3 * trained_on
        assert [*sweep.fit.data["shots"].files, *sweep.target.images.files] == cell.evaluation.fit.data[
            "shots"
        ].files


def test_calibrated_averages_the_held_out_and_zero_shot_estimates(lab):
    results = lab.results([{"method": name, **LP} for name in ("lp", "calibrated-lp")], shots=[1, 4, 8])
    cell = lab.plan(lab.root / "study.yaml").cells[-1]
    held_out, classifier = cell.curves["half"].target.images, lab.checkpoint(results["lp", 4, 1])

    def loss(alpha):
        logits = replace(classifier, alpha=alpha).probabilities(held_out.files).double().log()
        return minimize_scalar(
            lambda scale: float(F.cross_entropy(scale * logits, torch.tensor(held_out.labels))),
            bounds=(1 / 64, 8),
        ).fun

    ours = results["calibrated-lp", 8, 1]
    curve, half = awe_spec.lineage(ours.run_id)["curves"]["half"], ours.metrics["alpha_half"]
    assert curve["tempered_loss"][::5] == pytest.approx(
        [loss(alpha) for alpha in curve["alphas"][::5]], abs=0.01
    )
    assert curve["tempered_loss"][curve["alphas"].index(half)] == min(curve["tempered_loss"])
    at_one = 0.2 + 0.55 * ours.metrics["zero_shot_error"]
    odds = 8**0.75 * at_one / (1 - at_one)
    assert ours.alpha == pytest.approx((2 * half / (1 + half) + odds / (1 + odds)) / 2, abs=1e-5)
    one = results["calibrated-lp", 1, 1]
    assert one.alpha == pytest.approx(0.2 + 0.55 * one.metrics["zero_shot_error"], abs=1e-5)
