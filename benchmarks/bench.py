"""What the benchmarks share: a model for each side, real images, and a clock."""

import json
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
from awe_spec.models.device import choose_device
from awe_spec.models.encoders.families import choose_precision
from awe_spec.models.encoders.resnet import ResNetEncoder
from awe_spec.models.weights import find_weights
from benchmarks.agreement import Check, Gate


@dataclass(frozen=True)
class Timing:
    job: str
    baseline: str
    baseline_seconds: float
    seconds: float
    checks: list[Check]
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
        count: int = 256,
    ) -> None:
        self._scratch = tempfile.TemporaryDirectory()
        self.workspace, self.device = Workspace(self._scratch.name), choose_device(device)
        if random_weights:
            architecture = backbone.partition("/")[0]
            save_model(open_clip.create_model(architecture), str(self.workspace.root / "random.safetensors"))
            config = {"model_cfg": open_clip.get_model_config(architecture)}  # which gives the activation
            (self.workspace.root / "random.json").write_text(json.dumps(config))
            backbone = f"{architecture}/{self.workspace.root}/random.safetensors"
        self.name, self.classes, self.steps, self.count = backbone, classes, steps, count
        weights = find_weights(backbone, Path(), self.workspace.cache)
        self.backbone = Backbone(
            weights, self.device, choose_precision(precision, weights.config, self.device)
        )
        self.stock, _, self.transform = open_clip.create_model_and_transforms(
            weights.architecture,
            weights.path,
            device=self.device,
            force_quick_gelu=weights.config["quick_gelu"],
            **{
                f"image_{key}": weights.preprocess[key]
                for key in ("mean", "std", "interpolation", "resize_mode")
            },
        )
        self.stock.eval()
        if isinstance(self.backbone.image, ResNetEncoder):
            self.stock.to(memory_format=torch.channels_last)
        self._images = images

    def paths(self, count: int) -> list[Path]:
        folder = self._images or list_digits(self.workspace.cache / "digits").folder
        paths = image_paths(folder)
        return [folder / path for path in paths[:: max(1, len(paths) // count)][:count]]

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.backbone.precision == "bf16")

    @property
    def rounding(self) -> float:
        """The tolerance for one pass through a tower: 50 times the rounding of one product.

        A hundred rounded products in a row add up to about 10 times one, and similar inputs differ by
        about a fifth of their features' length. bf16 rounds to 1/256, and stock CUDA's TF32 to 1/2048.
        """
        return 0.2 if self.backbone.precision == "bf16" else 0.025

    def zero_shot_head(self, classes: list[str]) -> torch.Tensor:
        vectors = self.backbone.text.class_vectors(fill(DEFAULT_PROMPTS, classes))
        return self.backbone.model.logit_scale.exp() * vectors

    def race(
        self,
        job: str,
        baseline: str,
        theirs: Callable[[], Any],
        ours: Callable[[], Any],
        gates: list[Gate],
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
        return Timing(
            job,
            baseline,
            min(seconds[theirs]),
            min(seconds[ours]),
            [gate.check(results[theirs], results[ours]) for gate in gates],
            note(results[theirs], results[ours]),
        )
