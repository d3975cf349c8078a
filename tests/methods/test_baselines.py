"""Each baseline against a plain statement of its formula, on open_clip's own model."""

import json
import math
from dataclasses import replace

import numpy as np
import open_clip
import pytest
import torch
import torch.nn.functional as F
from torch.nn.utils import parametrize

from awe_spec.core.errors import SpecError
from awe_spec.methods import Endpoint
from awe_spec.methods.base import interpolate
from awe_spec.methods.registry import available
from awe_spec.methods.training import augmented_batches, full_batches, shuffled
from awe_spec.models.preprocess import MILD, STRONG, View
from awe_spec.spec.method_entry import parse_method
from tests.support.lab import BIRDS, logits_of, stock_model, undeclared
from tests.support.quick import quick

NAMES = ["red fox", "green frog", "blue jay"]


class Case:
    def __init__(self, lab, settings, shots=4, backbone="vit", **protocol):
        self.method, self.given, self.test = lab.given(
            settings, shots=shots, backbone=f"local-dir:{backbone}", **protocol
        )
        self.model = stock_model(lab.root / backbone)[0].requires_grad_(False)
        self.y, self.head, self.x = self.given.shots.labels, self.given.zero_shot_head, self.test.features()
        torch.manual_seed(0)
        self.fitted = self.method.fit(self.given)
        self.given = replace(
            self.given, labelled={use: undeclared(each) for use, each in self.given.labelled.items()}
        )
        torch.manual_seed(0)  # so that the reference starts from the same random values

    def view(self, augmentation, number):
        return self.given.shots.features(View(augmentation, 1, number))

    def check(self, expected, atol=1e-3):
        (ours,) = logits_of(self.method, self.fitted.state, self.test.images)
        torch.testing.assert_close(
            ours.log_softmax(-1), expected.detach().float().log_softmax(-1), atol=atol, rtol=1e-4
        )
        assert (ours.log_softmax(-1) - (self.x @ self.head.T).log_softmax(-1)).abs().max() > 10 * atol


def tip_keys(case):
    return F.normalize(
        torch.stack([case.given.shots.images.raw_features(View(MILD, 1, n)) for n in range(10)]).mean(0),
        dim=-1,
    )


def tip(case, x, keys, alpha, beta):
    return x @ case.head.T + alpha * torch.exp(-beta * (1 - x @ keys.T)) @ F.one_hot(case.y).float()


def test_tip_adapter_and_its_official_search(lab):
    case = Case(lab, {"method": "tip-adapter", "official": True})
    keys, val = tip_keys(case), case.given.val
    grid = [(0.1 + j * 9.9 / 20, 0.1 + i * 11.9 / 200) for i in range(200) for j in range(20)]
    features = val.features()
    best = max(grid, key=lambda pair: (tip(case, features, keys, *pair).argmax(-1) == val.labels).sum())
    case.check(tip(case, case.x, keys, *best))


def test_tip_adapters_default_leaves_each_shot_out(lab):
    case = Case(lab, "tip-adapter")
    keys, shots, own = tip_keys(case), case.given.shots.features(), F.one_hot(case.y).float()

    def held_out(alpha, beta):
        cache = torch.exp(-beta * (1 - shots @ keys.T)).fill_diagonal_(0) @ own * (1 + own / 3)
        return ((shots @ case.head.T + alpha * cache).argmax(-1) == case.y).sum()

    best = max(
        ((0.1 + j * 9.9 / 20, 0.1 + i * 11.9 / 20) for i in range(20) for j in range(20)),
        key=lambda pair: held_out(*pair),
    )
    case.check(tip(case, case.x, keys, *best))


@pytest.mark.parametrize(
    ("settings", "mix"), [({"cache_weight": 3}, (3, 1)), ({"sharpness": 4, "cache_weight": 9}, (9, 4))]
)
def test_setting_tip_adapters_weights_ends_its_search(lab, settings, mix):
    case = Case(lab, {"method": "tip-adapter", **settings})
    case.check(tip(case, case.x, tip_keys(case), *mix))


def test_a_lock_that_spells_out_tip_adapters_defaults_still_searches(lab):
    written = {"method": "tip-adapter", "cache_weight": 1.17, "sharpness": 1.0, "leave_one_out": True}
    assert parse_method(written).method.model_dump() == parse_method("tip-adapter").method.model_dump()


TIP_F = {"method": "tip-adapter-f", "epochs": 4, "batch_size": 5, "lr": 0.01}
WEIGHTS = [0.1 + j * 9.9 / 20 for j in range(20)]


