"""The fast paths give what open_clip gives."""

import numpy as np
import open_clip
import pytest
import torch
from PIL import Image
from torchvision.transforms import RandomResizedCrop

from awe_spec.core.errors import ModelError
from awe_spec.data.image_inputs import identify
from awe_spec.models.backbone import Backbone
from awe_spec.models.features import FeatureSource
from awe_spec.models.linear import trainable_linear
from awe_spec.models.preprocess import Preprocess, _crop_box
from awe_spec.models.weights import find_weights
from tests.support.lab import stock_model
from tests.support.stand_ins import RESNET, TEXT, VIT, write_model

SIGLIP_LIKE = {
    "vision": {"image_size": 32, "timm_model_name": "test_vit", "timm_pool": "avg", "timm_proj": "linear"},
    "text": TEXT | {"no_causal_mask": True, "pool_type": "last", "proj_bias": True},
    "preprocess": {"mean": [0.5] * 3, "std": [0.5] * 3, "resize_mode": "squash"},
    "custom_text": True,
    "init_logit_bias": -10,
}
FAMILIES = {
    "vit": {},
    "quick gelu": {"quick_gelu": True},
    "layer scale": {
        "vision": VIT | {"ls_init_value": 0.5, "no_ln_pre": True},
        "text": TEXT | {"proj_bias": True},
    },
    "mean pooled": {
        "vision": VIT | {"pool_type": "avg"},
        "text": TEXT | {"pool_type": "last", "no_causal_mask": True},
    },
    "qk norm": {"vision": VIT | {"qk_norm": True}, "text": TEXT | {"qk_norm": True}},
    "resnet": {"vision": RESNET},
    "siglip-like": SIGLIP_LIKE,
}
SENTENCES = ["a photo of a dog.", "a photo of a dog.", "a photo of a big red dog!", "cat", "", "word " * 90]


def open_backbone(folder, precision="fp32") -> Backbone:
    return Backbone(
        find_weights(f"local-dir:{folder}", folder, folder / "notes"), torch.device("cpu"), precision
    )


@pytest.fixture(scope="module")
def paths(template):
    return sorted(template.glob("birds/images/*/0[0-3].png"))


@pytest.mark.parametrize("family", FAMILIES)
@torch.no_grad()
def test_features_match_open_clip(family, tmp_path, paths):
    backbone = open_backbone(write_model(tmp_path, **FAMILIES[family]))
    model, pixels = stock_model(tmp_path)
    ours = FeatureSource(backbone, None).features([identify(path) for path in paths])
    torch.testing.assert_close(ours, model.encode_image(pixels(paths)), atol=2e-5, rtol=1e-4)
    expected = model.encode_text(open_clip.tokenize(SENTENCES))
    torch.testing.assert_close(backbone.text.encode(SENTENCES), expected, atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize("name", ["vit", "resnet"])
def test_gradients_match_open_clip(name, template, paths):
    model, pixels = stock_model(template / name)
    tower, batch = model.visual.train(), pixels(paths)
    ours = open_backbone(template / name).image.encode(
        tower, batch.permute(0, 2, 3, 1), trainable_linear("fp32")
    )
    gradients = [
        torch.autograd.grad(each.sin().mean(), list(tower.parameters()), materialize_grads=True)
        for each in (ours, tower(batch))
    ]
    torch.testing.assert_close(*gradients, atol=2e-4, rtol=1e-2)


@pytest.mark.parametrize("name", ["vit", "resnet"])
def test_features_do_not_depend_on_the_batch(name, template, paths):
    source, files = FeatureSource(open_backbone(template / name), None), [identify(path) for path in paths]
    assert torch.equal(source.features(files)[[9, 2]], source.features([files[9], files[2]]))
    weight, bias = source.backbone.image.last_projection()
    torch.testing.assert_close(
        source.features(files, projected=False) @ weight.T + bias, source.features(files)
    )


def test_bf16_is_closer_to_fp32_than_autocast_is(template, paths):
    model, pixels = stock_model(template / "vit")
    ours = FeatureSource(open_backbone(template / "vit", "bf16"), None).features(
        [identify(path) for path in paths]
    )
    with torch.no_grad():
        exact = model.encode_image(pixels(paths))
        with torch.autocast("cpu", torch.bfloat16):
            autocast = model.encode_image(pixels(paths)).float()
    assert ours.dtype == torch.float32
    assert 0 < (ours - exact).norm() < (autocast - exact).norm()


@pytest.mark.parametrize("mode", ["shortest", "squash", "longest"])
@pytest.mark.parametrize("size", [(300, 199), (47, 130), (32, 32), (9, 12)])
def test_test_view_matches_open_clip(mode, size):
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (*size, 3), dtype=np.uint8))
    ours = Preprocess(32, 32, (0.4, 0.5, 0.6), (0.2, 0.3, 0.4), Image.Resampling.BICUBIC, mode, 0)
    theirs = open_clip.image_transform(32, False, ours.mean, ours.std, resize_mode=mode)
    assert torch.equal(ours.normalise(torch.tensor(ours.test_view(image))).permute(2, 0, 1), theirs(image))


@pytest.mark.parametrize(("min_area", "size"), [(0.08, (300, 200)), (0.9, (64, 64)), (0.9, (400, 100))])
def test_random_crops_are_distributed_like_torchvisions(min_area, size):
    torch.manual_seed(0)
    image, random = Image.new("L", size), np.random.default_rng(0)
    theirs = np.array(
        [RandomResizedCrop.get_params(image, (min_area, 1), (3 / 4, 4 / 3)) for _ in range(1500)]
    )
    boxes = [_crop_box(*size, min_area, random.random(23)) for _ in range(1500)]
    ours = np.array([(top, left, bottom - top, right - left) for left, top, right, bottom in boxes])
    assert (abs(ours.mean(0) - theirs.mean(0)) <= 0.13 * theirs.std(0)).all()
    np.testing.assert_allclose(ours.std(0), theirs.std(0), rtol=0.12)


def test_a_prompt_that_would_be_cut_is_refused(template):
    backbone = open_backbone(template / "vit")
    backbone.text.refuse_long_prompts(["word " * 70], "birds")
    with pytest.raises(ModelError, match="77 tokens"):
        backbone.text.refuse_long_prompts(["word " * 80], "birds")
