"""What the benchmarks share: a model for each side, real images, and a clock."""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import open_clip
import torch
from safetensors.torch import save_model

from awe_spec import Workspace
from awe_spec.data.catalogue.digits import list_digits
from awe_spec.data.folders import image_paths
from awe_spec.data.text import DEFAULT_PROMPTS, fill
from awe_spec.models.backbone import Backbone
from awe_spec.models.device import choose_device, choose_precision
from awe_spec.models.families import has_resnet
from awe_spec.models.text_tower import class_vectors
from awe_spec.models.weights import find_weights


@dataclass(frozen=True)
class Timing:
    job: str
    baseline: str
    baseline_seconds: float
    seconds: float
    disagreement: float
    """The norm of the difference between the two results, over the norm of the baseline's."""
    note: str = ""


@contextmanager
def _stock_settings() -> Iterator[None]:
    """PyTorch's defaults on CUDA, which are faster than the repeatable ones that the product sets."""
    ours = torch.are_deterministic_algorithms_enabled(), torch.backends.cudnn.allow_tf32
    torch.use_deterministic_algorithms(False)
    torch.backends.cudnn.allow_tf32 = True
    yield
    torch.use_deterministic_algorithms(ours[0])
    torch.backends.cudnn.allow_tf32 = ours[1]


class Bench:
    def __init__(
        self,
        backbone: str,
        random_weights: bool,
        images: Path | None,
        device: str,
        precision: str,
        classes: list[int],
        steps: int | None = None,
    ) -> None:
        self._scratch = tempfile.TemporaryDirectory()
        self.workspace, self.device = Workspace(self._scratch.name), choose_device(device)
        if random_weights:
            architecture = backbone.partition("/")[0]
            save_model(open_clip.create_model(architecture), str(self.workspace.root / "random.safetensors"))
            backbone = f"{architecture}/{self.workspace.root}/random.safetensors"
        self.name, self.classes, self.steps = backbone, classes, steps
        weights = find_weights(backbone, Path(), self.workspace.cache)
        self.backbone = Backbone(
            weights, self.device, choose_precision(precision, weights.config, self.device)
        )
        self.stock, _, self.transform = open_clip.create_model_and_transforms(
            weights.architecture,
            weights.path,
            device=self.device,
            force_quick_gelu=weights.config["quick_gelu"],
        )
        self.stock.eval()
        if has_resnet(weights.config):
            self.stock.to(memory_format=torch.channels_last)
        self._images = images

    def paths(self, count: int) -> list[Path]:
        folder = self._images or list_digits(self.workspace.cache / "digits").folder
        paths = image_paths(folder)
        return [folder / path for path in paths[:: max(1, len(paths) // count)][:count]]

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.backbone.precision == "bf16")

    def zero_shot_head(self, classes: list[str]) -> torch.Tensor:
        vectors = class_vectors(self.backbone, fill(DEFAULT_PROMPTS, classes))
        return self.backbone.model.logit_scale.exp() * vectors

    def race(
        self,
        job: str,
        baseline: str,
        theirs: Callable[[], Any],
        ours: Callable[[], Any],
        rounds: int = 2,
        note: Callable[[Any, Any], str] = lambda theirs, ours: "",
    ) -> Timing:
        """Each side's best of a few alternating rounds, so that neither pays for warming up."""
        theirs = _stock_settings()(theirs)
        seconds, results = {theirs: [], ours: []}, {}
        for side in [theirs, ours] * rounds:
            start = time.perf_counter()
            results[side] = side().detach().float().cpu()  # which also waits for a GPU
            seconds[side].append(time.perf_counter() - start)
        disagreement = float((results[ours] - results[theirs]).norm() / results[theirs].norm())
        return Timing(
            job,
            baseline,
            min(seconds[theirs]),
            min(seconds[ours]),
            disagreement,
            note(results[theirs], results[ours]),
        )
