"""The interface of every image encoder, and how it works for a tower that no family knows better."""

import copy
import sys
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from awe_spec.models.device import Precision
from awe_spec.models.embedder import Embedder
from awe_spec.models.encoders.hooks import NO_HOOKS, Hooks
from awe_spec.models.linear import Linear, frozen_linear, trainable_linear
from awe_spec.models.memory import bytes_of, must_recompute
from awe_spec.models.preprocess import Preprocess
from awe_spec.models.recomputation import bytes_kept_by, recompute_blocks

COPIES_OF_THE_WEIGHTS = 6  # in training: the frozen tower, the trained copy, gradients, two moments and casts


class TrainableTower(NamedTuple):
    """A copy of an encoder's tower that may be trained, set up to fit its device."""

    module: nn.Module
    encode: Callable[[Tensor], Tensor]
    """From normalised pixels to features."""
    images_at_once: int
    """A larger batch must be accumulated."""


class ImageEncoder:
    """Turns pixels into features. It needs no text side, and loads its tower when first asked to run.

    A family of towers is a subclass that is listed in `families.py`.
    """

    has_hooks: ClassVar[bool] = False
    has_projection: ClassVar[bool] = False
    """Whether it ends in a linear map that can be left off."""
    draws_on_the_cpu: ClassVar[bool] = True
    """Whether training it may draw random numbers on the CPU, which a CUDA graph would miss."""
    cpu_efficiency: ClassVar[Mapping[str, float]] = {"fp32": 0.9, "bf16": 0.75}
    """The share of the rate of bare matrix products that it reaches. Only for estimates."""

    def __init__(
        self,
        key: str,
        config: Mapping[str, Any],
        preprocess: Mapping[str, Any],
        load: Callable[[], nn.Module],
        device: torch.device,
        precision: Precision,
    ) -> None:
        """`key` names its weights and preprocessing. `config` is an open_clip `vision_cfg`."""
        self.key, self.config, self.device = key, config, device
        self.precision: Precision = precision
        self._preprocess, self._load = preprocess, load
        self.pads = True
        self.load_bare: Callable[[], Any] = lambda: None
        """May give a stand-in for the tower that is quicker to load, and enough for frozen features."""
        self._frozen: dict[bool, Embedder] = {}

    @classmethod
    def serves(cls, config: Mapping[str, Any]) -> bool:
        """Whether a tower with this configuration is of this family."""
        return True

    @classmethod
    def suits_bf16(cls, config: Mapping[str, Any]) -> bool:
        """Whether bf16 is known to keep its accuracy."""
        return False

    @cached_property
    def preprocess(self) -> Preprocess:
        return Preprocess.from_config({**self._preprocess, "size": self.config.get("image_size", 224)})

    @cached_property
    def tower(self) -> Any:
        """Frozen and shared."""
        return self._load()

    def cost(self) -> tuple[float, int]:
        """The GFLOP of one image, and the parameters. What the configuration omits is as in ViT-B/16."""
        in_blocks = 12 * self.config.get("layers", 12) * self.config.get("width", 768) ** 2
        parameters = self.config.get("parameters", in_blocks)
        patches = area(self.config.get("image_size", 224)) / area(self.config.get("patch_size") or 16)
        return 2e-9 * parameters * (patches + 1), parameters

    def release(self) -> None:
        self.__dict__.pop("tower", None)
        self._frozen.clear()

    def encode(self, tower: Any, pixels: Tensor, linear: Linear, hooks: Hooks = NO_HOOKS) -> Tensor:
        """Features in fp32, not normalised, of normalised channels-last pixels."""
        with torch.autocast(pixels.device.type, torch.bfloat16, enabled=self.precision == "bf16"):
            features = self._forward(tower, pixels.permute(0, 3, 1, 2))
        return (features[0] if isinstance(features, tuple) else features).float()

    def _forward(self, tower: Any, planes: Tensor) -> Any:
        return tower(planes.contiguous())

    def frozen(self, projected: bool = True) -> Embedder:
        """Embeds with the pretrained tower, or with it short of its last projection."""
        if projected not in self._frozen:
            tower = (self.load_bare() or self.tower) if projected else self._without_projection()
            self._frozen[projected] = self._embedder(tower, self.pads)
        return self._frozen[projected]

    def bare(self, weights: Callable[[], Any], quick_gelu: bool) -> Any:
        """A stand-in for the tower, made from a tree of its weights, or None if the family has none."""
        return None

    def adapted(self, offsets: Mapping[str, Tensor], hooks: Hooks = NO_HOOKS) -> Embedder:
        """Embeds with `offsets` added to the tower's weights in fp32. The other weights are shared."""
        replacements: dict[int, Any] = {}
        for name, tensor in self.tower.state_dict(keep_vars=True).items():
            moved = tensor + offsets[name] if name in offsets else tensor
            is_parameter = isinstance(tensor, nn.Parameter)
            replacements[id(tensor)] = nn.Parameter(moved, requires_grad=False) if is_parameter else moved
        # No cache holds its features, so a few images need not be padded.
        return self._embedder(copy.deepcopy(self.tower, replacements), pads=False, hooks=hooks)

    def _embedder(self, tower: Any, pads: bool, hooks: Hooks = NO_HOOKS) -> Embedder:
        linear = frozen_linear(self.precision, self.device)
        encode = partial(self.encode, self._for_inference(tower), linear=linear, hooks=hooks)
        return Embedder(encode, self.preprocess, self.device, self.precision, pads)

    def _for_inference(self, tower: Any) -> Any:
        return tower

    def last_projection(self) -> tuple[Tensor, Tensor]:
        """The weight and bias of the linear map that ends the tower, if it `has_projection`."""
        raise NotImplementedError

    def _without_projection(self) -> Any:
        raise NotImplementedError

    def trainable(self, batch_size: int, steps: int) -> TrainableTower:
        """A batch is taken whole, since batch norm must see all of it. One too large is recomputed."""
        tower = copy.deepcopy(self.tower).requires_grad_(True)
        encode = partial(self.encode, tower, linear=trainable_linear(self.precision))
        tower.eval()  # so that measuring changes no statistic and draws no random number
        blank = torch.zeros(2, self.preprocess.height, self.preprocess.width, 3, device=self.device)
        an_image = bytes_kept_by(lambda: encode(blank)) - bytes_kept_by(lambda: encode(blank[:1].clone()))
        if must_recompute(batch_size * an_image, self.device, COPIES_OF_THE_WEIGHTS * bytes_of(tower)):
            recompute_blocks(tower, random=self.draws_on_the_cpu)
        return TrainableTower(tower.train(), encode, sys.maxsize)

    def offsets_of(self, trained: TrainableTower) -> dict[str, Tensor]:
        """What training added to each weight and statistic, in the form that `adapted` takes."""
        before = self.tower.state_dict()
        return {
            name: after - before[name]
            for name, after in trained.module.state_dict().items()
            if after.is_floating_point()
        }


def area(size: int | list[int]) -> int:
    return size**2 if isinstance(size, int) else size[0] * size[1]
