"""Class prompts in which some tokens are free vectors."""

from collections.abc import Sequence
from typing import Any, Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from awe_spec.core.errors import ModelError
from awe_spec.data.text import spoken
from awe_spec.models.backbone import Backbone
from awe_spec.models.families import has_causal_text
from awe_spec.models.linear import frozen_linear
from awe_spec.models.memory import bytes_of, must_recompute
from awe_spec.models.recomputation import recomputed
from awe_spec.models.text_tower import PromptTree, token_sequences
from awe_spec.models.transformer import run_block


def lacks_causal_text(config: dict[str, Any]) -> str | None:
    return None if has_causal_text(config) else "CLIP's own text tower"


def word_vectors(backbone: Backbone, words: str) -> Tensor:
    (tokens,) = token_sequences(backbone, [words])
    return backbone.model.token_embedding.weight[tokens[1:-1]].clone()


def context_sequences(
    backbone: Backbone,
    classes: Sequence[str],
    length: int,
    position: Literal["end", "middle"] = "end",
    per_class: bool = False,
) -> list[list[int]]:
    """Start token, `length` free slots around the class name, a full stop, and the end token."""
    (start, stop, end), *names = token_sequences(backbone, [".", *map(spoken, classes)])
    first, before = backbone.model.vocab_size, length if position == "end" else length // 2
    sequences = []
    for label, name in enumerate(names):
        slots = [first + per_class * label * length + slot for slot in range(length)]
        sequences.append([start, *slots[:before], *name[1:-1], *slots[before:], stop, end])
        if len(sequences[-1]) > backbone.model.context_length:
            raise ModelError(
                f"{length} context vectors and the name '{classes[label]}' do not fit in a prompt. Use fewer."
            )
    return sequences


class LearnedPrompts:
    def __init__(self, backbone: Backbone, sequences: Sequence[Sequence[int]]) -> None:
        self._model, self._tree = backbone.model, PromptTree(sequences, backbone.device)
        self._linear = frozen_linear(backbone.precision, backbone.device, differentiable=True)
        large = must_recompute(
            self._tree.activation_bytes(self._model), backbone.device, bytes_of(self._model)
        )
        self._run = recomputed(run_block, random=False) if large else run_block

    def class_vectors(self, context: Tensor) -> Tensor:
        return F.normalize(self._tree.encode(self._model, self._linear, context, self._run), dim=-1)


def packed(sequences: Sequence[Sequence[int]]) -> Tensor:
    """Token sequences as one tensor, padded with -1, for a checkpoint."""
    return torch.nn.utils.rnn.pad_sequence(
        [torch.tensor(each) for each in sequences], batch_first=True, padding_value=-1
    )


def unpacked(tokens: Tensor) -> list[list[int]]:
    return [[token for token in row if token >= 0] for row in tokens.tolist()]
