"""CLIP's own text tower: causal, and read at the end-of-text token."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from awe_spec.models.encoders.hooks import NO_HOOKS, Hooks
from awe_spec.models.encoders.prompt_tree import PromptTree, trees_that_fit
from awe_spec.models.encoders.text import TextEncoder
from awe_spec.models.encoders.transformer import layer_norms, run_block
from awe_spec.models.linear import Linear, frozen_linear
from awe_spec.models.memory import bytes_of, must_recompute, room_for_activations
from awe_spec.models.recomputation import recomputed
from awe_spec.models.threads import map_on_cores

_CLIPS_OWN = {"context_length", "vocab_size", "width", "heads", "layers", "mlp_ratio"}
# These leave the blocks standard and the attention causal.
_VARIATIONS = {"ls_init_value", "proj_bias", "norm_kwargs", "act_kwargs"}


class CausalTextEncoder(TextEncoder):
    """It computes no padding, and shared prefixes only once."""

    has_hooks = True

    @classmethod
    def serves(cls, model_config: Mapping[str, Any]) -> bool:
        text = model_config.get("text_cfg")
        return (
            text is not None
            and text.keys() <= _CLIPS_OWN | _VARIATIONS
            and not model_config.get("custom_text")
        )

    @property
    def shape(self) -> tuple[int, int]:
        """The number of blocks, and the width of a token."""
        transformer = self._load().transformer
        return len(transformer.resblocks), transformer.width

    @property
    def first_learned_id(self) -> int:
        """In a sequence, this id plus n stands for the n-th learned vector."""
        return self._load().vocab_size

    @property
    def longest_sequence(self) -> int:
        return self._load().context_length

    def layer_norms(self) -> Tensor:
        """A copy of the gains and biases in its blocks, to train and pass as the hook `norms`."""
        return layer_norms(self._load().transformer)

    def token_sequences(self, sentences: Sequence[str]) -> list[list[int]]:
        """Each sentence's ids, from its start token to its end token."""
        tokens = self.tokenizer(list(sentences))
        return [row[: end + 1] for row, end in zip(tokens.tolist(), tokens.argmax(-1).tolist(), strict=True)]

    def word_vectors(self, words: str) -> Tensor:
        """The vectors that the tower would use for these words."""
        (tokens,) = self.token_sequences([words])
        return self._load().token_embedding.weight[tokens[1:-1]].clone()

    def prompts(
        self, sequences: Sequence[Sequence[int]], many: bool = False, training: bool = True
    ) -> Prompts:
        """Sequences to encode repeatedly. `many` takes them in parts if half the room is too little."""
        model = self._load()
        room = room_for_activations(self.device, bytes_of(model)) // 2
        trees = (
            trees_that_fit(model, sequences, self.device, room)
            if many
            else [PromptTree(sequences, self.device)]
        )
        return Prompts(
            model, trees, frozen_linear(self.precision if training else "fp32", self.device, training)
        )

    def _encode_batches(self, batches: list[list[str]]) -> list[Tensor]:
        model, linear = self._load(), frozen_linear("fp32", self.device)
        trees = (PromptTree(self.token_sequences(batch), self.device) for batch in batches)
        spread = map_on_cores if self.device.type == "cpu" else map
        return list(spread(lambda tree: tree.encode(model, linear), trees))


class Prompts:
    """Fixed token sequences, whose features depend on learned vectors or on hooks."""

    def __init__(self, model: Any, trees: list[PromptTree], linear: Linear) -> None:
        self._model, self._trees, self._linear = model, trees, linear
        self._device = model.positional_embedding.device
        large = len(trees) == 1 and must_recompute(
            trees[0].activation_bytes(model), self._device, bytes_of(model)
        )
        self._recomputes_blocks = large
        self.recomputes = large or len(trees) > 1
        """Whether it computes activations twice to save memory. Hooks then cannot be in a CUDA graph."""

    def encode(self, learned: Tensor | None = None, hooks: Hooks = NO_HOOKS) -> Tensor:
        """One feature for each sequence, not normalised."""
        random = hooks is not NO_HOOKS  # they may use dropout
        run = recomputed(run_block, random) if self._recomputes_blocks else run_block

        def part(tree: PromptTree, _on_the_device: Tensor) -> Tensor:
            return tree.encode(self._model, self._linear, learned, run, hooks)

        if len(self._trees) == 1:
            return part(self._trees[0], self._model.positional_embedding)
        return torch.cat(
            [recomputed(part, random)(tree, self._model.positional_embedding) for tree in self._trees]
        )
