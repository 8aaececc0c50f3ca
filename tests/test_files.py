import json

import numpy as np
import pytest

from metamargin.errors import UserError
from metamargin.storage import tensorfiles
from metamargin.storage.files import atomic, decode_text, read_record, write_record


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "file").write_text("old")
    with pytest.raises(OSError, match="full"), atomic(tmp_path / "file") as temporary:
        temporary.write_text("half")
        raise OSError("full")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_newer_or_foreign_record_is_refused(tmp_path):
    path = tmp_path / "record"
    write_record(path, "split", {"a": 1})
    assert read_record(path, "split") == {"a": 1}
    with pytest.raises(UserError, match="is no study file"):
        read_record(path, "study")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"version": 99}))
    with pytest.raises(UserError, match="Upgrade metamargin"):
        read_record(path, "split")


def test_arrays_are_as_readable_to_others_as_any_file(tmp_path):
    tensorfiles.save(tmp_path / "arrays", "model", {"a": np.eye(3)[:, :2]}, {})
    (tmp_path / "plain").touch()
    assert len({path.stat().st_mode for path in tmp_path.iterdir()}) == 1
    assert np.array_equal(tensorfiles.load(tmp_path / "arrays", "model")[0]["a"], np.eye(3)[:, :2])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("text", ["", "# é\n", "€5", "0.png,Ærø\n1.png,€5\n", "“ÉÈ” §±°\n" * 99])
def test_text_is_decoded_however_short_or_odd(text, encoding):
    assert decode_text(text.encode(encoding)) == text
