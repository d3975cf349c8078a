"""Replaying and compiling a step, against the same step launched plainly."""

import logging
from dataclasses import replace

import pytest
import torch

from awe_spec.methods.snapshots import Trainings
from awe_spec.models import memory
from awe_spec.models.acceleration import compilation
from awe_spec.models.acceleration.checks import Check
from awe_spec.models.acceleration.fast_paths import CUDA_GRAPHS, paths_on
from awe_spec.models.device import choose_device
from awe_spec.runtime import device_checks
from tests.support.fast_paths import accumulate_in_parts, as_a_new_process
from tests.support.lab import FT
from tests.support.recordings import record_on_the_cpu

_FT = {"method": "ft", **FT, "steps": 12}
_CASES = {
    "ft": (_FT, "vit"),
    "ft-resnet": (_FT, "resnet"),
    "clip-lora": ({"method": "clip-lora", "steps": 12, "batch_size": 5}, "vit"),
} | {
    name: ({"method": name, "epochs": 6, "batch_size": 5}, "vit")
    for name in ("coop", "prograd", "clip-adapter", "kgcoop", "cocoop", "taskres")
}
_CASES |= {name: ({"method": name, "epochs": 6, "depth": 2}, "vit") for name in ("maple", "promptsrc")}
_CASES["2sfs"] = {"method": "2sfs", "steps": 12, "batch_size": 5}, "vit"


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request, monkeypatch):
    as_a_new_process(monkeypatch)
    if request.param == "cpu":
        record_on_the_cpu(monkeypatch)
    return request.param


class _Snapshots:
    """Keeps the snapshot after the fifth step, and hands it to the next training."""

    def __init__(self):
        self.steps, self.kept = 0, None

    def progress(self, fraction):
        self.steps += 1

    def snapshot_due(self):
        return self.steps == 5

    def save_snapshot(self, tensors):
        self.kept = {name: tensor.detach().to("cpu", copy=True) for name, tensor in tensors.items()}

    def load_snapshot(self):
        return self.kept


def _fit(method, given):
    torch.manual_seed(0)
    return method.fit(replace(given, trainings=Trainings()))


def _assert_same(one, other):
    assert one.losses == other.losses
    torch.testing.assert_close(one.state, other.state, atol=0, rtol=0)


@pytest.mark.parametrize(("settings", "backbone"), _CASES.values(), ids=_CASES)
def test_a_replayed_training_equals_a_launched_and_a_resumed_one(
    lab, monkeypatch, device, settings, backbone
):
    method, given, _ = lab.given(
        settings, device, shots=4, backbone=f"local-dir:{backbone}", precision="auto"
    )
    watched = replace(given, monitor=_Snapshots())
    whole = _fit(method, watched)
    _assert_same(_fit(method, watched), whole)
    assert watched.monitor.steps == 2 * len(whole.losses) - 5
    monkeypatch.setattr(CUDA_GRAPHS, "switched_off", {given.backbone.device})
    _assert_same(_fit(method, given), whole)


@pytest.mark.parametrize("case", ["ft-resnet", "coop", "prograd"])
def test_a_step_that_recomputes_is_replayed_to_the_same_bits(lab, device, case):
    settings, backbone = _CASES[case]
    method, given, _ = lab.given(settings, device, shots=4, backbone=f"local-dir:{backbone}")
    whole = _fit(method, given)
    with memory.budgets_divided_by(2):
        _assert_same(_fit(method, given), whole)


def test_a_step_that_cannot_be_recorded_is_launched_and_the_run_goes_on(new_lab, monkeypatch, device, caplog):
    def run(lab):
        (result,) = lab.run(lab.spec([_CASES["clip-lora"][0]]), device=device).results
        return lab.state(result)

    def reads_the_device(*arguments):
        loss = cross_entropy(*arguments)
        loss.item()
        return loss

    monkeypatch.setattr(device_checks, "check_paths", lambda paths, _: {each.name: Check() for each in paths})
    expected, cross_entropy = run(new_lab("recorded")), torch.nn.functional.cross_entropy
    monkeypatch.setattr(torch.nn.functional, "cross_entropy", reads_the_device)
    monkeypatch.setattr(logging.getLogger("awe_spec"), "handlers", [caplog.handler])
    torch.testing.assert_close(run(new_lab("launched")), expected, atol=0, rtol=0)
    assert "cuda-graphs is off" in caplog.text
    assert CUDA_GRAPHS not in paths_on(choose_device(device))
    if device == "cuda":  # the failed recording has left the allocator working
        held = torch.empty(1 << 30, dtype=torch.uint8, device=device)
        del held
        torch.cuda.empty_cache()
        assert torch.cuda.memory_reserved() < 1 << 30


def test_a_failed_training_frees_its_recording_at_once(lab, monkeypatch, device):
    method, given, _ = lab.given(_FT, device, shots=4)
    freed, reset = [], torch.cuda.CUDAGraph.reset
    monkeypatch.setattr(torch.cuda.CUDAGraph, "reset", lambda graph: freed.append(reset(graph)))
    monkeypatch.setattr(_Snapshots, "save_snapshot", lambda self, tensors: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        method.fit(replace(given, monitor=_Snapshots()))
    assert len(freed) == 1


@pytest.mark.gpu
def test_thousands_of_prompt_tokens_are_replayed(lab, monkeypatch):
    """Past 3,072 positions, the gradient of an embedding takes another kernel."""
    method, given, _ = lab.given(_CASES["coop"][0], "cuda", shots=4)
    given = replace(given, classes=[f"bird {number}" for number in range(200)])
    whole = _fit(method, given)
    monkeypatch.setattr(CUDA_GRAPHS, "switched_off", {given.backbone.device})
    _assert_same(_fit(method, given), whole)


def test_an_accumulated_batch_is_replayed_whole(lab, monkeypatch, device):
    method, given, _ = lab.given(_FT | {"batch_size": 11}, device, shots=4)
    whole = method.fit(given)
    accumulate_in_parts(monkeypatch, 4)
    assert method.fit(given).losses == pytest.approx(whole.losses, abs=1e-3)


@pytest.mark.gpu
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-3), ("bf16", 0.1)])
def test_a_compiled_training_follows_the_plain_one_and_resumes(lab, monkeypatch, precision, tolerance):
    method, given, _ = lab.given(_FT, "cuda", shots=4, precision=precision)
    expected = method.fit(given).losses
    monkeypatch.setattr(compilation, "_STEPS_WORTH_COMPILING", 1)
    watched = replace(given, monitor=_Snapshots())
    whole = _fit(method, watched)
    assert whole.losses == pytest.approx(expected, abs=tolerance)
    _assert_same(_fit(method, watched), whole)
