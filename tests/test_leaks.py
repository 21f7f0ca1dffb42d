import io
import json
from pathlib import Path

import cv2
import numpy as np
import PIL.Image
import pytest
from data_helpers import SHARED, build, needs_shared, opened, saved, uuids
from fathomnet_standin import CATEGORIES, EMAIL, ROOT, SIZE, encoded

from kit.data import likeness
from kit.data.likeness import Gallery, look_at
from kit.data.origins import origin_of
from kit.demo.competition import draw_competition
from kit.errors import UserError

pytest_plugins = ["data_helpers"]


def pixels_of(content):
    return np.asarray(PIL.Image.open(io.BytesIO(content)).convert("RGB"))


def copies(pixels):
    height, width = pixels.shape[:2]
    return [
        encoded(pixels, compress_level=1),
        encoded(pixels, "JPEG", quality=50),
        encoded(pixels, "JPEG", (width // 2, height // 2), quality=80),
        encoded(pixels, "BMP", (width * 3 // 2, height * 3 // 2)),
        encoded(cv2.resize(pixels, (width * 3 // 4, height * 7 // 8)), "BMP"),
    ]


def midwater(seed):
    """The same dark glow, bars and caption in each frame, with its own snow and faint animal."""
    random = np.random.default_rng(seed)
    y, x = np.mgrid[-1:1:486j, -1:1:720j]
    grey = 8 + 22 * np.exp(-2 * (x * x + y * y)) + random.normal(0, 1.5, x.shape)
    for radius in [9, *[1] * 25]:
        cv2.circle(grey, random.integers((30, 100), (690, 400)).tolist(), radius, 60, -1)
    grey[:58] = grey[-58:] = 0
    grey[20:40, 50:300:3] = 200
    return (grey[..., None] * [0.5, 1, 1.2]).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize(
    "url",
    [
        "https://database.a.example/static/m3/framegrabs/Doc Ricketts/images/772/07-03-27-10.png",
        "http://a.example/static/m3/staging/Doc%20Ricketts/images/772/07_03_27_10.jpg?size=2",
        "https://a.example/static/m3/framegrabs/Doc%2520Ricketts/images/00772/07_03_27_10--x.png",
    ],
)
def test_spellings_of_a_url_are_one_frame(url):
    usual = "https://a.example/static/m3/framegrabs/Doc%20Ricketts/images/0772/07_03_27_10.png"
    assert origin_of(url).frame == origin_of(usual).frame
    assert origin_of(url).frame != origin_of(usual.replace("_10", "_11")).frame


def test_frames_of_one_video_share_a_clock_but_not_a_uuid():
    video = "0faf6a75-0000-4162-8da0-e3965619ab06"
    origin = origin_of(f"https://a.example/m3/framegrabs/Ventana/images/1/61500--{video}.png")
    assert (origin.uuids, origin.clocks) == (set(), {video: 61.5})


def test_planted_frames_are_dropped_and_leave_no_trace(ocean):
    test, train = ocean.test["images"], ocean.train["images"]
    test[3]["date_captured"] = "2019-11-04T15:48:07"
    ocean.kaggle.files["test_dataset.json"] = json.dumps(ocean.test | {"annotations": []})
    dive = "framegrabs/Doc%20Ricketts/images/077"
    clean = [
        ocean.publish(),
        ocean.publish(f"{dive}1/07_04_28_00.png"),
        ocean.publish(f"{dive}4/20191104T154908Z--a.png"),
    ]
    planted = [
        ocean.publish(uuid=test[0]["file_name"][:-4].upper()),
        ocean.publish(uuid=train[0]["file_name"][:-4]),
        ocean.publish("staging/Doc%20Ricketts/images/0771/07_03_27_10.png"),
        ocean.publish("framegrabs/Doc Ricketts/images/772/07_03_27_10.png"),
        ocean.publish(f"{dive}3/07-03-27-10.png"),
        ocean.publish("framegrabs/Tiburon/images/0002/02-00-00-00.png"),
        ocean.publish(f"{dive}1/07_04_27_00.png"),
        ocean.publish(f"{dive}4/20191104T154710Z--b.png"),
        ocean.publish(f"{dive}2/352652--c.png"),
        ocean.publish(content=ocean.content_of(test[1])),
        ocean.publish(content=encoded(pixels_of(ocean.content_of(train[2])), "JPEG")),
        *(
            ocean.publish(content=c, sha256=None)
            for c in copies(pixels_of(ocean.content_of(test[2])))
        ),
    ]
    built = build()
    assert uuids(built) == {record["uuid"] for record in clean}
    assert built.leaks == {
        "test image by UUID": 1,
        "training image by UUID": 1,
        "test image by URL": 3,
        "training image by URL": 1,
        "within 60 s of a test frame": 2,
        "on a test dive at an unknown time": 1,
        "test image by content": 6,
        "training image by content": 1,
    }
    assert built.shared_dives == 2
    assert len(list(Path("data/views").rglob("*.png"))) == len(clean)
    written = b"".join(p.read_bytes() for p in Path().rglob("*") if p.is_file()).decode("latin-1")
    assert not any(text in written for text in [EMAIL, *(r["url"] for r in planted)])


def test_the_api_is_never_asked_about_a_test_image(ocean):
    hidden = ocean.publish(uuid=ocean.test["images"][0]["file_name"][:-4])["uuid"]
    clean = ocean.publish()["uuid"]
    Path("list.txt").write_text(f"{hidden.upper()}\n{clean}\n{ocean.new_uuid()}\n")
    built = build(file=Path("list.txt"))
    assert (uuids(built), built.leaks) == ({clean}, {"test image by UUID": 1})
    assert built.left_out == {"unknown to FathomNet": 1}
    assert hidden not in str(ocean.requests).lower()


def test_a_copy_in_a_coco_file_on_disk_never_reaches_the_view(ocean):
    Path("a.jpg").write_bytes(encoded(pixels_of(ocean.content_of(ocean.test["images"][0])), "JPEG"))
    Path("b.png").write_bytes(clean := encoded(ocean.scene()[0]))
    images = [
        {"id": id, "file_name": name, "width": SIZE[0], "height": SIZE[1]}
        for id, name in enumerate(["a.jpg", "b.png"])
    ]
    notes = [{"image_id": id, "category_id": 7, "bbox": [1, 1, 9, 9]} for id in (0, 1)]
    file = saved("mine.json", {"images": images, "annotations": notes, "categories": CATEGORIES})
    assert build(file=file).leaks == {"test image by content": 1}
    assert [path.read_bytes() for path in Path("data/views", ROOT.name).iterdir()] == [clean]


@pytest.mark.parametrize("name", ["{}_png.rf.0123abcd.jpg", "test_{}.png", "{}/crop.png"])
def test_a_test_uuid_inside_a_name_drops_the_frame_unseen(ocean, monkeypatch, name):
    view = ocean.split(3, "framegrabs/Ventana/images/{}/a.png")
    hidden, (named, linked, clean) = ocean.test["images"][0]["file_name"][:-4], view["images"]
    named["file_name"] = name.format(hidden.upper())
    linked["coco_url"] = f"{ocean.address}/{name.format(hidden)}"
    (file := Path(named["file_name"])).parent.mkdir(exist_ok=True)
    file.write_bytes(ocean.content_of(named))
    seen = []
    monkeypatch.setattr(likeness, "look_at", lambda content: seen.append(1) or look_at(content))
    built = build(file=saved("mine.json", view))
    assert (built.leaks, seen) == ({"test image by UUID": 2}, [])
    assert uuids(built) == {clean["file_name"][:-4]}


def test_a_view_that_the_user_brings_is_guarded_and_its_file_untouched(ocean):
    file = draw_competition(Path("drawn"))
    before = Path("drawn/proxy.json").read_bytes()
    assert (len(opened(file).views["proxy"].coco.images), opened(file).notes) == (40, [])
    copy = copies(pixels_of(Path("drawn/images/test-007.png").read_bytes()))[2]
    Path("drawn/images/proxy-000.png").write_bytes(copy)
    competition = opened(file, fetch=False)
    view = competition.views["proxy"].coco
    assert view.image_ids.tolist() == list(range(2, 41))
    kept = [note["bbox"] for note in json.loads(before)["annotations"] if note["image_id"] > 1]
    assert view.labels.xywh.tolist() == kept
    assert "loses 1 of its 40 images (test image by content: 1)" in competition.notes[0]
    assert Path("drawn/proxy.json").read_bytes() == before
    file.write_text(file.read_text().replace("proxy.json", "answers.json"))
    with pytest.raises(UserError, match="nothing to score"):
        opened(file)


def test_leaks_in_a_brought_view_are_not_even_downloaded(ocean):
    view, test = ocean.split(3, "framegrabs/Ventana/images/{}/a.png"), ocean.test["images"]
    view["images"][0]["coco_url"] = test[0]["coco_url"]
    ocean.images[ocean.path_of(view["images"][1])] = copies(pixels_of(ocean.content_of(test[1])))[1]
    saved("view.json", view)
    Path("competition.yaml").write_text(
        f"name: mine\nslug: {ROOT.name}\ntrain: train_dataset.json\ntest: test_dataset.json\n"
        "views: {v: {file: view.json, images: mine}}\n"
    )
    assert "(test image by URL: 1, test image by content: 1)" in opened(".").notes[0]
    assert [path.name for path in Path("mine").iterdir()] == [view["images"][2]["file_name"]]
    ocean.requests.clear()
    assert (opened(".").views["v"].coco.image_ids.tolist(), ocean.requests) == ([3], [])


def test_dark_frames_are_told_apart_and_their_copies_found():
    gallery = Gallery([look_at(encoded(midwater(seed), "BMP")) for seed in range(20)])
    assert not any(gallery.holds(look_at(encoded(midwater(s), "BMP"))) for s in range(20, 40))
    assert all(gallery.holds(look_at(copy)) for s in range(3) for copy in copies(midwater(s)))


@needs_shared
def test_the_aquariums_photographs_are_kept_and_copies_of_its_test_images_found(ocean):
    competition = opened(SHARED / "aquarium", fetch=False)
    assert (len(competition.views["proxy"].coco.images), competition.notes) == (101, [])
    contents = [path.read_bytes() for path in competition.test.paths[::12]]
    gallery = Gallery([look_at(content) for content in contents])
    assert all(gallery.holds(look_at(c)) for one in contents for c in copies(pixels_of(one))[1:])
