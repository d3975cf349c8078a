"""Shards, several devices and Ray all give what one process gives, and train nothing twice."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

import awe_spec
from awe_spec.core.errors import AweSpecError, SpecError
from awe_spec.inputs.spec_inputs import open_inputs
from awe_spec.planning.planner import make_plan
from awe_spec.runtime.parallel.shards import Shard
from awe_spec.runtime.parallel.worker import RunRequest
from tests.runtime.test_failures import assert_logged_once
from tests.support.lab import BIRDS, FT, LP

BEES = {"name": "bees", "images": "bees/images", "split": "bees/split.json"}
PLUGIN = """
import contextlib, os, time
from pathlib import Path
from awe_spec.methods import register
from awe_spec.methods.few_shot.fine_tune import FineTune

@register("watched")
class Watched(FineTune):
    def fit(self, given):
        folder = Path(__file__).parent
        if given.seed == 2 and len(given.shots) == 6 and (folder / "stall").exists():
            (folder / "stall").rename(folder / f"stalled-{os.getpid()}")
            time.sleep(600)
        if given.seed == 2 and len(given.shots) == 12 and (folder / "doomed").exists():
            own = str(given.shots.images.ids().tolist())
            with contextlib.suppress(FileExistsError):  # only the first such training is doomed
                (folder / "victim").symlink_to(own)
            if os.readlink(folder / "victim") == own:
                os._exit(1)
        with (folder / "fits.log").open("a") as log:
            print(os.getpid(), given.seed, *given.shots.images.ids().tolist(), file=log)
        return super().fit(given)
"""
STUDY = {
    "methods": ["zero-shot", {"method": "awe-lp", **LP}, {"method": "awe-watched", **FT, "alpha_step": 0.5}],
    "datasets": [BIRDS, BEES],
    "shots": [1, 2, 4],  # at one shot, each dataset borrows alpha from the other
    "seeds": [1, 2],
    "keep_checkpoints": False,
}
TRAININGS = 12


@pytest.fixture
def watched(tmp_path, monkeypatch, new_lab):
    """A method that logs its fits, importable here and in any child, and one process's results with it."""
    from awe_spec.methods import registry

    (tmp_path / "watched.py").write_text(PLUGIN)
    (info := tmp_path / "watched-1.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: watched\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[awe_spec.methods]\nwatched = watched\n")
    registry.available()
    monkeypatch.setattr(registry, "_methods", dict(registry._methods))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path), *sys.path[1:]]))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    __import__("watched")
    (calm := new_lab("calm")).run(calm.spec(**STUDY))
    (tmp_path / "fits.log").unlink()
    yield calm
    torch.set_num_threads(threads)
    del sys.modules["watched"]


def assert_like_one_process(lab, calm, at_least_workers=2):
    assert lab.stored() == calm.stored()
    fits = [line.split(maxsplit=1) for line in (lab.root.parent / "fits.log").read_text().splitlines()]
    assert list(Counter(what for _, what in fits).values()) == [1] * TRAININGS
    assert len({process for process, _ in fits}) >= at_least_workers


def kill_the_stalled_worker(folder: Path) -> threading.Thread:
    def watch():
        deadline = time.monotonic() + 300
        while not (marks := list(folder.glob("stalled-*"))) and time.monotonic() < deadline:
            time.sleep(0.05)
        os.kill(int(marks[0].name.partition("-")[2]), signal.SIGKILL)

    (folder / "stall").touch()
    (thread := threading.Thread(target=watch, daemon=True)).start()
    return thread


def test_three_shards_at_once(tracked_lab, watched, warm_cli):
    spec = tracked_lab.spec(**STUDY)

    def shard(number):
        return tracked_lab.shell("awe-spec", "run", str(spec), "--device", "cpu", "--shard", f"{number}/3")

    with ThreadPoolExecutor(3) as pool:
        assert any("Results:" in done.stdout for done in pool.map(shard, (1, 2, 3)))
    assert_like_one_process(tracked_lab, watched)
    assert_logged_once(tracked_lab, watched.run(watched.spec(**STUDY)).results)


def test_shards_in_turn_and_only_the_last_records(lab, watched):
    spec = lab.spec(**STUDY)
    first = lab.run(spec, shard="2/2")
    assert first.remaining and not first.results and not lab.stored()
    assert not lab.run(spec, shard="1/2").remaining
    assert_like_one_process(lab, watched, at_least_workers=1)
    assert_no_checkpoint_is_kept(lab, spec)


def assert_no_checkpoint_is_kept(lab, spec):
    checkpoints = {task.key for task in lab.plan(spec).tasks if task.is_checkpoint}
    assert checkpoints
    assert not checkpoints & {file.stem for file in lab.workspace.tasks.glob("*.safetensors")}


def test_a_shard_on_other_hardware_is_refused(lab, monkeypatch):
    spec = lab.spec([{"method": "lp", **LP}], seeds=[1, 2], precision="auto")
    monkeypatch.setattr("awe_spec.models.backbone.choose_precision", lambda *_: "fp32")
    assert lab.run(spec, shard="1/2").remaining
    monkeypatch.setattr("awe_spec.models.backbone.choose_precision", lambda *_: "bf16")
    with pytest.raises(AweSpecError, match="in fp32, and this device would use bf16"):
        lab.run(spec, shard="2/2")


