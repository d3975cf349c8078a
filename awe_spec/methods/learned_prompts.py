"""Class prompts in which some tokens are free vectors."""

from collections.abc import Sequence
from typing import Any, Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from awe_spec.core.errors import ModelError
from awe_spec.data.text import spoken
from awe_spec.methods.given import ClassText
from awe_spec.models.backbone import Backbone
from awe_spec.models.encoders.families import text_family


def lacks_causal_text(config: dict[str, Any]) -> str | None:
    """For the `lacks` of a method that learns prompts."""
    return None if text_family(config).has_hooks else "CLIP's own text tower"


def context_sequences(
    backbone: Backbone,
    classes: Sequence[str],
    length: int,
    position: Literal["end", "middle"] = "end",
    per_class: bool = False,
) -> list[list[int]]:
    """Start token, `length` free slots around the class name, a full stop, and the end token."""
    text = backbone.hooked_text()
    (start, stop, end), *names = text.token_sequences([".", *map(spoken, classes)])
    first, before = text.first_learned_id, length if position == "end" else length // 2
    sequences = []
    for label, name in enumerate(names):
        slots = [first + per_class * label * length + slot for slot in range(length)]
        sequences.append([start, *slots[:before], *name[1:-1], *slots[before:], stop, end])
        if len(sequences[-1]) > text.longest_sequence:
            raise ModelError(
                f"{length} context vectors and the name '{classes[label]}' do not fit in a prompt. Use fewer."
            )
    return sequences


class LearnedPrompts:
    """One sequence for each class, whose free slots a context fills."""

    def __init__(self, backbone: Backbone, sequences: Sequence[Sequence[int]]) -> None:
        self._prompts = backbone.hooked_text().prompts(sequences)

    def class_vectors(self, context: Tensor) -> Tensor:
        return F.normalize(self._prompts.encode(context), dim=-1)


def head_with_context(text: ClassText, context: Tensor, position: Literal["end", "middle"] = "end") -> Tensor:
    """The linear head that one learned context gives for any classes."""
    sequences = context_sequences(text.backbone, text.classes, len(context), position)
    return text.logit_scale * LearnedPrompts(text.backbone, sequences).class_vectors(context)


def packed(sequences: Sequence[Sequence[int]]) -> Tensor:
    """Token sequences as one tensor, padded with -1, for a checkpoint."""
    return torch.nn.utils.rnn.pad_sequence(
        [torch.tensor(each) for each in sequences], batch_first=True, padding_value=-1
    )


def unpacked(tokens: Tensor) -> list[list[int]]:
    return [[token for token in row if token >= 0] for row in tokens.tolist()]
