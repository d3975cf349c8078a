import json
import shutil
from collections import Counter
from pathlib import Path
from unittest.mock import MagicMock

import pytest
import requests

import awe_spec
from awe_spec.core.errors import AweSpecError
from awe_spec.results.timings import read_timings
from awe_spec.tracking.mlflow_experiment import DESCRIPTION, Experiment
from awe_spec.tracking.mlflow_store import writing
from tests.support.lab import BIRDS, FT, LP, Lab
from tests.support.quick import quick
from tests.support.servers import free_port, mlflow_ui

METHODS = [
    "zero-shot",
    *({"method": name, **LP} for name in ("lp", "awe-lp", "wise-lp-oracle")),
    {"method": "ft", **FT},
]


def logged(lab):
    return {run.data.tags["awe_id"]: (run.data.params, run.data.metrics) for run in lab.mlflow()[1]}


def test_what_a_run_shows(tracked_lab):
    lab = tracked_lab
    results = lab.run(lab.spec(METHODS, shots=4, seeds=[1, 2]), track=True).results
    client, runs = lab.mlflow()
    first, second = (row for row in results if row.method == "awe-lp")
    (run,) = client.search_runs(
        [runs[0].info.experiment_id], "params.method = 'awe-lp' and params.seed = '1'"
    )
    assert (
        run.data.params.items()
        >= {"dataset": "birds", "shots": "4", "steps": "30", "labels_used": "shots"}.items()
    )
    assert (
        run.data.metrics.items()
        >= {"accuracy": first.accuracy, "alpha": first.alpha, **first.metrics}.items()
    )
    assert {"alpha_quarter", "alpha_half"} <= first.metrics.keys()
    curve = awe_spec.lineage(first.run_id)["curves"]["half"]
    history = client.get_metric_history(run.info.run_id, "curve/alpha_0_to_1_half_accuracy")
    assert sorted((each.step, each.value) for each in history) == list(
        zip(range(0, 101, 10), curve["accuracy"], strict=True)
    )
    assert len(client.get_metric_history(run.info.run_id, "train_loss")) == 30
    parent = client.get_run(run.data.tags["mlflow.parentRunId"])
    assert parent.data.metrics["accuracy_mean"] == pytest.approx((first.accuracy + second.accuracy) / 2)
    assert parent.data.metrics["accuracy"] == parent.data.metrics["accuracy_mean"]
    assert parent.data.metrics["ece"] == pytest.approx((first.ece + second.ece) / 2)
    assert [each.dataset.name for each in parent.inputs.dataset_inputs] == ["birds"]
    seconds = [read_timings("study", lab.workspace)[each.run_id].seconds for each in (first, second)]
    assert [each.info.end_time - each.info.start_time for each in (run, parent)] == pytest.approx(
        [1000 * seconds[0], 500 * sum(seconds)], abs=1
    )
    assert run.info.run_name == "seed 1 k=4 awe-lp birds"
    assert f"Alpha ({first.alpha:g}) is still to be applied" in run.data.tags[DESCRIPTION]
    plain = [each.data.tags for each in runs if each.info.run_name.startswith("seed 1 k=4 lp")]
    assert plain[0]["checkpoint"] == first.checkpoint and "Alpha" not in plain[0][DESCRIPTION]
    assert [each.step for each in client.get_metric_history(parent.info.run_id, "across_shots/accuracy")] == [
        4
    ]
    checkpoints = list(lab.root.glob("mlartifacts/**/checkpoint.safetensors"))
    assert (len(checkpoints), len({path.stat().st_ino for path in checkpoints})) == (9, 5)


def test_rerunning_logs_nothing_twice_and_new_seeds_join_their_mean(tracked_lab):
    lab = tracked_lab
    lab.run(lab.spec(METHODS[:2]), track=True)
    before = lab.workspace.mlflow_database.read_bytes()
    lab.run(lab.spec(METHODS[:2]), track=True)
    assert lab.workspace.mlflow_database.read_bytes() == before
    lab.run(lab.spec(METHODS[1:2], seeds=[1, 2]), track=True)
    runs = lab.mlflow()[1]
    seen = Counter(
        (run.data.params["method"], run.data.metrics.get("seeds"), run.data.tags["current"]) for run in runs
    )
    assert seen == {
        ("lp", None, "true"): 2,
        ("lp", 2, "true"): 1,
        ("zero-shot", None, "false"): 1,
        ("zero-shot", 1, "false"): 1,
    }


def test_a_run_says_why_it_has_no_artifacts_and_a_users_own_words_stay(tracked_lab):
    (lab := tracked_lab).run(lab.spec(METHODS[1:2], seeds=[1, 2], keep_checkpoints=False), track=True)
    client, runs = lab.mlflow()
    edited, untouched = (run for run in runs if "run_id" in run.data.tags)
    assert "no artifacts, because its spec sets `keep_checkpoints" in untouched.data.tags[DESCRIPTION]
    client.set_tag(edited.info.run_id, DESCRIPTION, "Mine")
    client.set_experiment_tag(edited.info.experiment_id, DESCRIPTION, "Also mine")
    lab.run(lab.spec(METHODS[1:2], seeds=[1, 2]), track=True)
    assert "under **Artifacts**" in client.get_run(untouched.info.run_id).data.tags[DESCRIPTION]
    assert client.get_run(edited.info.run_id).data.tags[DESCRIPTION] == "Mine"
    assert client.get_experiment_by_name("study").tags[DESCRIPTION] == "Also mine"


