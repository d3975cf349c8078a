"""timm's encoders and SigLIP against their own libraries, and backbones that join several encoders."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import open_clip
import pytest
import timm
import torch
import torch.nn.functional as F
from PIL import Image
from safetensors.torch import save_file

import awe_spec
from awe_spec.data.image_inputs import identify
from awe_spec.data.images import ImageFile
from awe_spec.inputs.backbones import open_backbone
from awe_spec.methods.seeding import seeded
from awe_spec.models.backbone_names import check_name, local_paths, model_names
from awe_spec.models.embedder import Embedder
from awe_spec.models.encoders.timm_vit import TimmVitEncoder
from awe_spec.models.features import FeatureSource
from awe_spec.models.preprocess import MILD, View
from awe_spec.models.shared_crops import shared_crops
from tests.support.lab import LP

CPU = torch.device("cpu")
JOINED = "local-dir:vit+timm:test_resnet/extra.safetensors"


def write_timm(lab, architecture="test_resnet", seed=0):
    with seeded(seed, CPU):
        model = timm.create_model(architecture).eval()
        for each in model.parameters():
            each.data += 0.02 * torch.randn_like(each)
    save_file(model.state_dict(), lab.root / "extra.safetensors")
    return model


def source_of(name, lab):
    return open_backbone(name, lab.root, lab.workspace, CPU, "fp32", fetch=True)


@torch.no_grad()
def timms_own(model, paths, **config):
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model) | config)
    pixels = torch.stack([transform(Image.open(path).convert("RGB")) for path in paths])
    return model.eval().forward_head(model.forward_features(pixels), pre_logits=True)


@pytest.mark.parametrize("architecture", ["test_resnet", "test_convnext", "vit_tiny_patch16_224"])
def test_a_timm_encoder_gives_timms_features(lab, architecture):
    model, paths = write_timm(lab, architecture), lab.test_images()[0][:3]
    _, part = source_of(f"local-dir:vit+timm:{architecture}/extra.safetensors", lab).parts
    assert isinstance(part.backbone.image, TimmVitEncoder) == architecture.startswith("vit")
    found = part.features(list(map(identify, paths)))
    torch.testing.assert_close(found, timms_own(model, paths), atol=1e-4, rtol=1e-3)


@pytest.mark.real_data
def test_dinov2_gives_timms_features(lab, data_root):
    paths = sorted((data_root / "caltech-mini/images").glob("*/*.jpg"))[::2000]
    _, part = source_of("local-dir:vit+dinov2-small", lab).parts
    model = timm.create_model("vit_small_patch14_dinov2.lvd142m", pretrained=True, img_size=224)
    expected = timms_own(model, paths, input_size=(3, 224, 224))
    torch.testing.assert_close(part.features(list(map(identify, paths))), expected, atol=2e-3, rtol=1e-3)


# The ids are those that transformers 5.27 gives for "A photo of a Dog!".
@pytest.mark.real_data
@pytest.mark.parametrize(
    ("name", "ids", "padding"), [("ViT-B-16-SigLIP2", [235250, 2686, 576, 476, 5929, 1], 0)]
)
def test_siglip_gives_open_clips_logits(lab, data_root, name, ids, padding):
    path = min((data_root / "caltech-mini/images/dalmatian").glob("*.jpg"))
    backbone, sentences = source_of(f"{name}/webli", lab).backbone, ["A photo of a Dog!", "a pizza " * 50]
    tokens = backbone.text.tokenizer(sentences)
    assert tokens[0].tolist() == ids + [padding] * (64 - len(ids)) and tokens[1, -1] == 1
    features = F.normalize(source_of(f"{name}/webli", lab).features([identify(path)]), dim=-1)
    logits = backbone.logit_scale * features @ backbone.class_vectors([[each] for each in sentences]).T
    entry = open_clip.get_pretrained_cfg(name, "webli")
    transform = open_clip.image_transform(
        224, False, **{key: entry[key] for key in ("mean", "std", "interpolation", "resize_mode")}
    )
    with torch.no_grad():
        expected, _ = backbone.model.get_logits(transform(Image.open(path))[None], tokens)
    torch.testing.assert_close(logits + backbone.logit_bias, expected, atol=1e-2, rtol=0)
    assert expected[0, 0] > expected[0, 1] + 5


def test_joining_embeds_only_with_the_new_encoder_and_leaves_zero_shot_as_it_was(lab):
    write_timm(lab)
    methods = ["zero-shot", {"method": "lp", **LP}]
    alone = lab.results(methods)
    spec = lab.spec(methods, name="joined", backbone=JOINED)
    assert awe_spec.plan(spec, lab.workspace, device="cpu").images_to_embed == 30 + 6
    zero_shot, probe = sorted(lab.run(spec).results, key=lambda each: each.shots)
    assert zero_shot.predictions == alone["zero-shot", 0, 0].predictions
    assert zero_shot.nll == pytest.approx(alone["zero-shot", 0, 0].nll, abs=1e-3)
    assert lab.state(probe)["delta.weight"][:, 16:].abs().sum() > 0
    awe_spec.clean(lab.workspace)
    assert len(list(lab.workspace.features.iterdir())) == 2
    paths, names = lab.test_images()
    right = sum(each == name for each, name in zip(lab.checkpoint(probe).predict(paths), names, strict=True))
    assert 100 * right / len(paths) == pytest.approx(probe.accuracy, abs=1e-3)


@pytest.mark.parametrize("cached", [True, False])
def test_joined_encoders_share_one_decoding_and_give_the_features_of_each_alone(lab, monkeypatch, cached):
    write_timm(lab)
    backbone, files = source_of(JOINED, lab).backbone, list(map(identify, lab.test_images()[0]))
    views, decoded, load = [None, View(MILD, 1, 0)], [], ImageFile.load
    expected = [
        torch.cat(
            [F.normalize(FeatureSource(part, None).features(files, view)) for part in backbone.parts], 1
        )
        for view in views
    ]
    monkeypatch.setattr(ImageFile, "load", lambda file: decoded.append(file) or load(file))
    monkeypatch.setattr("awe_spec.models.features.SHARD_ROWS", 7)
    source = FeatureSource(backbone, lab.workspace.features if cached else None)
    source.embed_ahead(files, views)
    for view, features in zip(views, expected, strict=True):
        assert torch.equal(source.features(files, view), features / 2**0.5)
    assert sorted(decoded) == sorted(files)


def test_workers_that_want_the_same_joined_features_divide_them(lab, monkeypatch):
    write_timm(lab)
    files, decoded, load = list(map(identify, lab.test_images()[0])), [], ImageFile.load
    backbone, both_working = source_of(JOINED, lab).backbone, threading.Barrier(2, timeout=60)
    FeatureSource(backbone, None).features(files[:1])  # threads cannot load a model at the same time

    def crops_once_both_are_working(some, *rest):
        if some:
            both_working.wait()
        return shared_crops(some, *rest)

    monkeypatch.setattr(ImageFile, "load", lambda file: decoded.append(file) or load(file))
    monkeypatch.setattr("awe_spec.models.features.SHARD_ROWS", len(files) // 2)
    monkeypatch.setattr("awe_spec.models.features.shared_crops", crops_once_both_are_working)
    with ThreadPoolExecutor() as pool:
        sources = [FeatureSource(backbone, lab.workspace.features) for _ in range(2)]
        first, second = pool.map(lambda source: source.features(files), sources)
    assert torch.equal(first, second) and sorted(decoded) == sorted(files)


def test_the_views_of_a_few_shots_fill_whole_batches(lab, monkeypatch):
    batches, forward = [], Embedder._forward
    monkeypatch.setattr(
        Embedder, "_forward", lambda self, pixels: batches.append(len(pixels)) or forward(self, pixels)
    )
    lab.results([{"method": "proker", "views": 8}], shots=[1])
    assert sorted(batches) == [6, *[8] * 6]  # 30 test images, and 8 views of 3 shots


def test_new_weights_of_a_joined_encoder_make_its_results_stale(lab):
    write_timm(lab)
    (result,) = lab.run(spec := lab.spec([{"method": "lp", **LP}], backbone=JOINED)).results
    lock = json.loads(lab.stored()["study.lock.json"])
    assert len(lock["backbones"][JOINED]["joined_sha256"]) == 1
    write_timm(lab, seed=1)
    assert awe_spec.lineage(result.run_id, lab.workspace)["result"]["stale"] == "weights"
    assert lab.to_run(spec)["train"] == 1
    with pytest.raises(awe_spec.AweSpecError, match=r"extra\.safetensors: not the weights"):
        lab.checkpoint(result)


@pytest.mark.parametrize("method", ["ft", "coop", "prolip", "frolic", "stata"])
def test_a_method_with_no_meaning_on_joined_encoders_is_refused_before_any_work(lab, method):
    write_timm(lab)
    with pytest.raises(awe_spec.AweSpecError, match=f"{method} works on one model's own features"):
        lab.run(lab.spec(["zero-shot", method], backbone=JOINED))
    assert not lab.workspace.features.exists()


def test_a_plus_in_a_path_joins_nothing():
    name = "local-dir:a+b/c++ + DINOv2-small+RN50/x+y.safetensors"
    assert model_names(name)[1] == "timm:vit_small_patch14_dinov2.lvd142m"
    assert local_paths(name) == ["a+b/c++", "x+y.safetensors"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("dinov2-small", "cannot read class names"),
        ("ViT-B-32/openai+dino-small", "dinov2-small"),
        ("ViT-B-32/openai+dinov2-base+dinov2-base", "different models"),
        ("ViT-B-32/openai+", "no model ''"),
    ],
)
def test_a_mistaken_name_is_refused(name, message):
    with pytest.raises(awe_spec.AweSpecError, match=message):
        check_name(name)


@pytest.mark.parametrize(("name", "message"), [("resnet19", "no model"), ("resnet18.a9", "no weights")])
def test_an_unknown_timm_model_is_refused(lab, name, message):
    with pytest.raises(awe_spec.AweSpecError, match=f"timm has {message}.*resnet1"):
        source_of(f"local-dir:vit+timm:{name}", lab)
