"""What a result says about how it was made: the settings that ran, and the marks in tables."""

import pytest

import awe_spec
from awe_spec.core.errors import SpecError
from awe_spec.methods.few_shot.gda_plus import GdaPlus
from awe_spec.methods.label_free.tda import Tda
from tests.support.lab import BIRDS, LP

EUROSAT = [BIRDS | {"name": "eurosat"}]


def test_published_settings_are_recorded_as_they_ran(tracked_lab):
    lab, method = tracked_lab, {"method": "tip-adapter-f", "official": True, "views": 1, "distinct_views": 1}
    (result,) = lab.run(lab.spec([method], datasets=EUROSAT), track=True).results
    client, runs = lab.mlflow()
    (run,) = (each for each in runs if "run_id" in each.data.tags)
    steps = max(each.step for each in client.get_metric_history(run.info.run_id, "train_loss"))
    assert (
        steps == awe_spec.lineage(result.run_id)["method"]["epochs"] == int(run.data.params["epochs"]) == 100
    )
    assert b'"epochs": 20' not in lab.stored()["study.lock.json"]
    assert awe_spec.verify(result.run_id, device="cpu")[0].matches


@pytest.mark.parametrize(("given", "expected"), [({}, 4), ({"cache_weight": 0}, 0), ({"cache_weight": 2}, 2)])
def test_an_explicit_value_wins_even_if_it_is_the_default(lab, monkeypatch, given, expected):
    ran, fit = [], Tda.fit
    monkeypatch.setattr(Tda, "fit", lambda method, given: ran.append(method) or fit(method, given))
    (result,) = lab.run(lab.spec([{"method": "tda", "official": True} | given], datasets=EUROSAT)).results
    assert awe_spec.verify(result.run_id, device="cpu")[0].matches
    assert [(each.cache_weight, each.sharpness) for each in ran] == [(expected, 8)] * 2
    assert awe_spec.lineage(result.run_id)["method"]["cache_weight"] == expected


@pytest.mark.parametrize(
    ("method", "key"),
    [
        ({"method": "coop", "prompts": "a {}"}, "prompts"),
        ({"method": "tpt", "class_text": "both"}, "class_text"),
        ({"method": "coop", "context_init": "a photo", "context_length": 4}, "context_length"),
        ({"method": "descriptions", "prompts": "a {}"}, "prompts"),
        ({"method": "zero-shot", "shots": 4}, "shots"),
    ],
)
def test_a_method_setting_without_effect_is_refused(lab, method, key):
    with pytest.raises(SpecError, match=rf"study\.yaml:\d+: `{key}` has no effect on {method['method']}"):
        awe_spec.load_spec(lab.spec([method]))


def test_a_wildcard_spares_the_methods_that_it_would_not_affect(lab):
    spec = awe_spec.load_spec(lab.spec(["lp", "coop"]), ["methods.*.prompts='a {}'"])
    assert [entry.common.prompts for entry in spec.entries] == [["a {}"], None]


def test_descriptions_that_no_method_reads(lab, caplog):
    spec = lab.spec(["lp"], datasets=[BIRDS | {"descriptions": "text.json"}])
    with pytest.raises(SpecError, match=r"text\.json does not exist, and no method reads"):
        awe_spec.load_spec(spec)
    (lab.root / "text.json").write_text("{}")
    awe_spec.load_spec(spec)
    assert "no method reads the `descriptions` of birds" in caplog.text


def test_seeds_with_the_same_shots_are_marked_and_give_no_interval(lab):
    lab.run(spec := lab.spec(["zero-shot", {"method": "lp", **LP}], shots=[4, 8], seeds=[1, 2, 3]))
    table = awe_spec.report(spec, kinds=["md"]).tables[0]
    assert [entry.numbers["marks"] for entry in table.lines[1].entries] == ["", "§"]
    assert "§ every seed had the same shots" in " ".join(table.notes)
    some, every = awe_spec.compare(spec, ["lp", "zero-shot"]).differences
    assert some.interval and (every.interval, every.same_shots) == (None, True)


def test_a_method_is_marked_on_the_datasets_that_set_its_constants(lab):
    assert "eurosat" in GdaPlus.tuned_on
    methods = ["gda-plus", {"method": "calibrated-lp", **LP}, {"method": "lp", **LP}]
    lab.run(spec := lab.spec(methods, datasets=[*EUROSAT, BIRDS]))
    marks = [
        [line.entries[0].numbers["marks"] for line in table.lines]
        for table in awe_spec.report(spec, kinds=["md"]).tables
    ]
    assert marks == [["¶", "¶", ""], ["¶", "¶", ""], ["", "", ""]]