def test_a_method_that_starts_from_another_dataset_says_so(tracked_lab):
    lab, method = tracked_lab, quick("promptalign", tracked_lab)
    bees = {"name": "bees", "images": "bees/images", "split": "bees/split.json"}
    spec = lab.spec([method], datasets=[bees], max_eval_images=3)
    spec.write_text(json.dumps(json.loads(spec.read_text()) | {"sources": [BIRDS]}))
    lab.run(spec, track=True)
    (run,) = (each for each in lab.mlflow()[1] if "run_id" in each.data.tags)
    assert run.data.params.items() >= {"labels_used": "source", "started_from": "birds"}.items()
    assert "`started_from`" in run.data.tags[DESCRIPTION]
    (table,) = awe_spec.report(spec, kinds=["md"]).tables
    assert table.lines[0].labels == "source"
    assert "promptalign starts from a model fitted on labelled images of birds (source)." in table.notes


def test_writers_that_take_turns_see_each_others_runs(tracked_lab):
    with writing(workspace := tracked_lab.workspace):
        first, second = Experiment("study", workspace), Experiment("study", workspace)
        for key, one, other in (("a", second, first), ("b", first, second), ("c", second, first)):
            assert one.start(key, key, {}, {})
            one.finish(key)
            assert not other.start(key, key, {}, {})
            other.refresh()
    assert len(tracked_lab.mlflow()[1]) == 3


@pytest.mark.parametrize(
    ("uri", "prefix", "expected"),
    [
        ("databricks", None, "/Shared/awe-spec-study"),
        ("databricks://profile", "/Users/me/", "/Users/me/study"),
        ("http://databricks.invalid", None, "study"),
    ],
)
def test_databricks_gets_a_path_for_a_name(tmp_path, monkeypatch, uri, prefix, expected):
    """The client is a mock, so nothing is sent anywhere."""
    client = MagicMock(
        **{"get_experiment_by_name.return_value": None, "search_runs.return_value.token": None}
    )
    monkeypatch.setattr("awe_spec.tracking.mlflow_experiment.open_client", lambda _: client)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    if prefix:
        monkeypatch.setenv("AWE_SPEC_EXPERIMENT_PREFIX", prefix)
    with writing(workspace := awe_spec.Workspace(tmp_path)):
        Experiment("study", workspace)
    client.get_experiment_by_name.assert_called_once_with(expected)
    assert client.create_experiment.call_args.args[:2] == (expected, None)


def test_rebuilding_a_damaged_database(tracked_lab, new_lab):
    (lab := tracked_lab).run(lab.spec(METHODS), track=True)
    expected, copy = logged(lab), new_lab("copy")
    for name in ("registry", ".awe-spec"):
        shutil.copytree(lab.root / name, copy.root / name)
    copy.workspace.mlflow_database.write_bytes(lab.workspace.mlflow_database.read_bytes()[:20_000])
    assert awe_spec.rebuild_mlflow(copy.workspace) == 5
    assert logged(copy) == expected
    assert len(list(copy.root.glob("mlflow.db.damaged-*"))) == 1


def test_a_bare_ui_in_a_moved_folder_and_a_tracking_server(tracked_lab, new_lab, tmp_path, monkeypatch):
    from mlflow.artifacts import download_artifacts

    (result,) = tracked_lab.run(tracked_lab.spec(METHODS[1:2]), track=True).results
    (run,) = (each for each in tracked_lab.mlflow()[1] if "run_id" in each.data.tags)
    moved = Lab(tracked_lab.root.rename(tmp_path / "moved"))
    with mlflow_ui(moved.root) as address:
        served = requests.get(
            f"{address}/get-artifact",
            {"path": "checkpoint.safetensors", "run_uuid": run.info.run_id},
            timeout=60,
        )
        assert (
            served.content == (moved.workspace.cache / f"tasks/{result.checkpoint}.safetensors").read_bytes()
        )
        monkeypatch.setenv("MLFLOW_TRACKING_URI", address)
        client = new_lab("client")
        for _ in range(2):
            client.run(client.spec(METHODS[1:4], name="remote"), track=True)
        tags = [run.data.tags for run in moved.mlflow("remote")[1] if "run_id" in run.data.tags]
        (uri,) = {each["checkpoint_uri"] for each in tags}
        downloaded = download_artifacts(uri, dst_path=str(tmp_path / "download"), tracking_uri=address)
    assert len(tags) == 3 and not client.workspace.mlflow_database.exists()
    stored = client.workspace.tasks / f"{tags[0]['checkpoint']}.safetensors"
    assert Path(downloaded).read_bytes() == stored.read_bytes()


def test_an_unreachable_server_is_reported_before_any_work(lab, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:secret@127.0.0.1:{free_port()}")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    with pytest.raises(AweSpecError, match="unset MLFLOW_TRACKING_URI") as raised:
        lab.run(lab.spec(METHODS), track=True)
    assert "secret" not in str(raised.value)
    assert not list(lab.root.glob(".awe-spec/tasks/*"))
