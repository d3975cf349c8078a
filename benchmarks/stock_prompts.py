"""The prompt learners and test-time methods as their papers state them, on open_clip's own modules.

All 77 tokens of every prompt go through the text tower, and autograd and torch's optimisers do the rest.
They are the baselines of the benchmarks, and the references of the tests. They take the product's random
crops and draw their starting values in its order, so that the two give the same numbers.
"""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import open_clip
import torch
import torch.nn.functional as F
from torch import Tensor

from awe_spec.methods import Given, Images, State
from awe_spec.methods.training import augmented_batches, shuffled
from awe_spec.models.preprocess import STRONG, View


class PlainClip:
    def __init__(
        self, model: Any, given: Given, autocast: Callable[[], AbstractContextManager] = nullcontext
    ) -> None:
        self.model, self.given, self.autocast = model.requires_grad_(False), given, autocast
        self.device, self.names = given.backbone.device, [name.replace("_", " ") for name in given.classes]
        self.tokens = self.tokenize("a photo of a {}.")

    def tokenize(self, template: str) -> Tensor:
        return open_clip.tokenize([template.format(name) for name in self.names]).to(self.device)

    def words(self, count: int) -> Tensor:
        """The vectors of the first words of "a photo of a"."""
        return self.model.token_embedding(self.tokens[0, 1 : 1 + count]).clone()

    def text(self, context: Tensor | None = None, deeper: Sequence[Tensor] = ()) -> Tensor:
        """Unit class vectors. Each prompt's first words are replaced by the context."""
        model = self.model

        def overwritten(x: Tensor, prompt: Tensor) -> Tensor:
            return torch.cat([x[:, :1], prompt.expand(len(x), -1, -1), x[:, 1 + len(prompt) :]], dim=1)

        with self.autocast():
            x = model.token_embedding(self.tokens)
            x = (x if context is None else overwritten(x, context)) + model.positional_embedding
            for number, block in enumerate(model.transformer.resblocks):
                x = overwritten(x, deeper[number - 1]) if 0 < number <= len(deeper) else x
                x = block(x, attn_mask=model.attn_mask)
            x = model.ln_final(x)[range(len(x)), self.tokens.argmax(-1)] @ model.text_projection
        return F.normalize(x.float(), dim=-1)

    def image(
        self, pixels: Tensor, prompts: Sequence[Tensor] = (), inputs: list[Tensor] | None = None
    ) -> Tensor:
        """Unit features of normalised channels-last pixels. Each block's input is added to `inputs`."""
        tower = self.model.visual
        with self.autocast():
            x = tower.conv1(pixels.permute(0, 3, 1, 2)).flatten(2).mT
            x = (
                torch.cat([tower.class_embedding.expand(len(x), 1, -1), x], dim=1)
                + tower.positional_embedding
            )
            own = x.shape[1]
            for number, block in enumerate(tower.transformer.resblocks):
                if number < len(prompts):
                    x = torch.cat([x[:, :own], prompts[number].expand(len(x), -1, -1)], dim=1)
                x = x if number else tower.ln_pre(x)
                if inputs is not None:
                    inputs.append(x)
                x = block(x)
            x = tower.ln_post(x[:, 0]) @ tower.proj
        return F.normalize(x.float(), dim=-1)

    def both(self, state: State, pixels: Tensor, inputs: list[Tensor] | None = None) -> tuple[Tensor, Tensor]:
        """Image features and class vectors under a state's prompts."""
        deeper, prompts = state.get("text_prompts", ()), state.get("image_prompts", ())
        if "coupling" in state:
            levels = zip([state["context"], *deeper], state["coupling"], state["coupling_bias"], strict=True)
            prompts = [F.linear(*level) for level in levels]
        return self.image(pixels, prompts, inputs), self.text(state["context"], deeper)

    def logits(self, features: Tensor, class_vectors: Tensor) -> Tensor:
        return self.given.logit_scale * features @ class_vectors.T


