import numpy as np
from helpers import settings

from kit.data.boxes import Boxes
from kit.runtime.outputs import Arrays
from kit.stages.detection.validity import draw_references, train_validity, validity

SIZES = [120, 60, 7, 1]


def crops_of(classes, claimed, random):
    centres = np.random.default_rng(0).normal(size=(len(SIZES), 16))
    embeddings = centres[classes] + random.normal(0, 0.3, (len(classes), 16))
    logits = np.eye(len(SIZES), dtype=np.float32)[claimed]
    arrays = {"embeddings": embeddings.astype(np.float16), "logits": logits}
    keys = random.integers(256, size=(len(classes), 32), dtype=np.uint8)
    return Arrays(arrays | {"categories": np.arange(4), "keys": keys}, {"items": "made up"})


def test_it_tells_members_from_strangers_even_for_classes_with_few_examples(job):
    random, classes = np.random.default_rng(1), np.repeat(np.arange(4), SIZES)
    image = np.arange(len(classes))
    labels = Boxes.of(image, np.ones((len(image), 4)), category=classes, group=image)
    asked = settings("validity={width: 32, rate: 0.003, epochs: 40, patience: 40, validation: 0}")
    head = train_validity(asked.validity, job, labels, crops_of(classes, classes, random))
    assert head["references"].shape == (4, 10, 16)
    assert len({name.split(".")[1] for name in head.arrays if name.startswith("layers.")}) == 6
    true, claimed = np.divmod(np.arange(16).repeat(10), 4)
    scores = validity(job, crops_of(true, claimed, random), head)["validity"].reshape(4, 4, 10)
    means = scores.mean(axis=2)
    assert means.argmax(axis=0).tolist() == [0, 1, 2, 3]


def test_references_avoid_the_candidate_and_repeat_evenly():
    random, image = np.random.default_rng(0), np.array([0, 0, 1, 2, 3])
    assert np.bincount(draw_references(np.arange(5), 10, random)).tolist() == [2] * 5
    assert set(draw_references(np.arange(5), 10, random, image, 0)) == {2, 3, 4}
    assert set(draw_references(np.arange(2), 10, random, image, 0)) == {1}
    assert set(draw_references(np.arange(1), 10, random, image, 0)) == {0}
