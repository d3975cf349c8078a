"""The text tower's forward pass.

Under causal attention a token's activations depend only on the tokens before it. So padding can
be dropped, and a prefix that several prompts share is computed once.
"""

import itertools
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from awe_spec.core.errors import ModelError
from awe_spec.models.backbone import Backbone
from awe_spec.models.linear import Linear, frozen_linear
from awe_spec.models.threads import map_on_cores
from awe_spec.models.transformer import RunBlock, activation_bytes, attend, is_standard, run_block, run_blocks

_SENTENCES_A_BATCH = 256


def is_causal(model: Any) -> bool:
    """Whether this is CLIP's own text tower: causal, and read at the end-of-text token."""
    return (
        type(model).__name__ == "CLIP"
        and model.attn_mask is not None
        and model.text_pool_type == "argmax"
        and is_standard(model.transformer)
    )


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
        self, model: Any, linear: Linear, learned: Tensor | None = None, run: RunBlock = run_block
    ) -> Tensor:
        """One feature per sequence, not normalised."""
        vocabulary = model.token_embedding.weight
        tokens = vocabulary[self._tokens.clamp(max=len(vocabulary) - 1)]
        if learned is not None:
            slots = self._tokens - len(vocabulary)
            tokens = torch.where(slots[:, None] >= 0, F.embedding(slots.clamp(min=0), learned), tokens)
        tokens = tokens + model.positional_embedding[self._first_seen % self._paths.shape[1]]
        pooled = model.ln_final(run_blocks(model.transformer, tokens, self, linear, run))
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


def trees_that_fit(
    model: Any, sequences: Sequence[Sequence[int]], device: torch.device, max_bytes: int
) -> list[PromptTree]:
    """The sequences in order, halved until the activations of each tree fit."""
    tree, half = PromptTree(sequences, device), len(sequences) // 2
    if not half or tree.activation_bytes(model) <= max_bytes:
        return [tree]
    return [
        each
        for part in (sequences[:half], sequences[half:])
        for each in trees_that_fit(model, part, device, max_bytes)
    ]


def token_sequences(backbone: Backbone, sentences: Sequence[str]) -> list[list[int]]:
    """Each sentence's ids, from its start token to its end token."""
    tokens = backbone.tokenizer(list(sentences))
    return [row[: end + 1] for row, end in zip(tokens.tolist(), tokens.argmax(-1).tolist(), strict=True)]


def refuse_long_prompts(backbone: Backbone, prompts: Sequence[str], place: str) -> None:
    """Tokenizers cut silently, and the part they cut may be the class name."""
    limit = backbone.tokenizer.context_length
    for prompt in prompts:
        if len(prompt.encode()) + 2 > limit and torch.equal(*backbone.tokenizer([prompt, f"{prompt} x"])):
            raise ModelError(
                f"{place}: the prompt '{prompt[:60]}...' does not fit the model's {limit} tokens. Shorten it."
            )


@torch.no_grad()
def encode_sentences(backbone: Backbone, sentences: Sequence[str]) -> Tensor:
    """Features in fp32, not normalised."""
    model, device = backbone.model, backbone.device
    linear = frozen_linear("fp32", device)
    order = sorted(range(len(sentences)), key=sentences.__getitem__)  # neighbours share prefixes
    batches = list(itertools.batched((sentences[i] for i in order), _SENTENCES_A_BATCH, strict=False))
    if is_causal(model):
        trees = (PromptTree(token_sequences(backbone, batch), device) for batch in batches)
        features = list(
            (map_on_cores if device.type == "cpu" else map)(lambda tree: tree.encode(model, linear), trees)
        )
    else:
        features = [model.encode_text(backbone.tokenizer(list(batch)).to(device)) for batch in batches]
    return torch.cat(features)[torch.tensor(order).argsort()]


def class_vectors(backbone: Backbone, sentences: Sequence[Sequence[str]]) -> Tensor:
    features = encode_sentences(backbone, [text for texts in sentences for text in texts])
    return unit_means(features, [len(texts) for texts in sentences])


def unit_means(features: Tensor, counts: list[int]) -> Tensor:
    """For each class, the unit mean of its sentences' unit features."""
    features = F.normalize(features, dim=-1)
    if set(counts) == {1}:
        return F.normalize(features, dim=-1)
    return F.normalize(torch.stack([part.mean(0) for part in features.split(counts)]), dim=-1)