def crops_of(images: Images, indices: Sequence[int], views: Sequence[View | None]) -> Tensor:
    cropper = images.cropper()
    return images.backbone.image.preprocess.normalise(cropper.finish(cropper.prepare(indices, views)))


def epochs_of_sgd(
    given: Given, method: Any, state: State, loss_of: Callable[[Tensor, Tensor], Tensor]
) -> Iterator[int]:
    """CoOp's recipe. It pauses after each epoch, and gives its number from 1."""
    parameters, count = [each.requires_grad_() for each in state.values()], len(given.shots)
    optimizer = torch.optim.SGD(parameters, momentum=0.9, weight_decay=5e-4)
    for epoch in range(method.epochs):
        cosine = method.lr / 2 * (1 + math.cos(math.pi * (epoch - 1) / method.epochs))
        optimizer.param_groups[0]["lr"] = cosine if epoch else 1e-5
        batches = torch.tensor(shuffled(count, given.seed, epoch)).split(method.batch_size)
        for rows in batches[: max(1, count // method.batch_size)]:
            optimizer.zero_grad()
            pixels = crops_of(
                given.shots.images, rows.tolist(), [View(STRONG, given.seed, epoch)] * len(rows)
            )
            loss_of(pixels, given.shots.labels[rows]).backward()
            optimizer.step()
            given.monitor.progress(0)
        yield epoch + 1


def kgcoop(clip: PlainClip, method: Any) -> State:
    state, frozen = {"context": clip.words(4)}, clip.text()

    def loss_of(pixels: Tensor, labels: Tensor) -> Tensor:
        features, vectors = clip.both(state, pixels)
        distance = 1 - F.cosine_similarity(vectors, frozen).mean()
        return F.cross_entropy(clip.logits(features, vectors), labels) + 8 * distance

    list(epochs_of_sgd(clip.given, method, state, loss_of))
    return state


def cocoop(clip: PlainClip, method: Any) -> State:
    context, width = clip.words(4), clip.model.text_projection.shape[1]
    layers = {
        "down": torch.nn.Linear(width, width // 16),
        "up": torch.nn.Linear(width // 16, context.shape[1]),
    }
    state = {"context": context, **dict(torch.nn.ModuleDict(layers).to(clip.device).named_parameters())}
    list(
        epochs_of_sgd(
            clip.given, method, state, lambda x, y: F.cross_entropy(cocoop_logits(clip, state, x), y)
        )
    )
    return state


def cocoop_logits(clip: PlainClip, state: State, pixels: Tensor) -> Tensor:
    rows = []
    for feature in clip.image(pixels):
        hidden = (state["down.weight"] @ feature + state["down.bias"]).relu()
        rows.append(
            clip.logits(feature, clip.text(state["context"] + state["up.weight"] @ hidden + state["up.bias"]))
        )
    return torch.stack(rows)


def _random_prompts(clip: PlainClip, *shape: int) -> Tensor:
    return 0.02 * torch.randn(shape).to(clip.device)


def maple(clip: PlainClip, method: Any) -> State:
    text, image = clip.model.transformer.width, clip.model.visual.transformer.width
    state = {"context": clip.words(2), "text_prompts": _random_prompts(clip, method.depth - 1, 2, text)}
    first, later = torch.nn.Linear(text, image), torch.nn.Linear(text, image)
    maps = [first] + [later] * (method.depth - 1)
    state["coupling"] = torch.stack([each.weight.detach() for each in maps]).to(clip.device)
    state["coupling_bias"] = torch.stack([each.bias.detach() for each in maps]).to(clip.device)
    list(
        epochs_of_sgd(
            clip.given, method, state, lambda x, y: F.cross_entropy(clip.logits(*clip.both(state, x)), y)
        )
    )
    return state


def promptsrc_teacher(clip: PlainClip) -> Tensor:
    templates = [each("{}") for each in open_clip.OPENAI_IMAGENET_TEMPLATES[:60]]
    return F.normalize(sum(clip.model.encode_text(clip.tokenize(each)) for each in templates), dim=-1)


def promptsrc(clip: PlainClip, method: Any, teacher: Tensor) -> State:
    text, image = clip.model.transformer.width, clip.model.visual.transformer.width
    state = {
        "context": clip.words(4),
        "text_prompts": _random_prompts(clip, method.depth - 1, 4, text),
        "image_prompts": _random_prompts(clip, method.depth, 4, image),
    }

    def loss_of(pixels: Tensor, labels: Tensor) -> Tensor:
        (features, vectors), frozen = clip.both(state, pixels), clip.image(pixels)
        logits, taught = clip.logits(features, vectors), clip.logits(frozen, teacher).softmax(-1)
        return (
            F.cross_entropy(logits, labels)
            + 25 * (vectors - teacher).abs().mean()
            + 10 * (features - frozen).abs().mean()
            + F.kl_div(logits.log_softmax(-1), taught, reduction="batchmean") / len(vectors)
        )

    weighted = [
        (math.exp(-((epoch - method.average_at) ** 2) / 2 / method.average_over**2), copy.deepcopy(state))
        for epoch in epochs_of_sgd(clip.given, method, state, loss_of)
    ]
    total = sum(weight for weight, _ in weighted)
    return {name: sum(weight / total * each[name] for weight, each in weighted) for name in state}


def two_stage(clip: PlainClip, method: Any) -> Tensor:
    """2SFS. It trains the model in place, and gives the classifier's unit vectors."""
    given, first = clip.given, round(method.first_stage * method.steps)
    norms = [each for name, each in clip.model.named_parameters() if ".ln_1." in name or ".ln_2." in name]

    def stage(parameters: list[Tensor], steps: range, vectors: Callable[[], Tensor]) -> None:
        optimizer = torch.optim.AdamW(
            [each.requires_grad_() for each in parameters], method.lr, weight_decay=0.01
        )
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, len(steps), 1e-6)
        for pixels, labels in augmented_batches(given, STRONG, method.batch_size, steps):
            optimizer.zero_grad()
            F.cross_entropy(clip.logits(clip.image(pixels), vectors()), labels).backward()
            optimizer.step()
            schedule.step()
            given.monitor.progress(0)
        clip.model.requires_grad_(False)

    stage(norms, range(first), clip.text)
    weights = clip.text()
    stage([weights], range(first, method.steps), lambda: F.normalize(weights, dim=-1))
    return F.normalize(weights.detach(), dim=-1)


def token_statistics(clip: PlainClip, state: State, source: Images) -> list[tuple[Tensor, Tensor]]:
    """The variance and the mean of what enters the first two blocks."""
    clip.both(state, crops_of(source, range(len(source)), [None] * len(source)), inputs := [])
    return [torch.var_mean(each.float(), dim=0, correction=0) for each in inputs[:2]]


def tuned_logits(
    clip: PlainClip, method: Any, start: State, images: Images, source: Sequence[tuple[Tensor, Tensor]] = ()
) -> Tensor:
    """TPT, or with the `token_statistics` of a source PromptAlign."""
    views = [
        None,
        *(View(method.augmentation, clip.given.seed, number) for number in range(method.views - 1)),
    ]
    rows = []
    for index in range(len(images)):
        state = {name: each.detach().clone().requires_grad_() for name, each in start.items()}
        optimizer, pixels = (
            torch.optim.AdamW(state.values(), method.lr),
            crops_of(images, [index] * len(views), views),
        )
        probabilities = clip.logits(*clip.both(state, pixels, inputs := [])).softmax(-1)
        kept = torch.special.entr(probabilities).sum(-1).argsort()[: len(views) // 10]
        loss = torch.special.entr(probabilities[kept].mean(0)).sum()
        for tokens, (variance, mean) in zip(inputs, source, strict=False):
            own = tokens[kept].float()
            gaps = (own.mean(0) - mean).abs().mean() + (own.var(0, correction=0) - variance).abs().mean()
            loss = loss + 100 / 3 * gaps / 2
        loss.backward()
        optimizer.step()
        with torch.no_grad():
            rows.append(clip.logits(*clip.both(state, pixels[:1]))[0])
    return torch.stack(rows)
