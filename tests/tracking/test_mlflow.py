import shutil
from collections import Counter

import pytest
import requests

import awe_spec
from awe_spec.core.errors import AweSpecError
from tests.support.lab import FT, LP, Lab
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
    history = client.get_metric_history(run.info.run_id, "curve/half_accuracy")
    assert sorted((each.step, each.value) for each in history) == list(
        zip(range(0, 101, 10), curve["accuracy"], strict=True)
    )
    assert len(client.get_metric_history(run.info.run_id, "train_loss")) == 30
    parent = client.get_run(run.data.tags["mlflow.parentRunId"])
    assert parent.data.metrics["accuracy_mean"] == pytest.approx((first.accuracy + second.accuracy) / 2)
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
    assert not client.workspace.mlflow_database.exists()
    uris = [run.data.tags["checkpoint_uri"] for run in moved.mlflow("remote")[1] if "run_id" in run.data.tags]
    assert (len(uris), len(set(uris))) == (3, 1)


def test_an_unreachable_server_is_reported_before_any_work(lab, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:secret@127.0.0.1:{free_port()}")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    with pytest.raises(AweSpecError, match="unset MLFLOW_TRACKING_URI") as raised:
        lab.run(lab.spec(METHODS), track=True)
    assert "secret" not in str(raised.value)
    assert not list(lab.root.glob(".awe-spec/tasks/*"))
