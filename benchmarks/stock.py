"""The AWE paper's methods as a competent user writes them with stock open_clip and PyTorch.

Nothing here is handicapped: autocast, fused AdamW, a DataLoader with workers and cached features.
Batches and crops are drawn as the product draws them, so that the two sides' results can be compared.
"""

import copy
import itertools
import math
import multiprocessing
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn
from torch.utils.data import DataLoader
from torchvision.transforms import InterpolationMode
from torchvision.transforms import functional as transforms

from awe_spec.data.images import ImageFile
from awe_spec.methods.training import full_batches
from awe_spec.models.preprocess import Augmentation, View
from benchmarks.bench import Bench

ALPHAS = [step / 10 for step in range(11)]
WORKERS = 16


class Loaded:
    def __init__(self, load: Callable) -> None:
        self.load = load

    def __getitem__(self, index: int) -> object:
        return self.load(index)


def loader(load: Callable, batches: list[list[int]], device: torch.device) -> DataLoader:
    # Workers are forked, since `load` is a closure that the other ways of starting them cannot send.
    can_fork = "fork" in multiprocessing.get_all_start_methods()
    workers = min(WORKERS, torch.get_num_threads()) if can_fork else 0
    return DataLoader(
        Loaded(load),
        batch_sampler=batches,
        num_workers=workers,
        pin_memory=device.type == "cuda",
        multiprocessing_context="fork" if workers else None,
    )


def in_order(bench: Bench, load: Callable, count: int) -> DataLoader:
    size = 32 if bench.device.type == "cpu" else 256
    return loader(load, [rows.tolist() for rows in torch.arange(count).split(size)], bench.device)


def centre_crops(bench: Bench, paths: Sequence) -> DataLoader:
    return in_order(bench, lambda index: bench.transform(Image.open(paths[index])), len(paths))


def random_crop(bench: Bench, image: Image.Image, sha256: str, view: View) -> Tensor:
    preprocess, (box, flip) = bench.backbone.image.preprocess, view.crop_of(*image.size, sha256)
    size = [preprocess.height, preprocess.width]
    image = transforms.resize(image.convert("RGB").crop(box), size, InterpolationMode.BICUBIC)
    pixels = transforms.to_tensor(transforms.hflip(image) if flip else image)
    return transforms.normalize(pixels, preprocess.mean, preprocess.std)


def batch_places(count: int, batch_size: int, seed: int, steps: int) -> list[list[int]]:
    return [each.tolist() for each in itertools.islice(full_batches(count, batch_size, seed), steps)]


def head_from(zero_shot: Tensor) -> nn.Linear:
    head = nn.Linear(*zero_shot.shape[::-1], device=zero_shot.device)
    head.load_state_dict({"weight": zero_shot, "bias": torch.zeros(len(zero_shot))})
    return head


def train(model: nn.Module, batches: Iterable, steps: int, lr: float) -> nn.Module:
    optimizer, warmup = torch.optim.AdamW(model.parameters(), weight_decay=0.1, fused=True), steps // 10
    for step, (inputs, labels) in enumerate(batches):
        falling = (1 + math.cos(math.pi * (step - warmup) / (steps - warmup))) / 2
        optimizer.param_groups[0]["lr"] = lr * ((step + 1) / warmup if step < warmup else falling)
        optimizer.zero_grad()
        F.cross_entropy(model(inputs), labels).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
    return model.eval()


def linear_probe(zero_shot: Tensor, features: Tensor, labels: Tensor, seed: int, steps: int) -> nn.Module:
    batches: Iterable = itertools.repeat((features, labels), steps)
    if len(labels) > 128:
        rows = torch.tensor(batch_places(len(labels), 128, seed, steps), device=labels.device) % len(labels)
        batches = ((features[each], labels[each]) for each in rows)
    return train(head_from(zero_shot), batches, steps, 0.2)


class Classifier(nn.Module):
    def __init__(self, bench: Bench, zero_shot: Tensor) -> None:
        super().__init__()
        self.tower, self.head = copy.deepcopy(bench.stock.visual), head_from(zero_shot)
        self.autocast = bench.autocast

    def forward(self, pixels: Tensor) -> Tensor:
        with self.autocast():
            features = self.tower(pixels.to(self.head.weight.device, non_blocking=True))
        return self.head(F.normalize(features.float(), dim=-1))


def fine_tune(
    bench: Bench,
    zero_shot: Tensor,
    files: Sequence[ImageFile],
    labels: list[int],
    steps: int,
    batch: int,
    lr: float,
) -> nn.Module:
    def load(place: int) -> tuple[Tensor, int]:
        epoch, index = divmod(place, len(files))
        file, view = files[index], View(Augmentation(0.9, flip=False), 1, epoch)
        return random_crop(bench, Image.open(file.path), file.sha256, view), labels[index]

    batches = loader(load, batch_places(len(files), batch, 1, steps), bench.device)
    model = Classifier(bench, zero_shot).train().requires_grad_(True)
    return train(model, ((pixels, y.to(bench.device)) for pixels, y in batches), steps, lr)


@torch.no_grad()
def accuracies(start: nn.Module, trained: nn.Module, data: tuple, alphas: Sequence[float]) -> list[float]:
    """Of the weight-space ensemble at each alpha."""
    (inputs, labels), first, last, found = data, start.state_dict(), trained.state_dict(), []
    for alpha in alphas:
        mixed = {
            name: torch.lerp(value, last[name], alpha)
            for name, value in first.items()
            if value.is_floating_point()
        }
        logits = [torch.func.functional_call(trained, mixed, (part,)) for part in inputs]
        found.append(100 * float((torch.cat(logits).argmax(-1) == labels).float().mean()))
    return found


def best_alpha(start: nn.Module, trained: nn.Module, data: tuple) -> float:
    curve = accuracies(start, trained, data, ALPHAS)
    return float(np.mean([alpha for alpha, each in zip(ALPHAS, curve, strict=True) if each == max(curve)]))


def extrapolated(picks: Sequence[float]) -> float:
    """AWE's alpha, from the best at a quarter and at half of the shots, or at half alone."""
    return min(1, max(0, 2 * picks[-1] - picks[0]))


def family(
    start: nn.Module,
    fit: Callable[[int], nn.Module],
    between: Callable[[int, int], tuple],
    val: tuple,
    test: tuple,
) -> list[float]:
    """Test accuracies of the endpoint, its oracle and AWE, each at 1 to 16 shots.

    `fit(k)` trains on the first k shots, and `between(j, k)` gives shots j to k.
    """
    found = []
    for k in (1, 2, 4, 8, 16):
        trained = fit(k)
        picks = [best_alpha(start, fit(fewer), between(fewer, k)) for fewer in (k // 4, k // 2) if fewer]
        alphas = [1.0, best_alpha(start, trained, val), extrapolated(picks) if picks else 0.5]
        found.append(accuracies(start, trained, test, alphas))
    return [row[column] for column in range(3) for row in found]
