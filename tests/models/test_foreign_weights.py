"""Weights as people have them: other names, transformers' format and a trainer's checkpoints."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import open_clip
import pytest
import torch
import torch.nn.functional as F
from huggingface_hub.errors import EntryNotFoundError

import awe_spec
from awe_spec.core.errors import ModelError
from awe_spec.models import weights
from awe_spec.models.backbone import Backbone
from awe_spec.models.backbone_names import check_name, model_names
from awe_spec.models.downloads import downloads_for
from awe_spec.models.linear import frozen_linear
from tests.support.transformers_samples import TOKENS, pixels, write_sample

CPU = torch.device("cpu")


def backbone(name, folder):
    return Backbone(weights.find_weights(*model_names(name), folder, folder / "notes"), CPU, "fp32")


@torch.no_grad()
def unit_features(model, planes):
    features = model.image.encode(model.image.tower, planes.permute(0, 2, 3, 1), frozen_linear("fp32", CPU))
    return F.normalize(features, dim=-1)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("ViT-B/32", "ViT-B-32/openai"),
        ("ViT-L/14@336px+RN50", "ViT-L-14-336/openai+RN50/openai"),
        ("google/siglip-base-patch16-224", "hf-hub:google/siglip-base-patch16-224"),
        ("../my+clip+ViT-B/16", "local-dir:../my+clip+ViT-B-16/openai"),
    ],
)
def test_other_names(written, meant):
    assert "+".join(model_names(written)) == meant


def test_a_slip_is_not_taken_for_a_repository():
    with pytest.raises(ModelError, match="Did you mean 'ViT-B-32'"):
        check_name("ViT-B32/openai")


@pytest.mark.parametrize(("kind", "file"), [("clip", "pytorch_model.bin"), ("siglip", "model.safetensors")])
def test_transformers_models_give_transformers_features(tmp_path, kind, file):
    expected, model = write_sample(tmp_path / "saved", kind, file), backbone("./saved", tmp_path)
    text = model.class_vectors([["a cat"]]) if kind == "clip" else model.model.encode_text(TOKENS[kind], True)
    torch.testing.assert_close(unit_features(model, pixels()), expected["images"], atol=1e-5, rtol=0)
    torch.testing.assert_close(text, expected["text"], atol=1e-5, rtol=0)
    assert model.image.preprocess.resize_mode == {"clip": "shortest", "siglip": "squash"}[kind]


def test_a_transformers_model_on_the_hub_becomes_a_model_folder(lab, monkeypatch):
    write_sample(lab.root / "hub", "clip", "pytorch_model.bin")
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda *_, **__: lab.root / "hub")
    monkeypatch.setattr("awe_spec.inputs.backbones.downloads_for", lambda names: [])
    options, paths = awe_spec.FitOptions("someone/tiny-clip", progress=False), lab.test_images()[0][:8]
    expected = awe_spec.fit("birds/images", "model", options=options, track=False).classifier.probabilities(
        paths
    )
    shutil.rmtree(lab.root / "hub")
    torch.testing.assert_close(awe_spec.load_model("model").probabilities(paths), expected)


def test_other_transformers_models_are_refused(tmp_path):
    write_sample(tmp_path / "saved", "clip")
    (tmp_path / "saved/config.json").write_text('{"model_type": "blip"}')
    with pytest.raises(ModelError, match=r"config\.json: its model_type is 'blip'"):
        backbone("./saved", tmp_path)


def write_checkpoint(path, state, **more):
    path.parent.mkdir(parents=True, exist_ok=True)
    named = {f"module._orig_mod.{name}": each for name, each in state.items()}
    torch.save({"epoch": 3, "name": "run", "state_dict": named, "optimizer": {"state": {}}} | more, path)


def test_a_trainers_checkpoint_gives_open_clips_features(lab):
    stock = open_clip.create_model("local-dir:vit").eval()
    (lab.root / "vit" / weights.WEIGHTS_FILE).unlink()
    write_checkpoint(lab.root / "vit/epoch_3.pt", stock.state_dict())
    model, planes = backbone("./vit", lab.root), torch.randn(2, 3, 16, 16)
    torch.testing.assert_close(unit_features(model, planes), stock.encode_image(planes, True))
    expected = stock.encode_text(open_clip.tokenize(["a cat"]), True)
    torch.testing.assert_close(model.class_vectors([["a cat"]]), expected)


def test_the_trainers_record_settles_the_activation_and_the_preprocessing(tmp_path):
    write_checkpoint(tmp_path / "run/checkpoints/epoch_3.pt", {"ln_final.bias": torch.zeros(8)})
    name = "ViT-L-14/run/checkpoints/epoch_3.pt"
    with pytest.raises(ModelError, match="a bare file does not say"):
        backbone(name, tmp_path)
    record = tmp_path / "run/params.txt"
    record.write_text(
        "force_quick_gelu: True\nimage_mean: [0.1, 0.2, 0.3]\nimage_std: None\nmodel: ViT-L-14\n"
    )
    found = backbone(name, tmp_path).weights
    assert (found.config["quick_gelu"], found.preprocess["mean"]) == (True, [0.1, 0.2, 0.3])
    record.write_text("force_quick_gelu: False\nmodel: ViT-L-14\npretrained: laion2b_s32b_b82k\n")
    found = backbone(name, tmp_path).weights
    assert (found.config["quick_gelu"], found.preprocess["mean"]) == (False, [0.5] * 3)
    with pytest.raises(ModelError, match="the model is ViT-L-14, not ViT-B-32"):
        backbone(name.replace("L-14", "B-32"), tmp_path)


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_a_checkpoint_runs_no_code(tmp_path):
    write_checkpoint(tmp_path / "epoch_1.pt", {}, extra=Touches(tmp_path / "ran"))
    with pytest.raises(ModelError, match=r"epoch_1\.pt: is damaged, or holds more than tensors"):
        backbone("ViT-B-32/epoch_1.pt", tmp_path)
    assert not (tmp_path / "ran").exists()


def test_downloads_are_named_with_their_sizes(lab, cli, monkeypatch):
    def metadata(url, timeout):
        if "laion" in url:
            raise ConnectionError
        if "someone" in url and not url.endswith("pytorch_model.bin"):
            raise EntryNotFoundError("absent")
        return SimpleNamespace(size=605_000_000)

    monkeypatch.setattr("huggingface_hub.get_hf_file_metadata", metadata)
    monkeypatch.setattr(
        "huggingface_hub.try_to_load_from_cache", lambda name, _: "here" if "dino" in name else None
    )
    names = model_names("someone/clip+ViT-B-16/laion2b_s34b_b88k+dinov2-small+./vit")
    assert downloads_for(names) == [("someone/clip", 605e6), ("laion/CLIP-ViT-B-16-laion2B-s34B-b88K", None)]
    printed = cli("plan", lab.spec(["zero-shot"]), "--set", "backbones=ViT-B/32")[1]
    assert "huggingface.co/timm/vit_base_patch32_clip_224.openai (605.0 MB)" in printed
