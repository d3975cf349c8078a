"""Embedding images and texts."""

from collections.abc import Iterator

import open_clip
import timm
import torch
import torch.nn.functional as F
from PIL import Image

from awe_spec.data.catalogue.imagenet import prompt_ensemble
from awe_spec.data.image_inputs import identify
from awe_spec.data.text import fill
from awe_spec.methods.prompts.context import LearnedPrompts, context_sequences
from awe_spec.models.backbone import Backbone
from awe_spec.models.features import FeatureSource
from awe_spec.models.timm_models import load_timm
from awe_spec.models.weights import find_weights
from benchmarks.agreement import Gate, of_size, of_spread
from benchmarks.bench import Bench, Timing
from benchmarks.stock import centre_crops, in_order


def embed(bench: Bench, scale: int) -> Iterator[Timing]:
    paths = bench.paths(bench.count * scale)

    @torch.inference_mode()
    def theirs() -> torch.Tensor:
        batches = centre_crops(bench, paths)
        return torch.cat([bench.stock.encode_image(batch.to(bench.device)) for batch in batches])

    def ours() -> torch.Tensor:
        return FeatureSource(bench.backbone, None).features([identify(path) for path in paths])

    job = f"Embed {len(paths)} images, decoding included"
    gates = [Gate("features", of_spread, bench.rounding)]
    if bench.backbone.precision == "fp32":
        yield bench.race(job, "open_clip, fp32", theirs, ours, gates)
        return
    head, exact = bench.zero_shot_head(open_clip.IMAGENET_CLASSNAMES).cpu(), []

    def flips(*sides: torch.Tensor) -> str:
        predictions = [(each @ head.T).argmax(-1) for each in sides]
        exact.append(predictions[0])  # the first race is against fp32
        counts = [int((each != exact[0]).sum()) for each in predictions]
        return "ImageNet labels that differ from fp32's: {} and {}".format(*counts)

    yield bench.race(job, "open_clip, fp32", theirs, ours, gates, rounds=1, note=flips)
    yield bench.race(job, "open_clip, autocast", bench.autocast()(theirs), ours, gates, note=flips)


def one_image(bench: Bench, scale: int) -> Iterator[Timing]:
    """As a loaded model answers requests."""
    paths, loaded = bench.paths(8 * scale), bench.backbone.without_text()

    @torch.inference_mode()
    def theirs() -> torch.Tensor:
        images = (bench.transform(Image.open(path))[None].to(bench.device) for path in paths)
        return torch.cat([bench.stock.encode_image(each) for each in images])

    yield bench.race(
        f"{len(paths)} images, one at a time",
        "open_clip",
        bench.autocast()(theirs),
        lambda: torch.cat([FeatureSource(loaded, None).features([identify(path)]) for path in paths]),
        [Gate("features", of_spread, bench.rounding)],
    )


def dinov2(bench: Bench, scale: int, name: str = "timm:vit_small_patch14_dinov2.lvd142m") -> Iterator[Timing]:
    paths, weights = (
        bench.paths(bench.count * scale),
        find_weights(name, bench.workspace.root, bench.workspace.cache),
    )
    backbone, vision = Backbone(weights, bench.device, bench.backbone.precision), weights.config["vision_cfg"]
    model = load_timm(vision, weights.path).to(bench.device).eval()
    config = timm.data.resolve_model_data_config(model) | {"input_size": (3, *vision["image_size"])}
    transform = timm.data.create_transform(**config)

    @torch.inference_mode()
    def theirs() -> torch.Tensor:
        batches = in_order(
            bench, lambda index: transform(Image.open(paths[index]).convert("RGB")), len(paths)
        )
        return torch.cat([model(batch.to(bench.device)) for batch in batches])

    yield bench.race(
        f"Embed {len(paths)} images with DINOv2",
        "timm",
        bench.autocast()(theirs),
        lambda: FeatureSource(backbone, None).features([identify(path) for path in paths]),
        [Gate("features", of_spread, bench.rounding)],
    )


def onnx(bench: Bench, scale: int) -> Iterator[Timing]:
    """ONNX Runtime in fp32. Its int8 is faster, but changes the features."""
    import onnxruntime

    paths, file = bench.paths(bench.count * scale), bench.workspace.root / "tower.onnx"
    example = next(iter(centre_crops(bench, paths))).to(bench.device)
    torch.onnx.export(
        bench.stock.visual,
        (example,),
        file,
        input_names=["pixels"],
        dynamic_shapes=[{0: "images"}],
        verbose=False,
    )
    session = onnxruntime.InferenceSession(file)

    def theirs() -> torch.Tensor:
        outputs = [session.run(None, {"pixels": batch.numpy()})[0] for batch in centre_crops(bench, paths)]
        return torch.cat(list(map(torch.from_numpy, outputs)))

    yield bench.race(
        f"Embed {len(paths)} images, decoding included",
        "ONNX Runtime, fp32",
        theirs,
        lambda: FeatureSource(bench.backbone, None).features([identify(path) for path in paths]),
        [Gate("features", of_spread, bench.rounding)],
    )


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
