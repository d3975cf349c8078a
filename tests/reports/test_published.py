from pathlib import Path

import pytest

import awe_spec
from awe_spec.reports.published import against_published
from awe_spec.reports.study import Study
from awe_spec.results.lock import Grid, Lock, Result
from tests.reports.test_tables import rows_of

LAION = "ViT-B-32/laion2b_s34b_b79k"
WITH_128 = ["imagenet", "oxford_pets", "flowers102", "food101", "eurosat", "ucf101"]
POOLED = {"pool_seeds": True}


def compared(by_dataset, shots=16, backbone=LAION, capped=False, dataset=None, changed=POOLED):
    rows = rows_of("mine", by_dataset, shots, backbone=backbone, capped=capped)
    grid = Grid(
        backbones=[backbone],
        eval_sets={name: [name] for name in by_dataset},
        shots={"mine": [shots]},
        seeds={"mine": [1, 2, 3]},
    )
    spec = {
        "datasets": [{"name": name, "eval_sets": []} | (dataset or {}) for name in by_dataset],
        "methods": [{"method": "awe-ft", "name": "mine"}],
    }
    results = [
        Result(**row.model_dump(), inputs={}, predictions="", checkpoint="", environments=[]) for row in rows
    ]
    lock = Lock(
        results=results, name="s", spec_folder=".", spec=spec, grid=grid, non_default={"mine": changed}
    )
    return [entry.text for entry in against_published(Study("s", rows, lock=lock))[0].lines[0].entries]


def test_differences_are_judged_against_seed_noise():
    theirs = float(compared({"eurosat": [1, 2, 3]})[2])
    assert compared({"eurosat": [theirs - 1, theirs + 0.3, theirs + 1]})[3:5] == ["+0.10", "within noise"]
    assert compared({"eurosat": [theirs - 2.1, theirs - 2, theirs - 1.9]})[3:5] == ["-2.00", "beyond noise"]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"backbone": "ViT-B-32/openai"}, f"theirs is {LAION}"),
        ({"capped": True}, "capped evaluation"),
        ({"dataset": {"prompts": ["{}"]}}, "other prompts"),
        ({"dataset": {"images": "mine"}}, "other data"),
        ({"changed": POOLED | {"steps": 60}}, "other settings"),
        ({"changed": {}}, "their alpha pools the seeds (set pool_seeds)"),
        ({"changed": {}, "shots": 2}, "their alpha pools the seeds (set pool_seeds)"),
    ],
)
def test_unlike_results_get_no_difference(change, reason):
    assert compared({"eurosat": [90, 91, 92]}, **change)[3:5] == ["", f"not comparable: {reason}"]


def test_averages_are_over_the_datasets_that_the_paper_has():
    line = compared({name: [80, 80, 80] for name in WITH_128} | {"dtd": [0, 0, 0]}, shots=128)
    assert (line[1], float(line[2]), line[5]) == ("80.00", pytest.approx(88.70, abs=0.011), "awe, 6 datasets")


@pytest.mark.parametrize("changed", [{}, POOLED])
def test_at_one_shot_both_kinds_of_awe_row_are_compared(changed):
    assert compared({"eurosat": [73, 74, 75]}, shots=1, changed=changed)[2:4] == ["73.10", "+0.90"]


@pytest.mark.parametrize("table", ["table3", "table4"])
def test_the_papers_tables_have_pooled_rows_that_train_nothing_more(table, tmp_path):
    path = Path(__file__).parents[2] / f"specs/{table}.yaml"
    spec = awe_spec.load_spec(path, ["datasets=[eurosat, dtd]", "protocol.shots=[1, 2, 16]"])
    pooled = {entry.name: entry.non_default for entry in spec.entries if entry.name.endswith("-pooled")}
    assert pooled == {"awe-lp-pooled": POOLED, "awe-ft-pooled": POOLED}

    def trainings(*names):
        only = awe_spec.Selection(methods=names)
        return awe_spec.plan(spec, awe_spec.Workspace(tmp_path), device="cpu", only=only).trainings

    assert trainings("awe-lp", "awe-ft", *pooled) == trainings("awe-lp", "awe-ft")
