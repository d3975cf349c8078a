"""Replaying and compiling a step, against the same step launched plainly."""

from dataclasses import replace

import pytest
import torch

from awe_spec.methods.few_shot import fine_tune
from awe_spec.models import compiling, replay
from tests.support.lab import FT
from tests.support.recordings import record_on_the_cpu

_FT = {"method": "ft", **FT, "steps": 12}
_CASES = {
    "ft": (_FT, "vit"),
    "ft-resnet": (_FT, "resnet"),
    "clip-lora": ({"method": "clip-lora", "steps": 12, "batch_size": 5}, "vit"),
} | {
    name: ({"method": name, "epochs": 6, "batch_size": 5}, "vit")
    for name in ("coop", "prograd", "clip-adapter")
}


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request, monkeypatch):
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
    return method.fit(given)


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
    monkeypatch.setattr(replay, "_RECORDS", None)
    _assert_same(_fit(method, given), whole)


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
    monkeypatch.setattr(replay, "_RECORDS", None)
    _assert_same(_fit(method, given), whole)


def test_an_accumulated_batch_is_replayed_whole(lab, monkeypatch, device):
    method, given, _ = lab.given(_FT | {"batch_size": 11}, device, shots=4)
    whole = method.fit(given)
    monkeypatch.setattr(fine_tune, "trainable_images", lambda tower, device: 4)
    assert method.fit(given).losses == pytest.approx(whole.losses, abs=1e-3)


@pytest.mark.gpu
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-3), ("bf16", 0.1)])
def test_a_compiled_training_follows_the_plain_one_and_resumes(lab, monkeypatch, precision, tolerance):
    method, given, _ = lab.given(_FT, "cuda", shots=4, precision=precision)
    expected = method.fit(given).losses
    monkeypatch.setattr(compiling, "_STEPS_WORTH_COMPILING", 1)
    watched = replace(given, monitor=_Snapshots())
    whole = method.fit(watched)
    assert whole.losses == pytest.approx(expected, abs=tolerance)
    _assert_same(method.fit(watched), whole)
