"""Checking fast paths, and going on without those that fail."""

import json
import re

import pytest
import torch

import awe_spec
from awe_spec.core.errors import ModelError
from awe_spec.models import cuda_support
from awe_spec.models.acceleration import checks, comparisons, cuda_graphs, device_cropping, onednn
from awe_spec.models.acceleration.checks import check_paths
from awe_spec.models.acceleration.fast_paths import (
    COMPILED_BLOCKS,
    COMPILED_CROPPING,
    CUDA_GRAPHS,
    DEVICE_CROPPING,
    FAST_PATHS,
    ONEDNN,
    VARIABLE,
)
from awe_spec.models.device import choose_device, choose_devices
from awe_spec.runtime import device_checks
from tests.support.fast_paths import as_a_new_process, pretend_to_apply
from tests.support.lab import FT, LP
from tests.support.recordings import record_on_the_cpu

CPU, FAULTS = torch.device("cpu"), "tests.support.fast_paths"
RUN = "--no-mlflow", "--device", "cpu"
needs_onednn = pytest.mark.skipif(ONEDNN.needs(CPU) is not None, reason="needs a CPU with AVX2")


@pytest.fixture(autouse=True)
def new_process(monkeypatch):
    as_a_new_process(monkeypatch)
    monkeypatch.setenv(VARIABLE, "on")  # so that what the command sets is undone


def recorded_paths(lab):
    environments = json.loads(lab.stored()["study.lock.json"])["environments"].values()
    return {name for each in environments for name in each["fast paths"].split(", ")}


def problem_of(path):
    return check_paths([path], CPU)[path.name].problem


@needs_onednn
def test_the_check_of_onednn_notices_a_lost_bias(monkeypatch):
    assert problem_of(ONEDNN) is None
    linear = onednn.linear
    monkeypatch.setattr(onednn, "linear", lambda inputs, weight, bias: linear(inputs, weight, None))
    assert "differs from plain PyTorch" in problem_of(ONEDNN)


def test_the_check_of_cropping_notices_other_rounding(monkeypatch):
    assert problem_of(DEVICE_CROPPING) is None
    add = device_cropping._weighted_sum
    monkeypatch.setattr(device_cropping, "_weighted_sum", lambda *arguments: add(*arguments) - 1000)
    assert "differs from plain PyTorch" in problem_of(DEVICE_CROPPING)


@pytest.fixture
def small_towers(monkeypatch):
    monkeypatch.setattr(comparisons, "_WIDTH", 24)
    monkeypatch.setattr(comparisons, "_BATCH", 2)


def test_the_check_of_graphs_notices_a_replay_that_does_nothing(monkeypatch, small_towers):
    comparison = CUDA_GRAPHS.comparisons
    record_on_the_cpu(monkeypatch)
    monkeypatch.setattr(CUDA_GRAPHS, "comparisons", comparison)
    assert problem_of(CUDA_GRAPHS) is None
    monkeypatch.setattr(cuda_graphs.torch.cuda.CUDAGraph, "replay", lambda graph: None)
    assert "differs from plain PyTorch" in problem_of(CUDA_GRAPHS)


def test_the_check_of_compiling_notices_a_wrong_block(monkeypatch, small_towers):
    monkeypatch.setattr(torch, "compile", lambda function, dynamic: function)
    assert problem_of(COMPILED_BLOCKS) is None
    monkeypatch.setattr(torch, "compile", lambda function, dynamic: lambda *given: function(*given).relu())
    assert "differs from plain PyTorch" in problem_of(COMPILED_BLOCKS)


@pytest.mark.parametrize("fault", ["disagrees", "gives_nan", "raises"])
def test_a_faulty_path_is_switched_off_with_one_line_and_is_checked_once(lab, cli, monkeypatch, fault):
    pretend_to_apply(monkeypatch, CUDA_GRAPHS, f"{FAULTS}:{fault}")  # using it here would be an error
    spec = lab.spec([{"method": "ft", **FT}], seeds=[1, 2])
    status, printed = cli("run", spec, *RUN)
    assert status == 0
    assert len(re.findall(r"The fast path cuda-graphs is off on cpu: .* checks it again", printed)) == 1
    assert "cuda-graphs" not in recorded_paths(lab)

    as_a_new_process(monkeypatch)
    monkeypatch.setattr(device_checks, "check_paths", None)
    status, printed = cli("verify", spec, "--device", "cpu")
    assert status == 0
    assert "cuda-graphs is off" in printed


