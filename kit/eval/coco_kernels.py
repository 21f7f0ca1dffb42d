"""The compiled loops of the scorer.

A cell is one class in one image. A set of IoU thresholds is an integer with a bit for each, so
one walk down a ranking matches at all ten.
"""

import numpy as np
from numba import njit

from kit.data.boxes import Array

# Built as pycocotools builds them: an IoU or a recall on a threshold depends on the last bit.
IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
RECALL_THRESHOLDS = np.linspace(0.0, 1.0, 101)
LEVELS = len(IOU_THRESHOLDS)
EVERY_LEVEL = (1 << LEVELS) - 1
CELL_LIMIT = 100


@njit(cache=True, error_model="numpy")
def find_overlaps(
    xywh: Array,
    first: Array,
    last: Array,
    true_xywh: Array,
    crowd: Array,
    pairs: Array,
    ious: Array,
) -> int:
    """Count the overlaps that reach the lowest threshold, and write as many as there is room for.

    Candidate `i` of xywh [N, 4] is compared with rows `first[i]:last[i]` of true_xywh [G, 4].
    pairs [room, 2] receives (candidate, truth), and ious [room] their overlap.
    """
    count = 0
    for i in range(len(xywh)):
        x, y, w, h = xywh[i, 0], xywh[i, 1], xywh[i, 2], xywh[i, 3]
        for j in range(first[i], last[i]):
            tx, ty, tw, th = true_xywh[j, 0], true_xywh[j, 1], true_xywh[j, 2], true_xywh[j, 3]
            across = min(x + w, tx + tw) - max(x, tx)
            down = min(y + h, ty + th) - max(y, ty)
            if across <= 0 or down <= 0:
                continue
            shared = across * down
            iou = shared / (w * h if crowd[j] else w * h + tw * th - shared)
            if iou >= IOU_THRESHOLDS[0]:
                if count < len(ious):
                    pairs[count, 0], pairs[count, 1], ious[count] = i, j, iou
                count += 1
    return count


@njit(cache=True)
def pack_keys(score_bits: Array, keep: Array, low: int, keys: Array) -> int:
    """Write a sort key for each kept row, and count them.

    score_bits [N] are float64 scores seen as int64. A key falls as its score rises, and its `low`
    bits give way to the row's position.
    """
    count = 0
    for i in range(len(keep)):
        bits = score_bits[i]
        falling = bits & 0x7FFF_FFFF_FFFF_FFFF if bits < 0 else -bits
        keys[count] = falling & ~low | i
        count += keep[i]
    return count


@njit(cache=True)
def unpack_keys(keys: Array, low: int, scores: Array) -> bool:
    """Turn sorted keys into positions, in place. False if the lost bits left a pair misordered."""
    ordered, previous = True, np.inf
    for i in range(len(keys)):
        keys[i] &= low
        ordered &= scores[keys[i]] <= previous
        previous = scores[keys[i]]
    return ordered


@njit(cache=True, error_model="numpy")
def match(
    ranking: Array,
    cells: Array,
    starts: Array,
    options: Array,
    seen: Array,
    taken: Array,
    precision: Array,
    found: Array,
) -> None:
    """Walk down one class's ranking, and give each candidate its best free true box.

    ranking:   [n] positions of candidates, best first.
    cells:     [N] each candidate's cell.
    starts:    [N + 1] where each candidate's options start.
    options:   [P, 4] by preference: truth, thresholds reached, is it ignored, is it a crowd.
    seen:      [cells] zeros; counts each cell's candidates.
    taken:     [G] zeros; the thresholds at which each true box is matched.
    precision: [LEVELS, true boxes] receives the precision at each hit.
    found:     [LEVELS] zeros; counts the hits.
    """
    rank = 0
    excused = np.zeros_like(found)
    for i in ranking:
        seen[cells[i]] += 1
        if seen[cells[i]] > CELL_LIMIT:
            continue
        rank += 1
        unmatched = EVERY_LEVEL
        for option in range(starts[i], starts[i + 1]):
            truth, ignored, crowd = options[option, 0], options[option, 2], options[option, 3]
            won = options[option, 1] & unmatched & ~taken[truth]
            if not won:
                continue
            unmatched &= ~won
            if not crowd:
                taken[truth] |= won
            for level in range(LEVELS):
                if not won >> level & 1:
                    continue
                if ignored:
                    excused[level] += 1
                else:
                    precision[level, found[level]] = (found[level] + 1) / (rank - excused[level])
                    found[level] += 1


@njit(cache=True, error_model="numpy")
def interpolate(precision: Array, found: Array, average: Array) -> None:
    """Write to average [LEVELS] the mean of the best precision at or past each recall threshold."""
    total = precision.shape[1]
    for level in range(LEVELS):
        hits, best, area = found[level], 0.0, 0.0
        for point in range(len(RECALL_THRESHOLDS) - 1, -1, -1):
            while hits > 0 and hits / total >= RECALL_THRESHOLDS[point]:
                hits -= 1
                best = max(best, precision[level, hits])
            area += best
        average[level] = area / len(RECALL_THRESHOLDS)