def tip_grid(settings, count):
    sharpnesses = [0.1 + i * 11.9 / count for i in range(count)]
    return [
        (alpha, beta)
        for beta in ([settings["sharpness"]] if "sharpness" in settings else sharpnesses)
        for alpha in ([settings["cache_weight"]] if "cache_weight" in settings else WEIGHTS)
    ]


def trained_keys(case, alpha, beta):
    keys, count = tip_keys(case).requires_grad_(), len(case.y)
    optimizer = torch.optim.AdamW([keys], 0.01, eps=1e-4)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 4 * math.ceil(count / 5))
    for epoch in range(4):
        for rows in torch.tensor(shuffled(count, 1, epoch)).split(5):
            optimizer.zero_grad()
            logits = tip(case, case.view(MILD, epoch)[rows], keys, alpha, beta)
            F.cross_entropy(logits, case.y[rows]).backward()
            optimizer.step()
            schedule.step()
    return keys.detach()


def held_out_loss(case, keys, alpha, beta):
    """Each shot that has classmates, against a cache without it in which they make up for its absence."""
    total = 0.0
    for index, (x, label) in enumerate(zip(case.given.shots.features(), case.y.tolist(), strict=True)):
        if (size := int((case.y == label).sum())) > 1:
            others = torch.arange(len(keys)) != index
            cache = torch.exp(-beta * (1 - keys[others] @ x)) @ F.one_hot(case.y)[others].float()
            cache[label] *= size / (size - 1)
            total -= float((case.head @ x + alpha * cache).log_softmax(-1)[label])
    return total


@pytest.mark.parametrize(
    "settings", [{}, {"cache_weight": 2.0}, {"sharpness": 3.0}, {"cache_weight": 1.17, "sharpness": 1.0}]
)
def test_tip_adapter_f_trains_at_the_weights_of_lowest_held_out_loss(lab, settings):
    case = Case(lab, TIP_F | settings)
    keys = tip_keys(case)
    best = min(tip_grid(settings, 20), key=lambda pair: held_out_loss(case, keys, *pair))
    assert tuple(case.fitted.metrics.values()) == pytest.approx(best)
    case.check(tip(case, case.x, trained_keys(case, *best), *best))


def test_tip_adapter_f_holds_out_no_class_that_has_one_shot(lab):
    split = json.loads((lab.root / "birds/split.json").read_text())
    split["train"] = split["train"][7:]  # leaves one of the first class's eight
    (lab.root / "birds/split.json").write_text(json.dumps(split))
    case = Case(lab, TIP_F, short_classes="allow")
    assert case.y.bincount().tolist() == [1, 4, 4]
    keys = tip_keys(case)
    best = min(tip_grid({}, 20), key=lambda pair: held_out_loss(case, keys, *pair))
    case.check(tip(case, case.x, trained_keys(case, *best), *best))


@pytest.mark.parametrize(("settings", "mix"), [({}, (5, 6)), ({"cache_weight": 2}, (2, 6))])
def test_tip_adapter_f_at_one_shot_takes_the_middle_of_its_search(lab, settings, mix):
    case = Case(lab, TIP_F | settings, shots=1)
    case.check(tip(case, case.x, trained_keys(case, *mix), *mix))


@pytest.mark.parametrize(
    ("settings", "start"), [({}, (1.17, 1)), ({"cache_weight": 4}, (4, 1)), ({"sharpness": 3}, (1.17, 3))]
)
def test_official_tip_adapter_f_searches_after_training(lab, settings, start):
    case = Case(lab, TIP_F | {"official": True} | settings)
    keys, features, labels = trained_keys(case, *start), case.given.val.features(), case.given.val.labels
    best = max(
        tip_grid(settings, 200),
        key=lambda pair: (tip(case, features, keys, *pair).argmax(-1) == labels).sum(),
    )
    case.check(tip(case, case.x, keys, *best))


def test_official_tip_adapter_f_takes_the_datasets_constants():
    method = parse_method({"method": "tip-adapter-f", "official": True}).method.for_dataset("eurosat")
    assert (method.starting_weight, method.epochs, method.cache_weight) == (2, 100, None)