def test_what_is_checked_again(lab, monkeypatch):
    checked = []

    def run(steps, fault):
        as_a_new_process(monkeypatch)
        checked.clear()
        pretend_to_apply(monkeypatch, COMPILED_CROPPING, f"{FAULTS}:{fault}")
        lab.run(lab.spec([{"method": "lp", "steps": steps}]))
        return COMPILED_CROPPING in checked, "compiled-cropping" in recorded_paths(lab)

    monkeypatch.setattr(
        device_checks,
        "check_paths",
        lambda paths, device: checked.extend(paths) or check_paths(paths, device),
    )
    assert run(1, "finds_the_device_full") == (True, False)
    assert run(1, "agrees") == (False, False)  # there is nothing to compute
    assert run(2, "disagrees") == (True, False)  # a full device settled nothing
    assert run(3, "agrees") == (False, False)
    awe_spec.doctor(lab.workspace, device="cpu")
    assert run(4, "disagrees") == (False, True)
    monkeypatch.setattr(device_checks, "library_versions", lambda: {"torch": "another"})
    assert run(5, "agrees") == (True, True)


def test_a_check_that_crashes_takes_only_its_own_process_down(monkeypatch):
    monkeypatch.setattr(checks, "_CHECKED_IN_THIS_PROCESS", set())
    pretend_to_apply(monkeypatch, CUDA_GRAPHS, f"{FAULTS}:crashes")
    pretend_to_apply(monkeypatch, COMPILED_BLOCKS, f"{FAULTS}:agrees")
    found = check_paths([CUDA_GRAPHS, COMPILED_BLOCKS], CPU)
    assert "crashed with status 139" in found["cuda-graphs"].problem
    assert found["compiled-blocks"].problem is None
    monkeypatch.setattr(checks, "_SECONDS_ALLOWED", 0.01)
    assert "did not end" in problem_of(COMPILED_BLOCKS)


@pytest.mark.gpu
def test_a_check_that_breaks_cuda_leaves_this_process_working(monkeypatch):
    gpu = choose_device("cuda")
    monkeypatch.setattr(CUDA_GRAPHS, "comparisons", f"{FAULTS}:breaks_cuda")
    assert check_paths([CUDA_GRAPHS], gpu)["cuda-graphs"].problem
    assert torch.ones(3, device=gpu).sum() == 3


@pytest.mark.gpu
def test_every_path_agrees_on_this_gpu(lab):
    found = awe_spec.doctor(lab.workspace, device="cuda")
    assert not found.problems
    assert {"cuda-graphs", "device-cropping"} <= set(found.checks)


@needs_onednn
def test_a_path_that_passes_its_check_and_fails_at_work_is_switched_off(new_lab, cli, monkeypatch):
    def fails(*arguments):
        raise RuntimeError("could not create a primitive")

    plain, lab = new_lab("plain"), new_lab("lab")
    monkeypatch.chdir(plain.root)
    assert cli("--no-fast-paths", "run", plain.spec([{"method": "lp", **LP}]), *RUN)[0] == 0
    assert recorded_paths(plain) == {"none"}

    monkeypatch.setenv(VARIABLE, "on")
    monkeypatch.chdir(lab.root)
    pretend_to_apply(monkeypatch, ONEDNN)
    monkeypatch.setattr(torch.ops.mkldnn, "_linear_pointwise", fails)
    status, printed = cli("run", lab.spec([{"method": "lp", **LP}]), *RUN)
    assert status == 0
    assert printed.count("onednn is off on cpu: it failed (could not create a primitive)") == 1
    assert lab.stored() == plain.stored()


