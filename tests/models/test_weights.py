"""Wrong or random weights never load silently."""

import json
import shutil

import pytest
import torch

import awe_spec
from awe_spec.core.errors import ModelError
from awe_spec.models import device, weights
from awe_spec.models.backbone import Backbone
from awe_spec.models.backbone_names import check_name
from awe_spec.models.encoders import families


def find(name, lab):
    check_name(name)
    return weights.find_weights(name, lab.root, lab.root / "notes")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("ViT-B32/openai", "Did you mean 'ViT-B-32'"),
        ("ViT-B-32/opneai", "Did you mean 'openai'"),
        ("ViT-B-32", "names no weights"),
        ("ViT-B-32/absent.safetensors", "no such weights file"),
        ("ViT-B-32/model.pt", "Pickles are never loaded"),
        ("ViT-B-32/cut.safetensors", "damaged"),
        ("local-dir:birds", "needs open_clip_config.json"),
        ("local-dir:bare", "open_clip_model.safetensors"),
    ],
)
def test_unusable_names(lab, name, message):
    (lab.root / "model.pt").write_bytes(b"x")
    (lab.root / "cut.safetensors").write_bytes((lab.root / "vit" / weights.WEIGHTS_FILE).read_bytes()[:9000])
    shutil.copytree(lab.root / "vit", lab.root / "bare", ignore=shutil.ignore_patterns("*.safetensors"))
    with pytest.raises(ModelError, match=message):
        find(name, lab)


def test_weights_of_another_architecture(lab):
    found = find(f"ViT-B-32/vit/{weights.WEIGHTS_FILE}", lab)
    with pytest.raises(ModelError, match="does not load as ViT-B-32"):
        Backbone(found, torch.device("cpu"), "fp32").model  # noqa: B018


def test_a_failed_download_is_an_error(lab, monkeypatch):
    def offline(*_, **__):
        raise ConnectionError("no route")

    monkeypatch.setattr("huggingface_hub.snapshot_download", offline)
    with pytest.raises(ModelError, match=r"Cannot download.*no route"):
        find("hf-hub:some/model", lab)


def test_auto_precision_is_bf16_only_for_plain_vits_on_hardware_that_has_it(monkeypatch):
    def choose(name):
        return families.choose_precision(
            "auto", weights.read_json(weights.builtin_configs()[name]), torch.device("cpu")
        )

    monkeypatch.setattr(families, "has_fast_bf16", lambda _: True)
    assert [choose(name) for name in ("ViT-B-32", "ViT-L-14", "RN50", "ViT-B-16-SigLIP")] == [
        "bf16",
        "bf16",
        "fp32",
        "bf16",
    ]
    monkeypatch.setattr(families, "has_fast_bf16", lambda _: False)
    assert choose("ViT-B-32") == "fp32"


@pytest.mark.parametrize("name", ["tpu", "cuda:99", "cpu:x"])
def test_unknown_device(name):
    with pytest.raises(ModelError, match="There is no device"):
        device.choose_device(name)


def test_a_bare_file_is_refused_where_its_preprocessing_is_in_doubt(lab):
    with pytest.raises(ModelError, match=r"prepare images.*local-dir:FOLDER"):
        find(f"ViT-L-14/vit/{weights.WEIGHTS_FILE}", lab)


def edit_config(folder, tower, **changes):
    document = json.loads((folder / weights.CONFIG_FILE).read_text())
    document["model_cfg"][tower] |= changes
    (folder / weights.CONFIG_FILE).write_text(json.dumps(document))


def test_a_folders_own_tokenizer_is_part_of_its_key(lab):
    edit_config(lab.root / "vit", "text_cfg", hf_tokenizer_name="some/tokenizer")
    keys = set()
    for content in ("{}", '{"other": 1}'):
        (lab.root / "vit/tokenizer.json").write_text(content)
        keys.add(find("local-dir:vit", lab).key)
    assert len(keys) == 2


def test_predicting_builds_no_hugging_face_text_tower(lab):
    (result,) = lab.results(["zero-shot"]).values()
    model, paths = awe_spec.export(result.run_id, lab.root / "model"), lab.test_images()[0]
    before = awe_spec.load_model(model).probabilities(paths)
    edit_config(model / "backbone", "text_cfg", hf_model_name=str(lab.root / "absent"))
    assert torch.equal(awe_spec.load_model(model).probabilities(paths), before)


def test_a_tower_that_gives_tokens_is_refused(lab):
    edit_config(lab.root / "vit", "vision_cfg", timm_model_name="vit_tiny_patch16_224", output_tokens=True)
    with pytest.raises(ModelError, match="gives one feature"):
        find("local-dir:vit", lab)