@pytest.mark.parametrize(
    "settings",
    [
        {"method": "tip-adapter", "leave_one_out": True},
        {"method": "tip-adapter", "leave_one_out": False},
        {"method": "tip-adapter", "official": True},
        TIP_F,
        TIP_F | {"official": True},
        TIP_F | {"cache_weight": 2, "official": True},
        TIP_F | {"sharpness": 2},
    ],
)
def test_tip_adapters_idle_settings_are_those_that_change_nothing(lab, settings):
    method, given, _ = lab.given(settings, shots=4)
    others = {
        "cache_weight": 7.3,
        "sharpness": 7.3,
        "starting_weight": 7.3,
        "max_cache_weight": 0.05,
        "max_sharpness": 0.05,
        "leave_one_out": not settings.get("leave_one_out", True),
    }
    for each in given.labelled.values():  # another value may bring on a search, which reads centre crops
        each.images._declared = each.images._declared and each.images._declared.__replace__(centre=True)
    before, unchanged = method.fit(given).state, set()
    for name in others.keys() & type(method).model_fields.keys():
        after = method.model_copy(update={name: others[name]}).fit(given).state
        if all(torch.equal(before[key], after[key]) for key in before):
            unchanged.add(name)
    assert unchanged == method.idle_settings().keys()


COOP = {"epochs": 4, "batch_size": 5}


def coop_loop(case, parameters, backward, lr=0.002):
    optimizer = torch.optim.SGD(parameters, lr, momentum=0.9, weight_decay=5e-4)
    for epoch in range(4):
        optimizer.param_groups[0]["lr"] = (
            lr / 2 * (1 + math.cos(math.pi * (epoch - 1) / 4)) if epoch else 1e-5
        )
        for rows in torch.tensor(shuffled(12, 1, epoch))[:10].split(5):
            optimizer.zero_grad()
            backward(case.view(STRONG, epoch)[rows], case.y[rows])
            optimizer.step()


def test_clip_adapter(lab):
    case = Case(lab, {"method": "clip-adapter", **COOP, "lr": 0.1})
    adapter = torch.nn.Sequential(
        torch.nn.Linear(16, 4, bias=False),
        torch.nn.ReLU(),
        torch.nn.Linear(4, 16, bias=False),
        torch.nn.ReLU(),
    )

    def logits(x):
        return F.normalize(0.2 * adapter(x) + 0.8 * x, dim=-1) @ case.head.T

    coop_loop(case, adapter.parameters(), lambda x, y: F.cross_entropy(logits(x), y).backward(), 0.1)
    case.check(logits(case.test.images.raw_features()))


def stock_prompt_head(case, context, pattern):
    """All 77 tokens of every prompt, with each X replaced by a learned vector."""
    model, tokens = case.model, open_clip.tokenize([pattern.format(name) for name in NAMES])
    embedded = model.token_embedding(tokens)
    embedded[tokens == open_clip.tokenize("X")[0, 1]] = context.repeat(
        3 * pattern.count("X") // len(context), 1
    )
    hidden = model.ln_final(
        model.transformer(embedded + model.positional_embedding, attn_mask=model.attn_mask)
    )
    return case.given.logit_scale * F.normalize(
        hidden[range(3), tokens.argmax(-1)] @ model.text_projection, dim=-1
    )


@pytest.mark.parametrize(
    ("settings", "pattern", "vectors"),
    [
        ({}, "X " * 16 + "{}.", 16),
        ({"name_position": "middle", "context_length": 5}, "X X {} X X X.", 5),
        ({"class_specific": True, "context_length": 2}, "X X {}.", 6),
        ({"context_init": "a photo of a"}, "X X X X {}.", 0),
    ],
)
def test_coop(lab, settings, pattern, vectors):
    case = Case(lab, {"method": "coop", **COOP, "lr": 2e-4, **settings})
    words = case.model.token_embedding(open_clip.tokenize("a photo of a")[0, 1:5])
    start = 0.02 * torch.randn(vectors, 16) if vectors else words
    context = start.clone().requires_grad_()
    coop_loop(
        case,
        [context],
        lambda x, y: F.cross_entropy(x @ stock_prompt_head(case, context, pattern).T, y).backward(),
        2e-4,
    )
    torch.testing.assert_close(case.fitted.state["context"] - start, context - start, atol=1e-6, rtol=1e-2)
    case.check(case.x @ stock_prompt_head(case, context, pattern).T)


@pytest.mark.parametrize("official", [False, True])
def test_prograd(lab, official):
    case = Case(lab, {"method": "prograd", **COOP, "lr": 2e-4, "strength": 0.8, "official": official})
    words = case.model.token_embedding(open_clip.tokenize("a photo of a")[0, 1:5])
    context, pattern, conflicts = (
        torch.cat([torch.zeros(12, 16) if official else 0.02 * torch.randn(12, 16), words]).requires_grad_(),
        "X " * 16 + "{}.",
        [],
    )

    def backward(x, y):
        logits = x @ stock_prompt_head(case, context, pattern).T
        general = -((x @ case.head.T).softmax(-1) * logits.log_softmax(-1)).sum(-1).mean()
        g, h = (
            torch.autograd.grad(loss, context, retain_graph=True)[0]
            for loss in (F.cross_entropy(logits, y), general)
        )
        conflicts.append((g * h).sum() < 0)
        context.grad = g - 0.8 * (g * h).sum() / (h * h).sum() * h if conflicts[-1] else g

    coop_loop(case, [context], backward, 2e-4)
    assert any(conflicts)
    case.check(case.x @ stock_prompt_head(case, context, pattern).T)


