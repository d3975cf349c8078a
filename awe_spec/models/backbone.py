"""A pretrained model on a device, loaded when first needed."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from awe_spec.core.hashing import digest
from awe_spec.models.cost import Cost
from awe_spec.models.device import Precision
from awe_spec.models.encoders.bare import weight_tree
from awe_spec.models.encoders.causal_text import CausalTextEncoder
from awe_spec.models.encoders.families import choose_precision, image_family, text_family
from awe_spec.models.encoders.tokenizers import load_tokenizer
from awe_spec.models.encoders.vit import VitEncoder
from awe_spec.models.loading import load_weights
from awe_spec.models.weight_files import read_state
from awe_spec.models.weights import Weights


class Backbone:
    """An image and a text encoder whose features lie in one space. Their model is frozen and shared."""

    def __init__(
        self,
        weights: Weights,
        device: torch.device,
        precision: Precision,
        lacks_text: bool = False,
        pads: bool = True,
    ) -> None:
        """With `lacks_text`, only the image tower is loaded. `pads` is as for an `Embedder`."""
        self.lacks_text = lacks_text
        self.weights = weights
        self.device = device
        self.precision: Precision = precision
        config = weights.config
        self.image = image_family(config)(
            weights.key,
            config.get("vision_cfg", {}),
            weights.preprocess,
            lambda: self.model.visual,
            device,
            precision,
        )
        self.image.pads, self.image.load_bare = pads, self._bare_tower
        self.text = text_family(config)(
            weights.key,
            config.get("text_cfg", {}),
            lambda: self.model,
            partial(_tokenizer, weights),
            device,
            precision,
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds where the weights are, and not the loaded model."""
        return Backbone, (self.weights, self.device, self.precision, self.lacks_text, self.image.pads)

    def without_text(self) -> Backbone:
        """The same, sharing the loaded image towers and having nothing else."""
        copy = Backbone(self.weights, self.device, self.precision, lacks_text=True, pads=False)
        copy.model = nn.ModuleDict({"visual": self.model.visual})
        return copy

    @cached_property
    def model(self) -> Any:
        """open_clip's own. For one of timm's, it holds only the `visual` tower."""
        return (
            load_weights(self.weights, self.lacks_text).float().to(self.device).eval().requires_grad_(False)
        )

    def _bare_tower(self) -> Any:
        if not self.weights.is_stored or "model" in self.__dict__:
            return None
        return self.image.bare(
            lambda: weight_tree(read_state(Path(self.weights.path)), "visual.", self.device),
            self.weights.config.get("quick_gelu", False),
        )

    @property
    def parts(self) -> Sequence[Backbone]:
        """The models whose image features it gives, side by side."""
        return (self,)

    @property
    def key(self) -> str:
        """The same for the same models under any name or path."""
        return self.weights.key

    @property
    def logit_scale(self) -> float:
        return self.model.logit_scale.exp().item()

    @property
    def logit_bias(self) -> float:
        """What SigLIP adds to every class's logit. CLIP has none."""
        return 0.0 if self.model.logit_bias is None else self.model.logit_bias.item()

    def class_vectors(self, sentences: Sequence[Sequence[str]]) -> Tensor:
        """One unit vector for each class, from its sentences, as wide as an image's features."""
        return self.widened(self.text.class_vectors(sentences))

    def widened(self, text_features: Tensor) -> Tensor:
        """Text features, made as wide as an image's."""
        return text_features

    @cached_property
    def cost(self) -> Cost:
        image_gflop, parameters = self.image.cost()
        return Cost(image_gflop, self.text.cost(), parameters, self.weights.config.get("embed_dim", 512))

    def hooked_image(self) -> VitEncoder:
        """The image encoder, for a method whose `lacks` has made sure that it has hooks."""
        assert isinstance(self.image, VitEncoder)
        return self.image

    def hooked_text(self) -> CausalTextEncoder:
        """The same for the text encoder."""
        assert isinstance(self.text, CausalTextEncoder)
        return self.text

    def release(self) -> None:
        """Free the model's memory. It is loaded again if needed."""
        self.__dict__.pop("model", None)
        self.image.release()


class JoinedBackbone(Backbone):
    """A model with further image encoders beside its own. `image`, `text` and `weights` are the first's.

    An image's features are each encoder's unit features, side by side and scaled to unit length. Class
    vectors are zero in the added places and the logit scale makes up for the scaling, so zero-shot is
    exactly the first model's.
    """

    def __init__(self, parts: Sequence[Backbone]) -> None:
        self._parts, first = tuple(parts), parts[0]
        self.weights, self.image, self.text = first.weights, first.image, first.text
        self.device, self.precision, self.lacks_text = first.device, first.precision, first.lacks_text

    def __reduce__(self) -> tuple[Any, ...]:
        return JoinedBackbone, (self._parts,)

    def without_text(self) -> Backbone:
        return JoinedBackbone([part.without_text() for part in self._parts])

    @property
    def model(self) -> Any:
        return self._parts[0].model

    @property
    def parts(self) -> Sequence[Backbone]:
        return self._parts

    @cached_property
    def key(self) -> str:
        return digest([part.key for part in self._parts])

    @property
    def logit_scale(self) -> float:
        return super().logit_scale * len(self._parts) ** 0.5

    def widened(self, text_features: Tensor) -> Tensor:
        return F.pad(text_features, (0, self.cost.feature_width - text_features.shape[1]))

    @cached_property
    def cost(self) -> Cost:
        costs = [part.cost for part in self._parts]
        return replace(
            costs[0],
            image_gflop=sum(each.image_gflop for each in costs),
            feature_width=sum(each.feature_width for each in costs),
        )

    def release(self) -> None:
        for part in self._parts:
            part.release()


def backbone_of(models: Sequence[Weights], device: torch.device, precision: str) -> Backbone:
    """One model, or several joined. `precision` may be `auto`."""
    chosen = choose_precision(precision, models[0].config, device, *(each.config for each in models[1:]))
    return joined([Backbone(weights, device, chosen) for weights in models])


def joined(parts: Sequence[Backbone]) -> Backbone:
    """One backbone as it is, or several side by side."""
    return parts[0] if len(parts) == 1 else JoinedBackbone(parts)


_tokenizers: dict[str, Any] = {}


def _tokenizer(weights: Weights) -> Any:
    if weights.key not in _tokenizers:
        _tokenizers[weights.key] = load_tokenizer(weights.architecture, weights.config["text_cfg"])
    return _tokenizers[weights.key]