def test_a_path_is_not_blamed_for_a_methods_own_mistake(lab, monkeypatch):
    record_on_the_cpu(monkeypatch)
    calls, cross_entropy = [], torch.nn.functional.cross_entropy

    def fails_after_the_first_step(*arguments):
        calls.append(None)
        return cross_entropy(*arguments) if len(calls) == 1 else 1 / 0

    monkeypatch.setattr(torch.nn.functional, "cross_entropy", fails_after_the_first_step)
    (why,) = lab.run(lab.spec([{"method": "ft", **FT}]), may_fail=True).failures.values()
    assert "ZeroDivisionError" in why
    assert len(calls) == 3
    assert CUDA_GRAPHS.is_on(CPU)


def test_workers_inherit_the_switch(lab, monkeypatch):
    monkeypatch.setenv(VARIABLE, "off")
    lab.run(lab.spec(["zero-shot"]), device="cpu,cpu")
    assert recorded_paths(lab) == {"none"}


def test_a_mistyped_switch_is_refused(lab, cli, monkeypatch):
    monkeypatch.setenv(VARIABLE, "of")
    status, printed = cli("run", lab.spec(["zero-shot"]), *RUN)
    assert status == 1
    assert "Set it to on or off" in printed


def test_doctor_names_every_path_and_leaves_nothing_behind(tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, printed = cli("doctor", "--device", "cpu")
    assert status == 0
    assert all(words in printed for words in ("NVIDIA driver", *(path.name for path in FAST_PATHS)))
    pretend_to_apply(monkeypatch, CUDA_GRAPHS, f"{FAULTS}:disagrees")
    status, printed = cli("doctor", "--device", "cpu")
    assert status == 1
    assert "cuda-graphs: it differs from plain PyTorch by 0.1, over 0.05" in printed
    assert not list(tmp_path.iterdir())


def pretend_gpus(monkeypatch, capabilities, built_for=("sm_75", "sm_80", "sm_90a", "sm_100")):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(capabilities))
    monkeypatch.setattr(torch.mps, "device_count", lambda: 0)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda index: "a GPU")
    monkeypatch.setattr(torch.cuda, "get_device_capability", capabilities.__getitem__)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: list(built_for))


@pytest.mark.parametrize(
    ("capability", "built_for", "runs"),
    [
        ((7, 0), ["sm_75", "sm_80"], False),
        ((8, 9), ["sm_75", "sm_86"], True),
        ((9, 0), ["sm_90a"], True),
        ((12, 0), ["sm_90", "sm_100"], False),
        ((12, 0), ["sm_90", "compute_90"], True),
    ],
)
def test_which_gpus_a_build_runs_on(monkeypatch, capability, built_for, runs):
    pretend_gpus(monkeypatch, [capability], built_for)
    assert (cuda_support.cuda_problem(0) is None) == runs


def test_auto_passes_over_a_gpu_that_is_too_old(monkeypatch):
    pretend_gpus(monkeypatch, [(7, 0), (8, 0), (9, 0)])
    monkeypatch.setattr("awe_spec.models.device._make_cuda_repeatable", lambda: None)
    monkeypatch.setattr(torch.cuda, "set_device", lambda index: None)
    assert list(map(str, choose_devices("auto"))) == ["cuda:1", "cuda:2"]
    with pytest.raises(ModelError, match=r"compute capability 7\.0.*includes sm_70.*--device cpu"):
        choose_device("cuda")


def test_an_old_driver_is_explained(cli, monkeypatch):
    def too_old(index):
        raise RuntimeError("The NVIDIA driver on your system is too old (found version 12020). Please update")

    pretend_gpus(monkeypatch, [(8, 0), (8, 0)])
    monkeypatch.setattr(torch.cuda, "get_device_name", too_old)
    assert choose_devices("auto") == [CPU]
    status, printed = cli("doctor")
    assert status == 1
    assert re.search(r"too old \(found version 12020\).*needs an NVIDIA driver that supports CUDA", printed)
    assert "Using cpu for now" in printed
