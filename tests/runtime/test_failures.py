"""Kills, full disks, damaged files and failing cells."""

import errno
import os
import resource
import shutil
import signal
from collections import Counter
from pathlib import Path

import pytest
import torch

from awe_spec.core.errors import AweSpecError, DataError
from awe_spec.runtime import executor
from tests.support.lab import FT, LP

METHODS = [
    "zero-shot",
    *({"method": name, **LP} for name in ("lp", "awe-lp", "wise-lp-oracle")),
    {"method": "awe-ft", **FT},
]


def in_children(lab, action, spec) -> tuple[list[int], str]:
    done = lab.shell(
        "warm-python", str(Path(__file__).parents[1] / "support" / "interrupted_runs.py"), action, str(spec)
    )
    return [int(word) for word in done.stdout.rpartition("statuses:")[2].split()], done.stderr


def assert_logged_once(lab, results):
    client, runs = lab.mlflow()
    assert {run.info.status for run in runs} == {"FINISHED"}
    assert Counter(run.data.tags["run_id"] for run in runs if "run_id" in run.data.tags) == Counter(
        row.run_id for row in results
    )
    assert len(runs) == len(results) + len({row.label[:5] for row in results})
    assert all(
        len(client.get_metric_history(run.info.run_id, "accuracy")) == 1
        for run in runs
        if "run_id" in run.data.tags
    )


def test_twenty_kills_end_in_the_same_results(lab, new_lab, warm_cli):
    spec = {
        "methods": [*METHODS, {"method": "ft", **FT, "steps": 25}],
        "shots": [1, 2, 4, 8],
        "seeds": [1, 2, 3],
    }
    statuses, _ = in_children(lab, "kill", lab.spec(**spec))
    assert statuses == [-signal.SIGKILL] * 20 + [0]
    results = (calm := new_lab("calm")).run(calm.spec(**spec)).results
    assert lab.stored() == calm.stored()
    assert_logged_once(lab, results)


def test_two_runs_at_once(lab, new_lab, warm_cli):
    spec = {"methods": METHODS, "shots": [2, 4], "seeds": [1, 2]}
    assert in_children(lab, "race", lab.spec(**spec))[0] == [0, 0]
    results = (calm := new_lab("calm")).run(calm.spec(**spec)).results
    assert lab.stored() == calm.stored()
    assert_logged_once(lab, results)


@pytest.mark.parametrize("method", ["lp", "ft"])
def test_ctrl_c_ends_an_endless_training_cleanly(tracked_lab, warm_cli, method):
    statuses, printed = in_children(
        tracked_lab, "interrupt", tracked_lab.spec([{"method": method, "steps": 10**7}])
    )
    assert (statuses, "Traceback" in printed) == ([130], False)
    assert not list(tracked_lab.root.rglob("*.partial"))


@pytest.mark.parametrize("backbone", ["vit", "resnet"])
def test_fine_tuning_resumes_from_its_last_saved_step(lab, new_lab, monkeypatch, backbone):
    spec = {"methods": [{"method": "ft", **FT, "steps": 9}], "shots": 4, "backbone": f"local-dir:{backbone}"}
    (expected,) = (calm := new_lab("calm")).run(calm.spec(**spec)).results
    steps, step = [], torch.optim.AdamW.step

    def counted(optimizer):
        steps.append(None)
        if len(steps) == 6:
            raise KeyboardInterrupt
        step(optimizer)

    monkeypatch.setattr(executor, "SNAPSHOT_SECONDS", 0)
    monkeypatch.setattr(torch.optim.AdamW, "step", counted)
    with pytest.raises(KeyboardInterrupt):
        lab.run(lab.spec(**spec))
    (resumed,) = lab.run(lab.spec(**spec)).results
    assert len(steps) == 6 + 4
    torch.testing.assert_close(lab.state(resumed), calm.state(expected), atol=0, rtol=0)
    assert not list(lab.root.glob(".awe-spec/snapshots/*"))


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content[: len(content) // 2],
        lambda content: content[:-9] + bytes([content[-9] ^ 1]) + content[-8:],
    ],
    ids=["cut", "flipped"],
)
@pytest.mark.parametrize("pattern", ["**/*.json", "**/*.safetensors", "features/**/*.safetensors"])
def test_damaged_cache_files_are_recomputed(lab, new_lab, pattern, damage):
    lab.run(lab.spec([METHODS[1], {"method": "ft", **FT}]))
    for path in lab.workspace.cache.glob(pattern):
        path.write_bytes(damage(path.read_bytes()))
    assert lab.results(METHODS) == new_lab("calm").results(METHODS)


def test_a_run_that_cannot_fit_is_refused_up_front(lab, monkeypatch):
    usage = shutil.disk_usage(lab.root)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=1000))
    with pytest.raises(AweSpecError, match=r"needs about .* of disk and 1.0 kB is free"):
        lab.results(METHODS)
    assert not list(lab.root.glob(".awe-spec/tasks/*"))


def test_read_only_results_are_refused_up_front(lab, monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, _: path != lab.workspace.results)  # root ignores modes
    with pytest.raises(AweSpecError, match="results: is read-only"):
        lab.results(METHODS)
    assert not list(lab.root.glob(".awe-spec/tasks/*"))


def test_a_prompt_too_long_names_the_spec_and_the_dataset(lab):
    with pytest.raises(AweSpecError, match=r"study\.yaml, birds: the prompt .* 77 tokens"):
        lab.results([{"method": "zero-shot", "prompts": ["word " * 80 + "{}"]}])


def test_a_disk_that_fills_midway_loses_nothing(lab, new_lab, cli):
    spec, limits = lab.spec(METHODS), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, limits[1]))  # less than a fine-tuned checkpoint
    try:
        status, printed = cli("run", spec, "--no-mlflow", "--device", "cpu")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (status, "free space" in printed, f"error {errno.EFBIG}" in printed) == (1, True, True)
    assert not list(lab.root.rglob("*.partial")) and not list(lab.root.rglob(".tmp*"))
    assert lab.to_run(spec)["train"] == 2
    assert lab.results(METHODS) == new_lab("calm").results(METHODS)


@pytest.mark.parametrize("method", ["lp", "ft"])
def test_a_diverging_cell_fails_alone(lab, cli, method):
    spec = lab.spec(
        [{"method": f"awe-{method}", "name": "wild", "steps": 30, "lr": 1e30}, *METHODS[:2]], seeds=[1, 2]
    )
    status, printed = cli("run", spec, "--no-mlflow")
    assert status == 1
    assert (
        "2 cells failed" in printed and "wild on birds (local-dir:vit, 2 shots, seed 2): The loss" in printed
    )
    assert [line.split(b",")[3] for line in lab.stored()["study.csv"].splitlines()[1:]] == [
        b"lp",
        b"lp",
        b"zero-shot",
    ]


def test_a_corrupt_image_stops_the_run_before_any_work(lab):
    (lab.root / "birds/images/red_fox/20.png").write_bytes(b"not a picture")
    with pytest.raises(DataError, match=r"20\.png: not a readable image"):
        lab.results(METHODS[-1:])
    assert not list(lab.root.glob(".awe-spec/tasks/*"))
