"""Class prompts in which some tokens are free vectors."""

from collections.abc import Sequence
from typing import Any, Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from awe_spec.core.errors import ModelError
from awe_spec.data.text import spoken
from awe_spec.methods.base import Method, State
from awe_spec.methods.given import ClassText
from awe_spec.models.backbone import Backbone
from awe_spec.models.encoders.families import text_family
from awe_spec.models.encoders.hooks import NO_HOOKS, Hooks

TOKENS_A_CLASS = 4.5  # its name, the full stop and the end token; only for estimates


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
        self.recomputes = self._prompts.recomputes

    def class_vectors(self, context: Tensor, deeper: Tensor | None = None) -> Tensor:
        """`deeper` has a further context for each block from the second on, which overwrites the first's."""

        def overwrite(block: int, tokens: Tensor, positions: Tensor) -> Tensor:
            if deeper is None or not 0 < block <= len(deeper):
                return tokens
            slots = (positions - 1).clamp(0, len(context) - 1)
            return torch.where(
                (slots == positions - 1)[:, None], F.embedding(slots, deeper[block - 1]), tokens
            )

        hooks = NO_HOOKS if deeper is None else Hooks(tokens=overwrite)
        return F.normalize(self._prompts.encode(context, hooks), dim=-1)


def head_with_context(text: ClassText, context: Tensor) -> Tensor:
    """The linear head that one learned context gives for any classes."""
    sequences = context_sequences(text.backbone, text.classes, len(context))
    return text.logit_scale * LearnedPrompts(text.backbone, sequences).class_vectors(context)


class LearnsPrompts(Method):
    """A method whose whole model is its prompts, so that they serve other classes and other methods.

    Its state has the `context`, and may have the deep prompts that `deep.py` describes.
    """

    reads_class_vectors = False

    def lacks(self, config: dict[str, Any]) -> str | None:
        return lacks_causal_text(config)

    def sequences(self, text: ClassText, length: int) -> list[list[int]]:
        """Each class's tokens, with `length` slots for the context."""
        return context_sequences(text.backbone, text.classes, length)

    def state_for(self, state: State, text: ClassText) -> State:
        prompts = LearnedPrompts(text.backbone, self.sequences(text, len(state["context"])))
        vectors = prompts.class_vectors(state["context"], state.get("text_prompts"))
        return state | {"weight": text.logit_scale * vectors}

    def trained_parameters(self, state: State) -> int:
        return sum(each.numel() for each in learned(state).values())


def learned(state: State) -> State:
    """The tensors of a state that are prompts."""
    names = ("context", "text_prompts", "image_prompts", "coupling", "coupling_bias")
    return {name: state[name] for name in names if name in state}


def packed(sequences: Sequence[Sequence[int]]) -> Tensor:
    """Token sequences as one tensor, padded with -1, for a checkpoint."""
    return torch.nn.utils.rnn.pad_sequence(
        [torch.tensor(each) for each in sequences], batch_first=True, padding_value=-1
    )


def unpacked(tokens: Tensor) -> list[list[int]]:
    return [[token for token in row if token >= 0] for row in tokens.tolist()]
