"""What a GPU does differently, run on the CPU: crops on the device, accumulation and compiling."""

from functools import cache, partial

import numpy as np
import pytest
import torch
from PIL import Image

from awe_spec.data.image_inputs import identify
from awe_spec.methods.few_shot import clap, lp_plus_plus, prolip
from awe_spec.models import features
from awe_spec.models.acceleration import device_cropping
from awe_spec.models.acceleration.fast_paths import DEVICE_CROPPING
from awe_spec.models.cropper import Cropper
from awe_spec.models.encoders import vit
from awe_spec.models.pixel_cache import PixelCache
from awe_spec.models.preprocess import MILD, STRONG, Preprocess, View
from tests.support.fast_paths import accumulate_in_parts, pretend_to_apply
from tests.support.lab import FT

SIZES = [(64, 64), (300, 200), (1024, 700), (5, 900), (1, 1), (224, 224), (1100, 40), (37, 501)]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("resample", [Image.Resampling.BICUBIC, Image.Resampling.BILINEAR])
@pytest.mark.parametrize(("max_bytes", "held"), [(1 << 30, 7), (200_000, 2), (0, 0)])
def test_crops_on_the_device_are_pillows_to_the_bit(tmp_path, device, resample, max_bytes, held):
    random, files = np.random.default_rng(0), []
    for number, (width, height) in enumerate(SIZES):
        Image.fromarray(random.integers(0, 256, (height, width, 3), np.uint8)).save(
            tmp_path / f"{number}.bmp"
        )
        files.append(identify(tmp_path / f"{number}.bmp"))
    preprocess = Preprocess(224, 160, (0,) * 3, (1,) * 3, resample, "shortest", 0)
    cropper = Cropper(files, preprocess, torch.device(device), max_bytes)
    indices = [*range(len(files))][::-1] * 2
    views = [View((MILD, STRONG)[number % 3 == 0], 1, number) for number in range(len(indices))]
    crops = cropper.prepare(indices, views)
    expected = [
        preprocess.random_view(files[index].load(), files[index].sha256, view)
        for index, view in zip(indices, views, strict=True)
    ]
    assert len(crops.boxes) == 2 * held
    np.testing.assert_array_equal(cropper.finish(crops).cpu().numpy(), np.stack(expected))


def test_no_size_of_image_makes_the_cropper_compile_again(monkeypatch):
    graphs, random = [], np.random.default_rng(0)

    def backend(graph, inputs):
        graphs.append(graph)
        return graph

    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=backend, fullgraph=True))
    monkeypatch.setattr(device_cropping, "_compiled_sum", cache(device_cropping._compiled_sum.__wrapped__))
    preprocess = Preprocess(64, 64, (0,) * 3, (1,) * 3, Image.Resampling.BICUBIC, "shortest", 0)
    view = View(MILD, 1, 0)
    for count, side in ((5, 64), (3, 40), (2, 150), (4, 333), (2, 1024)):
        images = [Image.fromarray(random.integers(0, 256, (side, side, 3), np.uint8)) for _ in range(count)]
        held = device_cropping.DeviceImages(images, preprocess, torch.device("cpu"), 1 << 30)
        boxes = torch.tensor([held.box(index, view, str(index)) for index in range(count)])
        expected = [preprocess.random_view(image, str(index), view) for index, image in enumerate(images)]
        np.testing.assert_array_equal(held.crop(boxes, compile=True).numpy(), np.stack(expected))
    assert len(graphs) == 2  # across, and down


def test_a_set_larger_than_the_pixel_cache_hits_as_much_as_fits_and_then_gives_way():
    pixel_cache = PixelCache()

    def decoded_in_a_pass(name, parts):
        decoded = []

        def decode(part):
            decoded.append(part)
            return torch.full((10,), part, dtype=torch.uint8)

        for part in range(parts):
            assert pixel_cache.get(f"{name}{part}", partial(decode, part), max_bytes=265)[0] == part
        return len(decoded)

    assert [decoded_in_a_pass("imagenet", 49) for _ in range(3)] == [49, 23, 23]
    assert [decoded_in_a_pass("pets", 4) for _ in range(3)] == [4, 4, 0]


def test_images_kept_on_the_device_change_no_result(lab, new_lab, monkeypatch):
    methods = [{"method": "awe-ft", **FT}, {"method": "ft", **FT}]
    pretend_to_apply(monkeypatch, DEVICE_CROPPING)  # though as yet with no room
    expected = new_lab("plain").results(methods)
    monkeypatch.setattr(features, "room_for_pixels", lambda device: 1 << 20)
    assert lab.results(methods) == expected


@pytest.mark.parametrize("room", [1 << 20, 10_000], ids=["all held", "some held"])
def test_views_cropped_on_the_device_have_the_same_features(lab, new_lab, monkeypatch, room):
    views = [View(STRONG, 1, number) for number in range(2)]
    plain = new_lab("plain").given("lp", shots=4)[1].shots
    expected = [plain.features(view) for view in views]
    pretend_to_apply(monkeypatch, DEVICE_CROPPING)
    monkeypatch.setattr(features, "room_for_pixels", lambda device: room)
    shots = lab.given("lp", shots=4)[1].shots
    shots.images[2:5].features(views[0])  # so that only some are missing
    torch.testing.assert_close([shots.features(view) for view in views], expected, atol=0, rtol=0)


def test_an_accumulated_batch_trains_like_a_whole_one(lab, monkeypatch):
    method, given, _ = lab.given({"method": "ft", **FT, "batch_size": 11}, shots=4)
    whole = method.fit(given)
    accumulate_in_parts(monkeypatch, 4)
    parts = method.fit(given)
    assert parts.losses == pytest.approx(whole.losses, abs=1e-4)
    torch.testing.assert_close(parts.state["delta.weight"], whole.state["delta.weight"], atol=1e-5, rtol=0)


@pytest.mark.parametrize(("name", "module"), [("lp++", lp_plus_plus), ("prolip", prolip), ("clap", clap)])
def test_large_sets_are_taken_in_parts(lab, monkeypatch, name, module):
    method, given, _ = lab.given({"method": name, "epochs" if name == "clap" else "steps": 12}, shots=4)
    torch.manual_seed(0)
    whole = method.fit(given)
    monkeypatch.setattr(module, "LOGITS_AT_ONCE", 15)
    torch.manual_seed(0)
    torch.testing.assert_close(method.fit(given).state, whole.state, atol=1e-4, rtol=1e-3)


def test_batch_norm_is_never_given_part_of_a_batch(lab, monkeypatch):
    monkeypatch.setattr(vit, "room_for_activations", lambda device, model_bytes: 1)
    for backbone, divided in (("vit", True), ("resnet", False)):
        backbone = lab.given("lp", backbone=f"local-dir:{backbone}")[1].backbone
        assert (backbone.image.trainable(8, steps=1).images_at_once == 1) == divided


def test_a_block_compiles_as_one_graph_once_for_all_blocks_and_trainings(lab, monkeypatch):
    method, given, _ = lab.given({"method": "ft", **FT})
    expected, graphs = method.fit(given).losses, []

    def backend(graph, inputs):
        graphs.append(graph)
        return graph

    monkeypatch.setattr(vit, "worth_compiling", lambda path, device, steps: True)
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=backend, fullgraph=True))
    for _ in range(2):
        assert method.fit(given).losses == pytest.approx(expected, abs=1e-4)
    assert len(graphs) == 2  # the last block differs