def test_devices_without_a_share_save_no_time(lab):
    one, two = (lab.plan(lab.spec([{"method": "ft", **FT}], seeds=seeds)) for seeds in ([1], [1, 2]))
    assert (one.speed_up_on(8), two.speed_up_on(8), two.speed_up_on(1)) == pytest.approx((1, 2, 1))


def test_workers_replace_lost_class_vectors(lab):
    spec = lab.spec([{"method": "lp", **LP}])
    before = lab.run(spec).results
    (lab.workspace.cache / "tasks" / f"{lab.plan(spec).cells[0].evaluation.fit.text.key}.json").unlink()
    assert [each.accuracy for each in lab.run(spec, device="cpu,cpu").results] == [before[0].accuracy]


def test_two_devices_and_a_worker_that_dies(lab, watched, tmp_path):
    spec, killer = lab.spec(**STUDY), kill_the_stalled_worker(tmp_path)
    lab.run(spec, device="cpu,cpu")
    killer.join()
    assert_like_one_process(lab, watched)


def test_a_worker_that_dies_again_fails_only_its_cells(lab, watched, tmp_path):
    spec = lab.spec(**STUDY)
    (tmp_path / "doomed").touch()
    outcome = lab.run(spec, may_fail=True, device="cpu,cpu")
    (tmp_path / "doomed").unlink()
    assert outcome.results and outcome.failures
    assert all("seed 2" in cell and "worker failed" in why for cell, why in outcome.failures.items())
    assert_no_checkpoint_is_kept(lab, spec)
    lab.run(spec)
    assert lab.stored() == watched.stored()


def test_a_ray_cluster_with_a_worker_killed_midway(tracked_lab, watched, tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    ray = pytest.importorskip("ray", reason="Ray has no build for Python 3.15")

    ray.init("local", num_cpus=2, num_gpus=0, include_dashboard=False, object_store_memory=100 << 20)
    try:
        killer = kill_the_stalled_worker(tmp_path)
        outcome = tracked_lab.run(tracked_lab.spec(**STUDY), ray="auto", device="auto", track=True)
        killer.join()
    finally:
        ray.shutdown()
    assert list(tmp_path.glob("stalled-*"))
    assert_like_one_process(tracked_lab, watched)
    assert_logged_once(tracked_lab, outcome.results)


def test_a_worker_that_cannot_see_the_workspace_says_so(lab):
    order = RunRequest.of(awe_spec.load_spec(lab.spec(["lp"])), lab.workspace, awe_spec.Selection())
    with pytest.raises(AweSpecError, match="a worker cannot see this folder"):
        order.open()


def test_table4_divides_evenly(tmp_path):
    spec = awe_spec.load_spec(Path(__file__).parents[2] / "specs/table4.yaml")
    plan = make_plan(open_inputs(spec, awe_spec.Workspace(tmp_path), torch.device("cpu"), fetch=False))
    parts = [Shard(number, 8).part_of(plan) for number in range(1, 9)]
    keys = Counter(task.key for part in parts for task in part.tasks if not task.runs_anywhere)
    assert keys == Counter(task.key for task in plan.tasks if not task.runs_anywhere)
    loads = [sum(task.gflop() for task in part.tasks) for part in parts]
    assert sum(loads) / max(loads) > 7.5


@pytest.mark.parametrize("text", ["0/3", "4/3", "3", "a/b", "1/0", ""])
def test_bad_shards(lab, text):
    with pytest.raises(SpecError, match="with i from 1 to n"):
        lab.run(lab.spec(["lp"]), shard=text)


@pytest.mark.parametrize(("python", "advice"), [((3, 14), r"pip install"), ((3, 15), r"needs Python 3\.14")])
def test_without_ray_the_advice_suits_the_python(lab, monkeypatch, python, advice):
    monkeypatch.setitem(sys.modules, "ray", None)
    monkeypatch.setattr("awe_spec.runtime.parallel.pools.sys", SimpleNamespace(version_info=python))
    with pytest.raises(awe_spec.AweSpecError, match=advice):
        lab.run(lab.spec(["lp"]), ray="local")


def test_a_ray_address_that_does_not_answer_fails_at_once(lab):
    pytest.importorskip("ray", reason="Ray has no build for Python 3.15")
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        with pytest.raises(AweSpecError, match=r"Cannot join a Ray cluster.*refused"):
            lab.run(lab.spec(["lp"]), ray=f"127.0.0.1:{unheard.getsockname()[1]}")


def test_workers_end_with_their_parent(lab, watched, tmp_path):
    (tmp_path / "stall").touch()
    command = [
        sys.executable,
        "-m",
        "awe_spec",
        "run",
        lab.spec(**STUDY),
        "--device",
        "cpu,cpu",
        "--no-mlflow",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as parent:
        while not list(tmp_path.glob("stalled-*")):
            assert parent.poll() is None
            time.sleep(0.05)
        parent.kill()
        parent.communicate(timeout=120)  # its output stays open for as long as any worker lives
