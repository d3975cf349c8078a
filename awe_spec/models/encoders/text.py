"""The interface of every text encoder, and how it works for a tower that no family knows better."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor

from awe_spec.core.errors import ModelError
from awe_spec.models.device import Precision

_SENTENCES_A_BATCH = 256


class TextEncoder:
    """Turns sentences into features. It loads its model and tokenizer when first asked to run.

    A family of towers is a subclass that is listed in `families.py`.
    """

    has_hooks: ClassVar[bool] = False
    """Whether it also takes learned vectors in place of words."""

    def __init__(
        self,
        key: str,
        config: Mapping[str, Any],
        load: Callable[[], Any],
        load_tokenizer: Callable[[], Any],
        device: torch.device,
        precision: Precision,
    ) -> None:
        """`key` names its weights and tokenizer. `config` is an open_clip `text_cfg`."""
        self.key, self.config, self.device = key, config, device
        self.precision: Precision = precision
        self._load, self._load_tokenizer = load, load_tokenizer

    @classmethod
    def serves(cls, model_config: Mapping[str, Any]) -> bool:
        """Whether the text tower of a model with this configuration is of this family."""
        return True

    @cached_property
    def tokenizer(self) -> Any:
        return self._load_tokenizer()

    def cost(self) -> float:
        """The GFLOP of one token."""
        return 2e-9 * 12 * self.config.get("layers", 12) * self.config.get("width", 512) ** 2

    def refuse_long_prompts(self, prompts: Sequence[str], place: str) -> None:
        """Tokenizers cut silently, and the part they cut may be the class name."""
        limit = self.tokenizer.context_length
        for prompt in prompts:
            if len(prompt.encode()) + 2 > limit and torch.equal(*self.tokenizer([prompt, f"{prompt} x"])):
                raise ModelError(
                    f"{place}: the prompt '{prompt[:60]}...' does not fit the model's {limit} tokens. "
                    "Shorten it."
                )

    @torch.no_grad()
    def encode(self, sentences: Sequence[str]) -> Tensor:
        """Features in fp32, not normalised."""
        order = sorted(range(len(sentences)), key=sentences.__getitem__)  # neighbours share prefixes
        batches = itertools.batched((sentences[i] for i in order), _SENTENCES_A_BATCH)
        return torch.cat(self._encode_batches(list(map(list, batches))))[torch.tensor(order).argsort()]

    def _encode_batches(self, batches: list[list[str]]) -> list[Tensor]:
        return [self._load().encode_text(self.tokenizer(batch).to(self.device)) for batch in batches]

    def class_vectors(self, sentences: Sequence[Sequence[str]]) -> Tensor:
        """One unit vector for each class, from its sentences."""
        features = self.encode([text for texts in sentences for text in texts])
        return unit_means(features, [len(texts) for texts in sentences])


def unit_means(features: Tensor, counts: list[int]) -> Tensor:
    """For each class, the unit mean of its sentences' unit features."""
    features = F.normalize(features, dim=-1)
    if set(counts) == {1}:
        return F.normalize(features, dim=-1)
    return F.normalize(torch.stack([part.mean(0) for part in features.split(counts)]), dim=-1)
