"""OpenAI's weights on real images, against open_clip's own pass."""

import shutil

import open_clip
import pytest
import torch
from PIL import Image

import awe_spec
from awe_spec.models.weights import find_weights

pytestmark = pytest.mark.real_data


@pytest.mark.parametrize("model", ["ViT-B-32", "RN50"])
@torch.no_grad()
def test_zero_shot_on_eurosat_matches_open_clip(lab, data_root, model):
    lab.workspace = awe_spec.Workspace(lab.root, data_root)
    spec = lab.spec(["zero-shot"], datasets=["eurosat"], backbone=f"{model}/openai", max_eval_images=20)
    (result,), eurosat = lab.run(spec).results, lab.inputs(spec).datasets["eurosat"]
    stock, _, transform = open_clip.create_model_and_transforms(f"{model}-quickgelu", "openai")
    paths = [file.path for file in eurosat.test.files]
    texts = stock.eval().encode_text(
        open_clip.tokenize([f"a centered satellite photo of {name}." for name in eurosat.classes]),
        normalize=True,
    )
    logits = (
        100
        * stock.encode_image(torch.stack([transform(Image.open(path)) for path in paths]), normalize=True)
        @ texts.T
    )
    torch.testing.assert_close(
        lab.checkpoint(result).probabilities(paths[:8]), logits[:8].softmax(-1), atol=1e-4, rtol=0
    )
    assert result.accuracy == pytest.approx(
        100 * (logits.argmax(-1) == torch.tensor(eurosat.test.labels)).float().mean()
    )


def test_a_local_copy_of_openais_weights_gets_its_activation(lab):
    named = find_weights("ViT-B-32/openai", lab.root, lab.root / "notes")
    shutil.copy(named.path, lab.root / "mine.safetensors")
    assert find_weights("ViT-B-32/mine.safetensors", lab.root, lab.root / "notes").key == named.key


def test_awe_beats_zero_shot_on_eurosat(lab, data_root):
    lab.workspace = awe_spec.Workspace(lab.root, data_root)
    results = lab.results(
        ["zero-shot", "awe-lp"],
        datasets=["eurosat"],
        backbone="ViT-B-32/openai",
        shots=8,
        max_eval_images=100,
        precision="auto",
    )
    assert results["awe-lp", 8, 1].accuracy > results["zero-shot", 0, 0].accuracy + 15
