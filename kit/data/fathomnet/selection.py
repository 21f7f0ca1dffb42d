"""Choosing frames so that rare classes and many dives are present."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from kit.data.fathomnet.records import Candidate
from kit.runtime.digests import digest


def select(classes: Mapping[Candidate, Sequence[str]], count: int, seed: int) -> list[Candidate]:
    """Each turn goes to the class with the fewest boxes, which takes the least used dive.

    `classes` holds the class of each box. The order in which frames arrived has no effect.
    """
    frames = sorted(classes, key=lambda c: digest(seed, c.origin.frame, c.uuid, c.sha256))
    dives = np.unique([frame.origin.dive or "" for frame in frames], return_inverse=True)[1]
    members = defaultdict(list)
    for row, frame in enumerate(frames):
        for name in set(classes[frame]):
            members[name].append(row)
    waiting = {name: np.array(rows) for name, rows in members.items()}
    uses = np.zeros(len(frames), int)  # by dive
    boxes: Counter[str] = Counter()
    chosen: list[Candidate] = []
    while waiting and len(chosen) < count:
        rows = waiting[min(waiting, key=lambda name: (boxes[name], len(waiting[name]), name))]
        row = rows[uses[dives[rows]].argmin()]
        chosen.append(frames[row])
        uses[dives[row]] += 1
        boxes.update(classes[frames[row]])
        for name in set(classes[frames[row]]):
            waiting[name] = waiting[name][waiting[name] != row]
            if not len(waiting[name]):
                del waiting[name]
    return chosen
