import subprocess
import sys

import numpy as np
import pytest

from metamargin.data.layout import FOLDERS
from metamargin.data.prepare import prepare
from metamargin.data.store import Store
from metamargin.errors import UserError
from tests.data.source_files import pack, pixels, png


def prepared(source, folder, store_size=160):
    prepare([source], folder, dataset="pets", layout=FOLDERS, store_size=store_size, threads=2)
    return Store.open(folder)


def test_rows_are_sorted_whatever_the_order_of_the_source(tmp_path):
    files = {f"{'ab'[i // 50]}/{i:02d}.png": png(i) for i in reversed(range(100))}
    store = prepared(pack(tmp_path / "p.tar.gz", files), tmp_path / "out")
    assert store.classes == {"a": range(50), "b": range(50, 100)}
    assert store.names == [f"{i:02d}.png" for i in range(100)]
    assert np.array_equal(store.images, [pixels(i) for i in range(100)])


@pytest.mark.parametrize(("store_size", "side"), [(160, 20), (10, 10)])
def test_the_store_is_never_larger_than_the_source(tmp_path, store_size, side):
    files = {"a/1.png": png(1, 6, 4), "a/2.png": png(2, 9, 20), "b/1.png": png(3, 7, 7)}
    source = pack(tmp_path / "p", files | {"cover.png": png(4, 50, 50)})
    store = prepared(source, tmp_path / "out", store_size)
    assert store.images.shape == (3, side, side, 3)
    assert (store.sizes.tolist(), store.source_side) == ([[6, 4], [9, 20], [7, 7]], 7)


def test_a_store_lists_its_identical_images(tmp_path, caplog):
    caplog.set_level("INFO")
    files = {"a/1.png": png(1), "a/2.png": png(2), "b/3.png": png(1)}
    assert prepared(pack(tmp_path / "p", files), tmp_path / "out").duplicates == [[0, 2]]
    assert "a/1.png = b/3.png" in caplog.text


def test_an_unreadable_image_is_named_and_leaves_no_store(tmp_path):
    source = pack(tmp_path / "p.zip", {"a/1.png": png(), "b/1.png": png()[:99]})
    with pytest.raises(UserError, match=r"datasets\.pets\.source: .*p\.zip/b/1\.png is a damaged"):
        prepared(source, tmp_path / "out")
    assert {path.name for path in (tmp_path / "out").iterdir()} <= {".lock"}


def test_a_missing_source_matters_only_until_the_store_is_complete(tmp_path):
    with pytest.raises(UserError, match=r"datasets\.pets\.source: .*gone does not exist"):
        prepared(tmp_path / "gone", tmp_path / "out")
    prepared(pack(tmp_path / "p", {"a/1.png": png()}), tmp_path / "out")
    assert prepared(tmp_path / "gone", tmp_path / "out").names == ["1.png"]


def test_preparing_does_not_import_torch():
    code = (
        f"import sys; sys.path[:] = {sys.path!r}; import metamargin.data.prepare; "
        "assert not {'torch', 'snakemake'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
