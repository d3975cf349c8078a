"""Embedding images and texts."""

from collections.abc import Iterator

import open_clip
import torch
import torch.nn.functional as F

from awe_spec.data.catalogue.imagenet import prompt_ensemble
from awe_spec.data.image_inputs import identify
from awe_spec.data.text import fill
from awe_spec.methods.prompts.context import LearnedPrompts, context_sequences
from awe_spec.models.features import FeatureSource
from benchmarks.agreement import Gate, of_size, of_spread
from benchmarks.bench import Bench, Timing
from benchmarks.stock import centre_crops


def embed(bench: Bench, scale: int) -> Iterator[Timing]:
    paths = bench.paths(256 * scale)
    head = bench.zero_shot_head(open_clip.IMAGENET_CLASSNAMES).cpu()
    exact = []

    @torch.inference_mode()
    def theirs() -> torch.Tensor:
        batches = centre_crops(bench, paths)
        return torch.cat([bench.stock.encode_image(batch.to(bench.device)) for batch in batches])

    def ours() -> torch.Tensor:
        return FeatureSource(bench.backbone, None).features([identify(path) for path in paths])

    def flips(*sides: torch.Tensor) -> str:
        predictions = [(each @ head.T).argmax(-1) for each in sides]
        exact.append(predictions[0])  # the first race is against fp32
        counts = [int((each != exact[0]).sum()) for each in predictions]
        return "ImageNet labels that differ from fp32's: {} and {}".format(*counts)

    job = f"Embed {len(paths)} images, decoding included"
    gates = [Gate("features", of_spread, bench.rounding)]
    yield bench.race(job, "open_clip, fp32", theirs, ours, gates, rounds=1, note=flips)
    if bench.backbone.precision == "bf16":
        yield bench.race(job, "open_clip, autocast", bench.autocast()(theirs), ours, gates, note=flips)


def text(bench: Bench, scale: int) -> Iterator[Timing]:
    names, templates = open_clip.IMAGENET_CLASSNAMES[: 5 * scale], prompt_ensemble()
    yield bench.race(
        f"Class vectors, {len(names)} classes by 80 prompts",
        "open_clip",
        bench.autocast()(
            lambda: (
                open_clip.build_zero_shot_classifier(
                    bench.stock, bench.backbone.text.tokenizer, names, templates, device=bench.device
                ).T
            )
        ),
        lambda: bench.backbone.text.class_vectors(fill(templates, names)),
        [Gate("class vectors", of_spread, bench.rounding)],
    )


def coop(bench: Bench, scale: int) -> Iterator[Timing]:
    names, model = open_clip.IMAGENET_CLASSNAMES[::10], bench.stock.requires_grad_(False)
    context = (
        0.02 * torch.randn(16, model.token_embedding.embedding_dim, device=bench.device)
    ).requires_grad_()
    features = F.normalize(torch.randn(32, model.text_projection.shape[1], device=bench.device), dim=-1)
    tokens = bench.backbone.text.tokenizer([f"{'X ' * 16}{name}." for name in names]).to(bench.device)
    embedded, prompts = (
        model.token_embedding(tokens),
        LearnedPrompts(bench.backbone, context_sequences(bench.backbone, names, 16)),
    )

    def gradient(vectors: torch.Tensor) -> torch.Tensor:
        return torch.autograd.grad(
            F.cross_entropy(100 * features @ vectors.float().T, torch.arange(32, device=bench.device)),
            context,
        )[0]

    def stock() -> torch.Tensor:
        with bench.autocast():
            inputs = torch.cat([embedded[:, :1], context.expand(len(names), -1, -1), embedded[:, 17:]], dim=1)
            hidden = model.ln_final(
                model.transformer(inputs + model.positional_embedding, attn_mask=model.attn_mask)
            )
            vectors = F.normalize(
                hidden[range(len(names)), tokens.argmax(-1)] @ model.text_projection, dim=-1
            )
        return gradient(vectors)

    yield bench.race(
        "CoOp text step, 100 classes",
        "all 77 tokens",
        stock,
        lambda: gradient(prompts.class_vectors(context)),
        [Gate("gradient", of_size, bench.rounding)],
    )
