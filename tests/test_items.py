import numpy as np
import pytest

from kit.runtime import digests
from kit.runtime.cache import Cache
from kit.runtime.items import item_keys

EMPTY = np.empty((0, 2), np.float32)


def keys_of(numbers):
    """Mostly zero bytes, which fixed-width strings are apt to mishandle."""
    rectangles = np.zeros((len(numbers), 4))
    rectangles[:, 1] = numbers
    return item_keys(np.zeros((len(numbers), 16), np.uint8), rectangles)


def rows_of(numbers):
    return np.array([(n, i) for n in numbers for i in range(n % 3)], np.float32).reshape(-1, 2)


def put(folder, numbers):
    with Cache(folder).items("test", 1) as store:
        store.add(keys_of(numbers), np.array(numbers) % 3, values=rows_of(numbers))


@pytest.mark.parametrize("seed", range(5))
def test_items_come_back_in_any_order_from_overlapping_shards(tmp_path, seed):
    random = np.random.default_rng(seed)
    shards = [random.permutation(60)[:15] for _ in range(4)]
    for numbers in shards:
        put(tmp_path, numbers)
    store, asked = Cache(tmp_path).items("test", 1), random.integers(60, size=100)
    known = np.isin(asked, shards)
    assert sorted(asked[store.missing(keys_of(asked))]) == sorted(set(asked[~known]))
    counts, arrays = store.get(keys_of(asked[known]), values=EMPTY)
    np.testing.assert_equal(counts, asked[known] % 3)
    np.testing.assert_equal(arrays["values"], rows_of(asked[known]))


def test_found_nothing_differs_from_never_ran(tmp_path):
    put(tmp_path, [3])
    assert Cache(tmp_path).items("test", 1).missing(keys_of([3, 6])).tolist() == [1]
    assert Cache(tmp_path).items("test", 2).missing(keys_of([3])).tolist() == [0]


def test_a_damaged_shard_is_computed_again(tmp_path):
    put(tmp_path, [1, 2])
    [shard] = tmp_path.rglob("*.safetensors")
    shard.write_bytes(shard.read_bytes()[:-1] + b"x")
    assert Cache(tmp_path).items("test", 1).missing(keys_of([1, 2])).tolist() == [0, 1]


def test_a_remembered_digest_is_not_served_for_new_content(tmp_path, monkeypatch):
    monkeypatch.setattr(digests, "SETTLED_NS", 0)
    (path := tmp_path / "file").write_text("one")
    before = Cache(tmp_path).digests([path])
    (other := tmp_path / "other").write_text("two")
    other.replace(path)
    assert Cache(tmp_path).digests([path]) != before
