import threading

import numpy as np
import pytest
from PIL import Image

from kit.data.frames import Frames, ahead
from kit.errors import UserError

PIXELS = np.zeros((32, 48, 3), np.uint8)
PIXELS[:16, :16], PIXELS[16:, 32:] = (255, 0, 0), (0, 0, 255)
GREY = PIXELS.max(axis=2)


def read(path, size=(48, 32)):
    return Frames([path], np.array([size]), np.zeros((1, 16), np.uint8)).read(0)


def assert_close(pixels, expected):
    assert pixels.dtype == np.uint8
    assert np.abs(pixels - expected.astype(float)).mean() < 3


@pytest.mark.parametrize(
    ("mode", "format"), [("RGB", "PNG"), ("RGBA", "PNG"), ("P", "PNG"), ("CMYK", "JPEG")]
)
def test_colour_modes_give_rgb(tmp_path, mode, format):
    Image.fromarray(PIXELS).convert(mode).save(tmp_path / "é.png", format, quality=100)
    assert_close(read(tmp_path / "é.png"), PIXELS)


@pytest.mark.parametrize("grey", [GREY, GREY.astype(np.uint16) * 257])
def test_grey_of_8_and_16_bits(tmp_path, grey):
    Image.fromarray(grey).save(tmp_path / "a.png")
    assert_close(read(tmp_path / "a.png"), np.dstack([GREY] * 3))


def test_exif_rotation_is_applied_only_if_the_declared_size_says_so(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(PIXELS).save(tmp_path / "a.jpg", exif=exif, quality=100, subsampling=0)
    assert_close(read(tmp_path / "a.jpg"), PIXELS)
    assert_close(read(tmp_path / "a.jpg", (32, 48)), np.rot90(PIXELS, -1))


def test_a_resized_copy_is_brought_to_its_declared_size(tmp_path):
    Image.fromarray(PIXELS.repeat(2, 0).repeat(2, 1)).save(tmp_path / "a.png")
    assert_close(read(tmp_path / "a.png"), PIXELS)
    with pytest.raises(UserError, match="96x64, but its COCO record says 32x48"):
        read(tmp_path / "a.png", (32, 48))


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
@pytest.mark.parametrize("kept", [0, 0.7])
def test_a_truncated_file_is_an_error(tmp_path, name, kept):
    noise = np.random.default_rng(0).integers(256, size=(320, 480, 3), dtype=np.uint8)
    Image.fromarray(noise).save(path := tmp_path / name)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(UserError, match="is damaged"):
        read(path, (480, 320))


def test_reading_ahead_keeps_order_and_a_bounded_distance():
    started = []

    def work(item):
        started.append(item)
        return item, threading.current_thread()

    for expected, (item, thread) in enumerate(ahead(work, range(50), 3)):
        assert item == expected
        assert len(started) <= expected + 4
        assert thread is not threading.main_thread()
