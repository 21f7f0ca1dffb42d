import numpy as np
import pytest
import torch
from helpers import blank_frames, settings
from torchvision.ops import nms

from kit.data.boxes import Boxes, to_xywh
from kit.stages.detection.merge import merge
from kit.stages.detection.propose import WINDOW, windows_of


def proposals(xyxy, window, scores=None, image=None):
    xyxy = np.array(xyxy, float).reshape(-1, 4)
    windows = np.broadcast_to(window, xyxy.shape)
    return Boxes.of(
        np.zeros(len(xyxy)) if image is None else image,
        to_xywh(xyxy),
        score=np.ones(len(xyxy)) if scores is None else scores,
        **dict(zip(WINDOW, windows.T, strict=True)),
    )


def test_a_1080p_frame_has_eight_tiles_after_the_whole():
    tiles = [[x, y, x + 640, y + 640] for y in (0, 440) for x in (0, 448, 896, 1280)]
    assert windows_of(1920, 1080, 640, 0.3).tolist() == [[0, 0, 1920, 1080], *tiles]


def test_frames_smaller_than_a_tile():
    assert windows_of(720, 486, 640, 0.3).tolist()[1:] == [[0, 0, 640, 486], [80, 0, 720, 486]]
    assert windows_of(640, 300, 640, 0.3).tolist() == [[0, 0, 640, 300]]


@pytest.mark.parametrize("seed", range(20))
def test_tiles_cover_the_frame_once_each(seed):
    random = np.random.default_rng(seed)
    width, height = random.integers(1, 400, 2)
    windows = windows_of(width, height, random.integers(32, 200), random.uniform(0, 0.9))
    covered = np.zeros((height, width), bool)
    for left, top, right, bottom in windows[len(windows) > 1 :]:
        covered[top:bottom, left:right] = True
    assert covered.all()
    assert len(np.unique(windows, axis=0)) == len(windows)
    assert (windows[:, 2:] <= [width, height]).all()


@pytest.mark.parametrize(
    ("box", "window", "kept"),
    [
        ([450, 100, 500, 200], [448, 0, 1088, 640], False),  # 2 px from an inner edge
        ([450.1, 100, 500, 200], [448, 0, 1088, 640], True),
        ([500, 100, 1086, 200], [448, 0, 1088, 640], False),
        ([500, 100, 600, 639], [448, 0, 1088, 640], False),
        ([500, 0, 600, 200], [448, 0, 1088, 640], True),  # The frame's own edges do not count.
        ([1800, 900, 1920, 1080], [1280, 440, 1920, 1080], True),
        ([1800, 441, 1920, 1080], [1280, 440, 1920, 1080], False),
        ([0, 0, 1920, 1080], [0, 0, 1920, 1080], True),
    ],
)
def test_the_edge_filter(box, window, kept):
    frames, boxes = blank_frames((1920, 1080)), proposals(box, window)
    assert len(merge(settings().merge, frames, boxes)) == kept
    assert len(merge(settings("merge.edge=null").merge, frames, boxes)) == 1


@pytest.mark.parametrize("seed", range(10))
def test_nms_equals_torchvisions_and_keeps_ids(seed):
    random = np.random.default_rng(seed)
    corners = random.integers(0, 30, (300, 2))
    xyxy = np.hstack([corners, corners + random.integers(5, 30, (300, 2))])
    boxes = proposals(xyxy, [0, 0, 99, 99], random.random(300), random.integers(3, size=300))
    merged = merge(settings("merge.max_per_image=40").merge, blank_frames(*[(99, 99)] * 3), boxes)
    for image in range(3):
        own = boxes.take(boxes.image == image)
        expected = own.id[nms(torch.tensor(own.xyxy), torch.tensor(own["score"]), 0.5)[:40]]
        assert merged.id[merged.image == image].tolist() == expected.tolist()


def test_a_box_that_rounds_to_no_width_is_dropped():
    boxes = proposals([1, 1, 1.004, 5], [0, 0, 9, 9])
    assert len(merge(settings().merge, blank_frames((9, 9)), boxes)) == 0


def test_no_proposals():
    assert len(merge(settings().merge, blank_frames((9, 9)), proposals([], [0, 0, 9, 9]))) == 0