@pytest.mark.parametrize(("official", "shots"), [(True, 4), (False, 4), (False, 1)])
def test_gda(lab, official, shots):
    case = Case(lab, {"method": "gda", "official": official}, shots)
    views, labels = np.concatenate([case.view(MILD, n).double() for n in range(10)]), np.tile(case.y, 10)

    def logits(x, alpha, keep=slice(None)):
        means = np.stack([views[keep][labels[keep] == c].mean(0) for c in range(3)])
        centred, x = views[keep] - means[labels[keep]], x.double().numpy()
        scatter = centred.T @ centred
        precision = 16 * np.linalg.pinv(scatter + np.trace(scatter) / (len(centred) - 1) * np.eye(16))
        return torch.tensor(
            x @ case.head.numpy().T
            + alpha * (x @ precision @ means.T - np.diag(means @ precision @ means.T) / 2)
        )

    def correct(alpha):
        if official:
            return (logits(case.given.val.features(), alpha).argmax(-1) == case.given.val.labels).sum()
        ranks, x = np.arange(12) // 3, case.given.shots.features()
        total = 0
        for out in range(4):
            keep = np.tile(ranks != out, 10)
            whole, part = ((logits(x, 1, rows) - logits(x, 0)).std(-1).mean() for rows in (slice(None), keep))
            guesses = logits(x[ranks == out], alpha * float(whole / part), keep).argmax(-1)
            total += (guesses == case.y[ranks == out]).sum()
        return total

    alpha = case.fitted.metrics["gaussian_weight"]
    assert shots == 1 or alpha == pytest.approx(max((10.0**power for power in range(-4, 3)), key=correct))
    case.check(logits(case.x, alpha), atol=5e-3)


def test_clap(lab):
    case = Case(lab, {"method": "clap", "views": 3, "epochs": 6, "batch_size": 6})
    anchors = case.model.encode_text(open_clip.tokenize([f"a photo of a {name}." for name in NAMES]))
    pool, labels = torch.cat([case.view(STRONG, n) for n in range(3)]), case.y.repeat(3)
    penalty = torch.stack([(pool[labels == c] @ case.head.T).softmax(-1)[:, c].mean() for c in range(3)])
    weights, batches = anchors.clone().requires_grad_(), full_batches(36, 6, 1)
    optimizer = torch.optim.SGD([weights], 0.1, momentum=0.9)
    for epoch in np.arange(12) // 2:
        optimizer.param_groups[0]["lr"] = 0.05 * (1 + math.cos(math.pi * (epoch - 1) / 6)) if epoch else 1e-5
        rows = next(batches) % 36
        logits = case.given.logit_scale * pool[rows] @ F.normalize(weights, dim=-1).T
        optimizer.zero_grad()
        (
            F.cross_entropy(logits, labels[rows])
            + sum(penalty[c] * (weights[c] - anchors[c]).norm() ** 2 for c in range(3)) / 3
        ).backward()
        optimizer.step()
    case.check(case.given.logit_scale * case.x @ F.normalize(weights, dim=-1).T)


def test_lp_plus_plus(lab):
    case = Case(lab, {"method": "lp++", "steps": 30})
    x, text, own = case.view(MILD, 0).double(), case.given.class_vectors.double(), F.one_hot(case.y).double()
    cosines = x @ text.T
    weight, bias = own.T @ x, (2 * torch.rand(3).double() - 1) / 4
    blend = torch.full((3,), 250 * (cosines * own).sum().item() / 12).double()
    rate, blend_rate = 4 * 12 / torch.linalg.svdvals(x)[0] ** 2, 12 / (4 * (cosines**2).sum(0).max())
    weight_speed = bias_speed = blend_gradient = 0
    for step in range(1, 31):
        errors = ((x @ weight.T + bias + blend * cosines).softmax(-1) - own) / 12
        weight_speed, bias_speed = 0.9 * weight_speed + errors.T @ x, 0.9 * bias_speed + errors.sum(0)
        blend_gradient = blend_gradient + (errors * cosines).sum(0)
        weight, bias = weight - rate * weight_speed, bias - rate * bias_speed
        blend = blend - blend_rate * blend_gradient * (step % 10 == 0)
    case.check(case.x.double() @ (weight + blend[:, None] * text).T + bias, atol=5e-3)


