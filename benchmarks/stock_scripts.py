"""Few-shot methods as their repositories run them: a script each, on stock open_clip and PyTorch.

A script embeds each test set once, and the shots again in every run. It takes the product's crops and
batches, so that the two sides give the same numbers. Each gives the logits of the test images.
"""

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from types import SimpleNamespace

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn

from awe_spec.data.dataset import ImageSet
from awe_spec.data.splits import Splits
from awe_spec.methods.training import shuffled
from awe_spec.models.preprocess import MILD, STRONG, Augmentation, View
from benchmarks import stock
from benchmarks.bench import Bench
from benchmarks.stock_prompts import PlainClip


class Script:
    """One method's code and caches on one dataset. `passes` is its epochs, or its views of each shot."""

    def __init__(self, bench: Bench, splits: Splits, passes: int, probe_steps: int) -> None:
        self.bench, self.splits, self.passes, self.probe_steps = bench, splits, passes, probe_steps
        names = SimpleNamespace(backbone=bench.backbone, classes=splits.classes)
        self.clip, self.scale = PlainClip(bench.stock, names, bench.autocast), bench.backbone.logit_scale

    @torch.no_grad()
    def embedded(self, images: ImageSet, view: View | None = None) -> Tensor:
        """Not normalised."""
        bench, files = self.bench, images.files

        def load(index: int) -> Tensor:
            image = Image.open(files[index].path)
            return (
                stock.random_crop(bench, image, files[index].sha256, view) if view else bench.transform(image)
            )

        with bench.autocast():
            batches = stock.in_order(bench, load, len(files))
            return torch.cat([bench.stock.encode_image(each.to(bench.device)) for each in batches]).float()

    def labels(self, images: ImageSet) -> Tensor:
        return torch.tensor(images.labels, device=self.bench.device)

    @cached_property
    def test(self) -> Tensor:
        return F.normalize(self.embedded(self.splits.test))

    @cached_property
    def val(self) -> Tensor:
        return F.normalize(self.embedded(self.splits.val))

    @cached_property
    def raw_texts(self) -> Tensor:
        with torch.no_grad(), self.bench.autocast():
            return self.bench.stock.encode_text(self.clip.tokens).float()

    @cached_property
    def texts(self) -> Tensor:
        return F.normalize(self.raw_texts)

    def views(self, shots: ImageSet, kind: Augmentation, seed: int) -> Tensor:
        return torch.stack([self.embedded(shots, View(kind, seed, each)) for each in range(self.passes)])

    def train(
        self, shots: ImageSet, seed: int, optimizer: torch.optim.Optimizer, batch: int, loss_of: Callable
    ) -> None:
        """CoOp's schedule and crops."""
        labels, count = self.labels(shots), len(shots)
        for epoch, features in enumerate(F.normalize(self.views(shots, STRONG, seed), dim=-1)):
            falling = 0.001 * (1 + math.cos(math.pi * (epoch - 1) / self.passes))
            optimizer.param_groups[0]["lr"] = falling if epoch else 1e-5
            for rows in torch.tensor(shuffled(count, seed, epoch)).split(batch)[: max(1, count // batch)]:
                optimizer.zero_grad()
                loss_of(features[rows], labels[rows]).backward()
                optimizer.step()


def zero_shot(script: Script) -> Tensor:
    return script.scale * script.test @ script.texts.T


def probes(script: Script, shots: ImageSet, seed: int) -> Iterator[Tensor]:
    """The linear probe, its oracle and, from two shots, AWE. They are one paper's, and share a script."""
    x, y, classes = F.normalize(script.embedded(shots)), script.labels(shots), len(script.texts)
    start, k = stock.head_from(script.scale * script.texts), len(shots) // classes

    def fit(count: int) -> nn.Module:
        rows = slice(count * classes)
        return stock.linear_probe(start.weight.detach(), x[rows], y[rows], seed, script.probe_steps)

    alphas = [
        1.0,
        stock.best_alpha(start, trained := fit(k), ([script.val], script.labels(script.splits.val))),
    ]
    picks = [
        stock.best_alpha(start, fit(fewer), ([x[fewer * classes :]], y[fewer * classes :]))
        for fewer in (k // 4, k // 2)
        if fewer
    ]
    alphas += [stock.extrapolated(picks)] if picks else []
    return (torch.lerp(start(script.test), trained(script.test), alpha) for alpha in alphas)


def lp_plus_plus(script: Script, shots: ImageSet, seed: int) -> Tensor:
    x, y, texts = F.normalize(script.embedded(shots, View(MILD, seed, 0))), script.labels(shots), script.texts
    weight, cosines = (F.one_hot(y).float().T @ x).requires_grad_(), x @ texts.T
    bias = ((2 * torch.rand(len(texts)) - 1) / x.shape[1] ** 0.5).to(x.device).requires_grad_()
    blend = (250 * cosines[range(len(y)), y].mean()).repeat(len(texts)).requires_grad_()
    rate = 4 * len(y) / float(torch.linalg.eigvalsh(x.T @ x)[-1])
    optimizer = torch.optim.SGD([weight, bias], rate, momentum=0.9)
    for step in range(1, 301):
        optimizer.zero_grad()
        F.cross_entropy(F.linear(x, weight, bias) + blend * cosines, y).backward()
        optimizer.step()
        if step % 10 == 0:
            blend.data -= len(y) / (4 * cosines.square().sum(0).max()) * blend.grad
    return F.linear(script.test, weight + blend[:, None] * texts, bias)


def _with_cache(script: Script, x: Tensor, keys: Tensor, labels: Tensor) -> Tensor:
    votes = torch.exp(-6 * (1 - x @ keys.T)) @ F.one_hot(labels).float()
    return script.scale * x @ script.texts.T + 5 * votes


def tip_adapter(script: Script, shots: ImageSet, seed: int) -> Tensor:
    keys = F.normalize(script.views(shots, MILD, seed).mean(0))
    return _with_cache(script, script.test, keys, script.labels(shots))


def tip_adapter_f(script: Script, shots: ImageSet, seed: int) -> Tensor:
    views, y = script.views(shots, MILD, seed), script.labels(shots)
    keys = F.normalize(views.mean(0)).requires_grad_()
    optimizer = torch.optim.AdamW([keys], 1e-3, eps=1e-4)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, len(views) * math.ceil(len(y) / 256))
    for epoch, x in enumerate(F.normalize(views, dim=-1)):
        for rows in torch.tensor(shuffled(len(y), seed, epoch)).split(256):
            optimizer.zero_grad()
            F.cross_entropy(_with_cache(script, x[rows], keys, y), y[rows]).backward()
            optimizer.step()
            schedule.step()
    return _with_cache(script, script.test, keys, y)


def proker(script: Script, shots: ImageSet, seed: int) -> Tensor:
    samples = F.normalize(script.views(shots, MILD, seed).flatten(0, 1))
    residuals = F.one_hot(script.labels(shots).repeat(script.passes)) - samples @ script.texts.T
    own, test = (torch.exp(-1.7 * (1 - each @ samples.T)) for each in (samples, script.test))
    weights = torch.linalg.solve(torch.eye(len(samples), device=own.device) + own / 0.1, residuals)
    return script.scale * (script.test @ script.texts.T + test @ weights)


def _sgd(parameters: list[Tensor]) -> torch.optim.Optimizer:
    return torch.optim.SGD(parameters, momentum=0.9, weight_decay=5e-4)


def clip_adapter(script: Script, shots: ImageSet, seed: int) -> Tensor:
    width = script.texts.shape[1]
    down, up = nn.Linear(width, width // 4, bias=False), nn.Linear(width // 4, width, bias=False)
    adapter = nn.Sequential(down, nn.ReLU(), up, nn.ReLU()).to(script.bench.device)

    def logits(x: Tensor) -> Tensor:
        return script.scale * F.normalize(0.8 * x + 0.2 * adapter(x)) @ script.texts.T

    script.train(
        shots, seed, _sgd(list(adapter.parameters())), 32, lambda x, y: F.cross_entropy(logits(x), y)
    )
    return logits(script.test)


def taskres(script: Script, shots: ImageSet, seed: int) -> Tensor:
    residuals = torch.zeros_like(script.raw_texts, requires_grad=True)

    def logits(x: Tensor) -> Tensor:
        return script.scale * x @ F.normalize(script.raw_texts + 0.5 * residuals).T

    optimizer = torch.optim.Adam([residuals], weight_decay=5e-4)
    script.train(shots, seed, optimizer, 256, lambda x, y: F.cross_entropy(logits(x), y))
    return logits(script.test)


def coop(script: Script, shots: ImageSet, seed: int, batch: int = 32, penalty: float = 0) -> Tensor:
    context = script.clip.words(4).requires_grad_()

    def loss_of(x: Tensor, y: Tensor) -> Tensor:
        vectors = script.clip.text(context)
        distance = 1 - (vectors * script.texts).sum(-1).mean()
        return F.cross_entropy(script.scale * x @ vectors.T, y) + penalty * distance

    script.train(shots, seed, _sgd([context]), batch, loss_of)
    return script.scale * script.test @ script.clip.text(context.detach()).T


def kgcoop(script: Script, shots: ImageSet, seed: int) -> Tensor:
    return coop(script, shots, seed, batch=128, penalty=8)
