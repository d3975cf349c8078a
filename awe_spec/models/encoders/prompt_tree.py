"""A causal text tower's forward pass over many prompts at once.

Under causal attention a token's activations depend only on the tokens before it. So padding can
be dropped, and a prefix that several prompts share is computed once.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from awe_spec.models.encoders.hooks import NO_HOOKS, Hooks
from awe_spec.models.encoders.transformer import (
    RunBlock,
    activation_bytes,
    attend,
    hooked_tokens,
    run_block,
    run_blocks,
)
from awe_spec.models.linear import Linear


class PromptTree:
    """Token sequences merged into a prefix tree, with one row of activations per node.

    Ids from the vocabulary's size upwards stand for learned vectors.
    """

    def __init__(self, sequences: Sequence[Sequence[int]], device: torch.device) -> None:
        nodes: dict[tuple[int, int], int] = {}
        length = max(map(len, sequences))
        paths = []
        first_seen: list[int] = []
        for number, sequence in enumerate(sequences):
            path = [-1]
            for position, token in enumerate(sequence):
                path.append(nodes.setdefault((path[-1], token), len(nodes)))
                if path[-1] == len(first_seen):
                    first_seen.append(number * length + position)
            paths.append(path[1:] + path[-1:] * (length - len(sequence)))
        self._paths = torch.tensor(paths, device=device)
        self._first_seen = torch.tensor(first_seen, device=device)
        self._tokens = torch.tensor([token for _, token in nodes], device=device)
        self._causal = torch.full((length, length), -torch.inf, device=device).triu(1)
        ends = torch.tensor([len(sequence) - 1 for sequence in sequences], device=device)
        self._up_to_end = self._causal[ends][:, None, None]

    def encode(
        self,
        model: Any,
        linear: Linear,
        learned: Tensor | None = None,
        run: RunBlock = run_block,
        hooks: Hooks = NO_HOOKS,
    ) -> Tensor:
        """One feature per sequence, not normalised."""
        vocabulary = model.token_embedding.weight
        tokens = vocabulary[self._tokens.clamp(max=len(vocabulary) - 1)]
        if learned is not None:
            slots = self._tokens - len(vocabulary)
            tokens = torch.where(slots[:, None] >= 0, F.embedding(slots.clamp(min=0), learned), tokens)
        tokens = tokens + model.positional_embedding[self.positions(tokens)]
        tokens = hooked_tokens(hooks, 0, tokens, self)
        pooled = model.ln_final(run_blocks(model.transformer, tokens, self, linear, run, hooks))
        projection = model.text_projection
        if isinstance(projection, nn.Linear):
            return projection(pooled)
        return pooled if projection is None else pooled @ projection

    def activation_bytes(self, model: Any) -> int:
        """What a training step keeps. Attention lays each sequence out in full, at a quarter the cost."""
        count, length = self._paths.shape
        return activation_bytes(model.transformer, len(self._tokens) + count * length // 4, count * length**2)

    def attend(self, qkv: Tensor, heads: int, summary_only: bool) -> Tensor:
        query, key, value = F.embedding(self._paths, qkv).chunk(3, dim=-1)
        if summary_only:  # paths are padded with their last node, so column -1 is the end token
            return attend(query[:, -1:], key, value, heads, self._up_to_end)[:, 0]
        return F.embedding(self._first_seen, attend(query, key, value, heads, self._causal).flatten(0, 1))

    def summary(self, tokens: Tensor) -> Tensor:
        return F.embedding(self._paths[:, -1], tokens)

    def positions(self, tokens: Tensor) -> Tensor:
        return self._first_seen % self._paths.shape[1]


def trees_that_fit(
    model: Any, sequences: Sequence[Sequence[int]], device: torch.device, max_bytes: int
) -> list[PromptTree]:
    """The sequences in order, divided until the activations of each tree fit."""
    tree = PromptTree(sequences, device)
    parts = min(len(sequences), math.ceil(tree.activation_bytes(model) / max(1, max_bytes)))
    if parts <= 1:
        return [tree]
    divided = itertools.batched(sequences, math.ceil(len(sequences) / (parts + 1)))
    return [each for part in divided for each in trees_that_fit(model, part, device, max_bytes)]