def whole_set_views(case, augmentation, number):
    images = case.given.shots.images
    crops = [
        images.backbone.image.preprocess.random_view(file.load(), file.sha256, View(augmentation, 1, number))
        for file in images._files
    ]
    return planes(case, torch.tensor(np.stack(crops)))


def planes(case, pixels):
    return case.given.backbone.image.preprocess.normalise(pixels).permute(0, 3, 1, 2)


@pytest.mark.parametrize("backbone", ["vit", "resnet"])
def test_prolip(lab, backbone):
    case = Case(lab, {"method": "prolip", "steps": 5, "lr": 0.01}, backbone=backbone)
    projection = case.model.visual.proj if backbone == "vit" else case.model.visual.attnpool.c_proj.weight
    start, optimizer = projection.clone(), torch.optim.Adam([projection.requires_grad_()], 0.01, eps=1e-4)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 5)
    for step in range(5):
        logits = case.model.encode_image(whole_set_views(case, MILD, step), normalize=True) @ case.head.T
        optimizer.zero_grad()
        (F.cross_entropy(logits, case.y) + ((projection - start) ** 2).sum() / 4).backward()
        optimizer.step()
        schedule.step()
    case.check(case.model.encode_image(planes(case, case.test.images.pixels()), normalize=True) @ case.head.T)


def test_clip_lora(lab):
    case = Case(lab, {"method": "clip-lora", "steps": 5, "batch_size": 6, "lr": 0.005, "dropout": 0})

    class LowRank(torch.nn.Module):
        def __init__(self, down):
            super().__init__()
            self.down, self.up = torch.nn.Parameter(down), torch.nn.Parameter(torch.zeros_like(down.mT))

        def forward(self, weight):
            return weight + torch.cat([self.up[part] @ self.down[part] for part in range(3)]) / math.sqrt(2)

    for tower, width in ((case.model.visual, 32), (case.model, 16)):
        for block, down in zip(
            tower.transformer.resblocks, (2 * torch.rand(2, 3, 2, width) - 1) / width**0.5, strict=True
        ):
            parametrize.register_parametrization(block.attn, "in_proj_weight", LowRank(down))

    def logits(pixels):
        texts = case.model.encode_text(
            open_clip.tokenize([f"a photo of a {name}." for name in NAMES]), normalize=True
        )
        return case.given.logit_scale * case.model.encode_image(pixels, normalize=True) @ texts.T

    optimizer = torch.optim.AdamW([each for each in case.model.parameters() if each.requires_grad], 0.005)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 5, 1e-6)
    for pixels, labels in augmented_batches(case.given, STRONG, 6, range(5)):
        optimizer.zero_grad()
        F.cross_entropy(logits(pixels.permute(0, 3, 1, 2)), labels).backward()
        optimizer.step()
        schedule.step()
    case.check(logits(planes(case, case.test.images.pixels())))


@pytest.mark.parametrize(
    "name",
    [name for name, (method, rule) in available().items() if not rule and issubclass(method, Endpoint)],
)
def test_every_endpoint_starts_at_zero_shot(lab, name):
    case = Case(lab, quick(name, lab) | ({} if name == "lp++" else {"lr": 0.01}))
    logits = logits_of(case.method, case.fitted.state, case.test.images, alphas=[0.0, 1.0])
    torch.testing.assert_close(logits[0], case.x @ case.head.T, atol=1e-4, rtol=0)
    assert not torch.allclose(logits[0], logits[1], atol=1e-3)
    assert not any(key.startswith("delta.") for key in interpolate(case.fitted.state, 0.5))


def test_official_settings_are_reported_as_using_validation_labels(lab):
    names = [
        name for name, (method, rule) in available().items() if not rule and "official" in method.model_fields
    ]
    birds = BIRDS | {"support": "bees/images"}
    results = lab.results([quick(name, lab) | {"official": True} for name in names], datasets=[birds])
    assert {result.labels_used for result in results.values()} == {"shots+val"}


def test_methods_and_shot_counts_share_their_views(lab, monkeypatch):
    lab.results(["tip-adapter"], shots=4)
    monkeypatch.delattr("awe_spec.models.embedder.Embedder.embed")
    assert len(lab.results(["gda", "lp++", {"method": "tip-adapter-f", "epochs": 10}], shots=[2, 4])) == 6


def test_a_method_that_cannot_use_the_backbone_is_refused_before_any_work(lab):
    with pytest.raises(SpecError, match="clip-lora needs CLIP's own ViT"):
        lab.results(["zero-shot", "clip-lora"], backbone="local-dir:resnet")
