import errno
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from metamargin.data import store
from metamargin.data.store import Contents, Picture, Store, write_arrays
from metamargin.errors import UserError


def images(*shades):
    return np.stack([np.full((4, 4, 3), shade, np.uint8) for shade in shades])


def test_classes_are_sorted_and_duplicates_found(tmp_path):
    write_arrays(tmp_path, {"b": images(1, 2), "a": images(3, 4, 1)}, {"b": "test"})
    opened = Store.open(tmp_path)
    assert opened.classes == {"a": range(3), "b": range(3, 5)}
    assert opened.images[:, 0, 0, 0].tolist() == [3, 4, 1, 1, 2]
    assert opened.sizes.tolist() == [[4, 4]] * 5
    assert (opened.parts, opened.duplicates, opened.source_side) == ({"b": "test"}, [[2, 3]], 4)


def test_changes_in_memory_never_reach_the_file(tmp_path):
    write_arrays(tmp_path, {"a": images(1)}, {})
    Store.open(tmp_path).images[:] = 9
    assert Store.open(tmp_path).images.max() == 1


@pytest.mark.parametrize("kept", [0, 20, -1])
def test_cut_off_images_are_a_clear_error(tmp_path, kept):
    write_arrays(tmp_path, {"a": images(1, 2)}, {})
    path = tmp_path / "images.npy"
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(UserError, match=r"images\.npy is missing, cut off"):
        Store.open(tmp_path)


def test_of_several_writers_only_one_works(tmp_path):
    calls = []

    def read():
        calls.append(1)
        return Contents({"a": ["x"]}, {}, 4, [Picture("a", "x", images(7)[0], (8, 6))])

    with ThreadPoolExecutor(4) as subset:
        list(subset.map(lambda _: store.write(tmp_path, read), range(4)))
    assert calls == [1]
    assert Store.open(tmp_path).sizes.tolist() == [[8, 6]]


def test_a_failed_write_leaves_nothing(tmp_path):
    def pictures():
        yield Picture("a", "x", images(7)[0], (4, 4))
        raise OSError(errno.ENOSPC, "No space left on device")

    (tmp_path / ".images.npy.killed.tmp").mkdir()
    with pytest.raises(OSError, match="No space"):
        store.write(tmp_path, lambda: Contents({"a": ["x", "y"]}, {}, 4, pictures()))
    assert {path.name for path in tmp_path.iterdir()} <= {".lock"}
    with pytest.raises(UserError, match="no finished image store"):
        Store.open(tmp_path)


def test_a_row_is_never_left_blank(tmp_path):
    with pytest.raises(UserError, match="a/x vanished"):
        store.write(tmp_path, lambda: Contents({"a": ["x"]}, {}, 4, []))
