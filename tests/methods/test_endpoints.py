"""The linear probe and fine-tuning, against plain loops and at the two ends of alpha."""

import copy
import dataclasses
import math

import pytest
import torch
import torch.nn.functional as F

from awe_spec.methods import Labelled
from awe_spec.methods.base import interpolate
from awe_spec.methods.training import augmented_batches, full_batches
from awe_spec.models.preprocess import Augmentation
from tests.support.lab import FT, LP, stock_model


def plain_loop(parameters, forward, batches, steps, lr):
    """The paper's recipe as anyone would write it."""
    optimizer, warmup, losses = torch.optim.AdamW(parameters, lr, weight_decay=0.1), steps // 10, []
    for step, (inputs, labels) in zip(range(steps), batches, strict=False):
        factor = (
            (step + 1) / warmup
            if step < warmup
            else (1 + math.cos(math.pi * (step - warmup) / (steps - warmup))) / 2
        )
        optimizer.param_groups[0]["lr"] = lr * factor
        optimizer.zero_grad()
        loss = F.cross_entropy(forward(inputs), labels)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(parameters, 1.0)
        optimizer.step()
        losses.append(loss.item())
    return losses


def head_of(given):
    head = torch.nn.Linear(*given.class_vectors.T.shape)
    head.load_state_dict(
        {"weight": given.logit_scale * given.class_vectors, "bias": torch.zeros(len(given.classes))}
    )
    return head


@pytest.mark.parametrize("batch_size", [128, 5])
def test_batched_linear_probes_match_an_autograd_loop(lab, batch_size):
    settings = {"method": "lp", "steps": 100, "batch_size": batch_size}
    made = [lab.given(settings, shots=k, seeds=seed) for k, seed in [(4, 1), (2, 1), (4, 2), (4, 3)]]
    for (_, given, _), fitted in zip(made, made[0][0].fit_together([each[1] for each in made]), strict=True):
        head, x, y = head_of(given), given.shots.features(), given.shots.labels
        batches = (
            (x[rows % len(y)], y[rows % len(y)]) for rows in full_batches(len(y), batch_size, given.seed)
        )
        losses = plain_loop(list(head.parameters()), head, batches, 100, 0.2)
        torch.testing.assert_close(
            interpolate(fitted.state, 1.0), dict(head.state_dict()), atol=2e-4, rtol=1e-4
        )
        assert fitted.losses == pytest.approx(losses, abs=1e-4)


@pytest.mark.parametrize(
    ("classes", "width", "count"), [(10, 512, 10), (10, 512, 160), (7, 1024, 21), (100, 512, 200), (2, 16, 2)]
)
def test_a_head_is_the_same_to_the_bit_alone_and_in_a_stack(lab, classes, width, count):
    class Drawn:
        def __init__(self):
            self.drawn = F.normalize(torch.randn(count, width), dim=-1)

        def features(self, view):
            return self.drawn

    torch.manual_seed(0)
    method, given, _ = lab.given({"method": "lp", "steps": 25})
    given = dataclasses.replace(given, class_vectors=F.normalize(torch.randn(classes, width), dim=-1))
    givens = [
        dataclasses.replace(
            given, seed=seed, labelled={"shots": Labelled(Drawn(), torch.arange(count) % classes)}
        )
        for seed in range(5)
    ]
    for each, together in zip(givens, method.fit_together(givens), strict=True):
        alone = method.fit(each)
        torch.testing.assert_close(alone.state, together.state, atol=0, rtol=0)
        assert alone.losses == together.losses


def test_every_pass_of_batches_sees_each_shot_once():
    batches = full_batches(10, 4, seed=1)
    places = torch.tensor([place for _ in range(5) for place in next(batches)])
    assert sorted(places[:10].tolist()) == list(range(10))
    assert sorted(places[10:].tolist()) == list(range(10, 20))
    assert not torch.equal(places[:10], places[10:] % 10)


@pytest.mark.parametrize("name", ["vit", "resnet"])
def test_fine_tuning_and_its_interpolation_match_plain_torch(lab, name):
    settings = {"method": "ft", "steps": 10, "batch_size": 8, "lr": 1e-4}
    method, given, test = lab.given(settings, shots=4, backbone=f"local-dir:{name}")
    fitted = method.fit(given)
    model = torch.nn.ModuleDict({"tower": stock_model(lab.root / name)[0].visual, "head": head_of(given)})
    before = copy.deepcopy(model.state_dict())

    def forward(pixels):
        return model.head(F.normalize(model.tower(pixels.permute(0, 3, 1, 2)), dim=-1))

    batches = augmented_batches(given, Augmentation(0.9, False), 8, range(10))
    losses = plain_loop(list(model.train().parameters()), forward, batches, 10, 1e-4)
    assert fitted.losses == pytest.approx(losses, abs=5e-3)
    after, pixels = (
        copy.deepcopy(model.state_dict()),
        given.backbone.image.preprocess.normalise(test.images.pixels()),
    )
    ours = method.logits_along(fitted.state, test.images, [0.0, 0.3, 1.0])
    assert (ours[2] - ours[0]).abs().max() > 0.2
    for alpha, logits in zip([0.0, 0.3, 1.0], ours, strict=True):
        model.eval().load_state_dict({key: (1 - alpha) * before[key] + alpha * after[key] for key in before})
        torch.testing.assert_close(logits, forward(pixels).detach(), atol=0.02, rtol=0)


@pytest.mark.parametrize(
    ("endpoint", "settings", "backbone"), [("lp", LP, "vit"), ("ft", FT, "vit"), ("ft", FT, "resnet")]
)
def test_alpha_0_is_zero_shot_and_alpha_1_is_the_endpoint(lab, endpoint, settings, backbone):
    ends = [
        {"method": f"constant-{endpoint}", "name": f"at {alpha}", "alpha": alpha, **settings}
        for alpha in (0, 1)
    ]
    results = lab.results(
        ["zero-shot", {"method": endpoint, **settings}, *ends], backbone=f"local-dir:{backbone}"
    )
    probabilities = {
        name: lab.checkpoint(result).probabilities(lab.test_images()[0])
        for (name, _, _), result in results.items()
    }
    assert torch.equal(probabilities["at 0"], probabilities["zero-shot"])
    assert torch.equal(probabilities["at 1"], probabilities[endpoint])
    assert not torch.allclose(probabilities["at 0"], probabilities["at 1"], atol=1e-3)
    assert results["at 0", 2, 1].predictions == results["zero-shot", 0, 0].predictions
    assert results["at 1", 2, 1].predictions == results[endpoint, 2, 1].predictions


def test_zero_shot_matches_open_clips_classifier(lab):
    import open_clip

    prompts = ["a {}.", "art of the {} {x}"]
    result = lab.results([{"method": "zero-shot", "prompts": prompts}])["zero-shot", 0, 0]
    (model, pixels), (paths, names) = stock_model(lab.root / "vit"), lab.test_images()
    templates = [lambda name, prompt=prompt: prompt.replace("{}", name) for prompt in prompts]
    head = open_clip.build_zero_shot_classifier(
        model, open_clip.tokenize, ["red fox", "green frog", "blue jay"], templates
    )
    expected = (model.logit_scale.exp() * model.encode_image(pixels(paths), normalize=True) @ head).softmax(
        -1
    )
    classifier = lab.checkpoint(result)
    torch.testing.assert_close(classifier.probabilities(paths), expected.detach())
    right = [
        classifier.classes[label] == name for label, name in zip(expected.argmax(-1), names, strict=True)
    ]
    assert result.accuracy == pytest.approx(100 * sum(right) / len(right), abs=1e-4)
