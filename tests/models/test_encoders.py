"""Hooks change what open_clip's own blocks would, and an image encoder needs no text side."""

import open_clip
import timm
import torch

from awe_spec.models.encoders.hooks import Hooks
from awe_spec.models.encoders.image import ImageEncoder
from tests.models.test_towers import open_backbone
from tests.support.lab import stock_model


def test_deep_prompts_in_the_image_tower(template):
    encoder, (model, _) = open_backbone(template / "vit").image, stock_model(template / "vit")
    torch.manual_seed(0)
    pixels, prompts = torch.randn(3, 16, 16, 3), torch.randn(2, 4, 32, requires_grad=True)

    def with_prompts(block, tokens, positions=None):
        return torch.cat([tokens[:, :17], prompts[block].expand(len(tokens), -1, -1)], dim=1)

    model.visual.ln_pre.register_forward_pre_hook(lambda _, given: with_prompts(0, *given))
    model.visual.transformer.resblocks[1].register_forward_pre_hook(lambda _, given: with_prompts(1, *given))
    ours = encoder.hooked(3).encode(pixels, Hooks(tokens=with_prompts))
    theirs = model.encode_image(pixels.permute(0, 3, 1, 2))
    torch.testing.assert_close(ours, theirs, atol=1e-5, rtol=1e-4)
    gradients = [torch.autograd.grad(each.sin().sum(), prompts) for each in (ours, theirs)]
    torch.testing.assert_close(*gradients, atol=1e-5, rtol=1e-4)


def test_deep_prompts_in_the_text_tower(template):
    encoder, (model, _) = open_backbone(template / "vit").text, stock_model(template / "vit")
    torch.manual_seed(0)
    sentences, prompts = ["a photo of a dog.", "a photo of a big cat."], torch.randn(2, 2, 16)

    def overwritten(block, tokens, positions):
        chosen = (positions >= 1) & (positions <= 2)
        return torch.where(chosen[:, None], prompts[block][(positions - 1).clamp(0, 1)], tokens)

    for number, block in enumerate(model.transformer.resblocks):
        block.register_forward_pre_hook(lambda _, given, n=number: overwritten(n, *given, torch.arange(77)))
    ours = encoder.prompts(encoder.token_sequences(sentences)).encode(hooks=Hooks(tokens=overwritten))
    torch.testing.assert_close(ours, model.encode_text(open_clip.tokenize(sentences)), atol=1e-5, rtol=1e-4)


def test_an_adapter_equals_the_weights_that_it_stands_for(template):
    encoder = open_backbone(template / "vit").image
    torch.manual_seed(0)
    crops, matrices = torch.randint(256, (3, 16, 16, 3), dtype=torch.uint8), 0.1 * torch.randn(2, 96, 32)
    hooked = encoder.adapted(
        {}, Hooks(adapter=lambda block, inputs: inputs @ matrices[block].T)
    ).embed_decoded(crops)
    merged = encoder.adapted(encoder.adapter_offsets(matrices)).embed_decoded(crops)
    torch.testing.assert_close(hooked, merged, atol=1e-5, rtol=1e-4)
    assert not torch.allclose(hooked, encoder.frozen().embed_decoded(crops), atol=1e-3)


def test_a_tuned_tower_runs_a_few_images_without_padding(template):
    encoder, sizes = open_backbone(template / "vit").image, []
    crops = torch.randint(256, (3, 16, 16, 3), dtype=torch.uint8, generator=torch.manual_seed(0))
    counting = Hooks(tokens=lambda block, tokens, positions: sizes.append(len(tokens)) or tokens)
    features = encoder.adapted({}, counting).embed_decoded(crops)
    assert set(sizes) == {3}
    torch.testing.assert_close(features, encoder.frozen().embed_decoded(crops), atol=1e-5, rtol=1e-4)


def test_an_image_encoder_without_a_text_side():
    tower = timm.create_model("test_convnext", num_classes=0).eval()
    preprocess = {
        "mean": [0] * 3,
        "std": [1] * 3,
        "interpolation": "bicubic",
        "resize_mode": "squash",
        "fill_color": 0,
    }
    encoder = ImageEncoder("key", {"image_size": 32}, preprocess, lambda: tower, torch.device("cpu"), "fp32")
    crops = torch.randint(256, (3, 32, 32, 3), dtype=torch.uint8)
    torch.testing.assert_close(encoder.frozen().embed_decoded(crops), tower(crops.permute(0, 3, 1, 2) / 255))
