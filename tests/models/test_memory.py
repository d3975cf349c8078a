"""Less memory changes how a step is computed, and never what it computes."""

import gc
import json
import weakref

import pytest
import torch
import torch.nn.functional as F

from awe_spec.methods.few_shot import fine_tune
from awe_spec.models import memory
from awe_spec.models.encoders import causal_text, image
from awe_spec.models.linear import trainable_linear
from awe_spec.models.recomputation import bytes_kept_by
from tests.support import stand_ins
from tests.support.lab import FT

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
TIMM = {"image_size": 32, "timm_model_name": "test_convnext", "timm_proj": "linear", "timm_drop_path": 0.3}
LORA = {"method": "clip-lora", "steps": 4, "batch_size": 5, "lr": 0.01}


def fit_and_bytes_kept(method, given, monkeypatch):
    """The fit, and the most that any of its steps kept for the backward pass."""
    fitted, kept, storages = None, [], {}

    def note(tensor):
        if not tensor.is_mkldnn:
            storages[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()
        return tensor

    def end_of_step(fraction):
        kept.append(sum(each.nbytes() for each in storages.values()))
        storages.clear()

    monkeypatch.setattr(given.monitor, "progress", end_of_step)
    torch.manual_seed(0)
    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        fitted = method.fit(given)
    return fitted, kept[-1]


@pytest.mark.parametrize(
    ("settings", "backbone"),
    [
        ({"method": "ft", **FT, "batch_size": 12}, "resnet"),
        ({"method": "ft", **FT, "batch_size": 12}, "timm"),
        ({"method": "coop", "epochs": 2}, "vit"),
        (LORA, "vit"),
    ],
    ids=["batch norm", "stochastic depth", "prompts", "dropout"],
)
def test_recomputing_keeps_less_and_gives_the_same_bits(lab, monkeypatch, settings, backbone):
    if backbone == "timm":
        stand_ins.write_model(lab.root / "timm", TIMM)
    method, given, _ = lab.given(settings, shots=4, backbone=f"local-dir:{backbone}")
    whole, whole_bytes = fit_and_bytes_kept(method, given, monkeypatch)
    with memory.budgets_divided_by(2):
        lean, lean_bytes = fit_and_bytes_kept(method, given, monkeypatch)
    assert lean.losses == whole.losses
    torch.testing.assert_close(lean.state, whole.state, atol=0, rtol=0)  # running statistics included
    assert lean_bytes < 0.75 * whole_bytes


def test_a_resnet_recomputes_just_when_its_batch_does_not_fit(lab, monkeypatch):
    backbone = lab.given("lp", backbone="local-dir:resnet")[1].backbone
    tower, pixels = backbone.model.visual.requires_grad_(True).train(), torch.zeros(256, 32, 32, 3)
    needed = bytes_kept_by(lambda: backbone.image.encode(tower, pixels, trainable_linear("fp32")))
    for share, recomputes in ((1.1, False), (0.9, True)):
        monkeypatch.setattr(memory, "_NOMINAL_MEMORY", int(share * needed))
        trainable = backbone.image.trainable(len(pixels), steps=1)
        assert ("forward" in vars(trainable.module.layer1[0])) == recomputes


def test_a_tower_that_recomputes_is_freed_without_the_collector(lab, monkeypatch):
    method, given, _ = lab.given({"method": "ft", **FT}, backbone="local-dir:resnet")
    method.fit(given)  # imports leave cycles that reach the first caller
    blocks, recompute = [], image.recompute_blocks

    def noting(tower, random):
        blocks.append(weakref.ref(tower.layer1[0]))
        recompute(tower, random)

    monkeypatch.setattr(image, "recompute_blocks", noting)
    gc.disable()
    try:
        with memory.budgets_divided_by(2):
            method.fit(given)
        assert [block() for block in blocks] == [None]
    finally:
        gc.enable()


@pytest.mark.parametrize("device", DEVICES)
def test_many_prompts_are_taken_in_parts(lab, monkeypatch, device):
    prompts = [f"photo {number} of a {{}}." for number in range(7)]
    method, given, test = lab.given(LORA | {"prompts": prompts, "dropout": 0}, device, shots=4)

    def fit_and_classify():
        torch.manual_seed(0)
        fitted = method.fit(given)
        with torch.no_grad():
            return fitted.losses, method.logits_along(fitted.state, test.images, [0.5, 1])

    whole = fit_and_classify()
    monkeypatch.setattr(causal_text, "room_for_activations", lambda device, model_bytes: 300_000)
    assert len(given.backbone.text.prompts([[number] * 9 for number in range(21)], many=True)._trees) > 2
    torch.testing.assert_close(fit_and_classify(), whole, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("device", DEVICES)
def test_parts_that_are_recomputed_meet_the_same_dropout(lab, monkeypatch, device):
    method, given, _ = lab.given(LORA, device, shots=4)
    monkeypatch.setattr(causal_text, "room_for_activations", lambda device, model_bytes: 1)
    torch.manual_seed(0)
    lean = method.fit(given)
    monkeypatch.setattr(causal_text, "recomputed", lambda function, random: function)
    torch.manual_seed(0)
    torch.testing.assert_close(lean.state, method.fit(given).state, atol=0, rtol=0)


def run_out_of_memory(monkeypatch, while_true):
    """Partway through a training, when batch norm has already seen the batch."""
    cross_entropy, calls = F.cross_entropy, []

    def loss(logits, labels):
        calls.append(len(labels))
        if len(calls) > 1 and while_true(len(labels)):
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0 has 9 bytes")
        return cross_entropy(logits, labels)

    monkeypatch.setattr(fine_tune.F, "cross_entropy", loss)
    return calls


def test_a_resnet_that_runs_out_of_memory_ends_with_the_same_bits(new_lab, monkeypatch):
    def run(lab):
        (result,) = lab.run(lab.spec([{"method": "ft", **FT}], backbone="local-dir:resnet")).results
        return lab.state(result)

    expected = run(new_lab("roomy"))
    batches = run_out_of_memory(monkeypatch, lambda images: memory.budget_divisor() == 1)
    torch.testing.assert_close(run(lab := new_lab("tight")), expected, atol=0, rtol=0)
    assert set(batches) == {FT["batch_size"]}
    environments = json.loads(lab.stored()["study.lock.json"])["environments"].values()
    assert {each.get("memory budget") for each in environments} == {None, "1/2"}


def test_a_vit_that_runs_out_of_memory_accumulates_the_same_batch(new_lab, monkeypatch):
    def run(lab):
        (result,) = lab.run(lab.spec([{"method": "ft", **FT}])).results
        return lab.state(result)["delta.weight"]

    expected = run(lab := new_lab("roomy"))
    an_image = lab.given("lp")[1].backbone.image.activation_bytes()
    monkeypatch.setattr(memory, "_NOMINAL_MEMORY", 2 * 8 * an_image)
    batches = run_out_of_memory(monkeypatch, lambda images: images > 2)
    torch.testing.assert_close(run(new_lab("tight")), expected, atol=1e-5, rtol=0)
    assert batches == [6, 6, 3, *[2] * 3 * FT["steps"]]


def test_a_task_that_can_never_fit_says_so_and_the_others_go_on(lab, monkeypatch):
    run_out_of_memory(monkeypatch, lambda images: True)
    outcome = lab.run(lab.spec([{"method": "ft", **FT}, "zero-shot"]), may_fail=True)
    (why,) = outcome.failures.values()
    assert "ran out of memory" in why and "(CUDA out of memory. Tried to allocate 2.00 GiB)" in why
    assert [result.method for result in outcome.results] == ["zero-shot"]
    assert memory.budget_divisor() == 1
