import io
import struct

import numpy as np
import pytest
from PIL import Image

from awe_spec.core.errors import DataError
from awe_spec.data.images import decode
from awe_spec.models.preprocess import Preprocess

COLOUR = Image.new("RGB", (24, 16), (200, 100, 50))


def saved(image, kind, **options) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("image", "kind", "expected"),
    [
        *((COLOUR, kind, (200, 100, 50)) for kind in ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "HEIF")),
        (Image.new("L", (8, 8), 90), "JPEG", (90, 90, 90)),
        (Image.new("1", (8, 8), 1), "PNG", (255, 255, 255)),
        (COLOUR.convert("CMYK"), "JPEG", (200, 100, 50)),
        (COLOUR.convert("RGBA"), "PNG", (200, 100, 50)),
        (Image.new("RGBA", (8, 8), (0, 0, 0, 0)), "PNG", (255, 255, 255)),
        (COLOUR.quantize(), "PNG", (200, 100, 50)),
        (Image.fromarray(np.full((8, 8), 90 * 257, np.uint16)), "PNG", (90, 90, 90)),
        (Image.fromarray(np.full((8, 8), 90 * 257, np.uint16)), "TIFF", (90, 90, 90)),
    ],
)
def test_every_mode_and_format_under_a_wrong_name(image, kind, expected):
    decoded = decode(saved(image, kind), "named.jpg")
    assert decoded.mode == "RGB"
    assert decoded.getpixel((4, 4)) == pytest.approx(expected, abs=3)


@pytest.mark.parametrize("kind", ["JPEG", "HEIF"])
def test_exif_rotation_is_applied_once(kind):
    exif = Image.Exif()
    exif[0x0112] = 6
    assert decode(saved(COLOUR, kind, exif=exif.tobytes()), "x").size == (16, 24)


@pytest.mark.parametrize("thumbnail", [False, True])
@pytest.mark.parametrize(
    "content", [b"", b"<html>", saved(Image.effect_noise((200, 200), 50), "JPEG")[:3000]], ids=range(3)
)
def test_a_corrupt_file_is_named(content, thumbnail):
    with pytest.raises(DataError, match=r"bad\.jpg: not a readable image"):
        decode(content, "bad.jpg", thumbnail)


def test_too_many_pixels():
    with pytest.raises(DataError, match="too large"):
        decode(b"P5 20000 20000 255\n", "huge.pgm")


def test_a_sliver_is_not_scaled_up_whole(monkeypatch):
    sizes, resize = [], Image.Image.resize
    monkeypatch.setattr(
        Image.Image, "resize", lambda image, size, *more: sizes.append(size) or resize(image, size, *more)
    )
    view = Preprocess(224, 224, (0,) * 3, (1,) * 3, Image.Resampling.BICUBIC, "shortest", 0).test_view(
        Image.new("RGB", (1, 60000))
    )
    assert view.shape == (224, 224, 3)
    assert max(sizes[0]) < 10_000


@pytest.mark.parametrize(("white", "expected"), [(255, 255), (1023, 255), (4095, 255), (8191, 31)])
def test_sixteen_bit_files_that_fill_fewer_bits(white, expected):
    image = Image.fromarray(np.array([[0, white]], np.uint16))
    assert np.asarray(decode(saved(image, "PNG"), "x"))[0, :, 0].tolist() == [0, expected]


@pytest.mark.parametrize(("ink", "background"), [(255, 0), (200, 255), (0, 255)])
def test_a_transparent_background_never_hides_the_picture(ink, background):
    image = Image.new("RGBA", (2, 1))
    image.putpixel((1, 0), (ink, ink, ink, 255))
    assert np.asarray(decode(saved(image, "PNG"), "x"))[0, :, 0].tolist() == [background, ink]


def test_a_mistyped_tag_does_not_stop_an_image_being_turned():
    turned, resolution_as_text = struct.pack("<HHII", 274, 3, 1, 6), struct.pack("<HHI4s", 282, 2, 3, b"72")
    exif = b"Exif\0\0II*\0\x08\0\0\0\x02\0" + turned + resolution_as_text + bytes(4)
    assert decode(saved(COLOUR, "JPEG", exif=exif), "x").size == (16, 24)


def test_a_git_lfs_pointer_is_named_as_one():
    with pytest.raises(DataError, match=r"x\.jpg: a Git LFS pointer.*git lfs pull"):
        decode(b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n", "x.jpg")
