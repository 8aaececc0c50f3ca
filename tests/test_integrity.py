"""Answers about files, remembered until the files change."""

import os
from pathlib import Path

from metamargin.storage.integrity import passes, remembered


def test_only_a_changed_file_is_read_again(workdir):
    paths, read = [Path("a"), Path("b")], []
    for path in paths:
        path.write_text(path.name)
        os.utime(path, (1, 1))

    def text_of(path):
        read.append(path.name)
        return path.read_text()

    assert remembered("text", paths, text_of) == remembered("text", paths, text_of) == ["a", "b"]
    assert read == ["a", "b"]
    assert remembered("length", paths, lambda path: 1) == [1, 1]
    Path("c").write_text("c")
    os.utime("c", (1, 1))
    Path("c").replace("b")  # of the same size and time
    assert remembered("text", paths, text_of) == ["a", "c"]
    assert read == ["a", "b", "b"]


def test_a_pass_is_remembered_and_a_failure_is_not(workdir):
    path = Path("a")
    assert not passes(path, lambda _: True)
    path.write_text("a")
    assert not passes(path, lambda _: False)
    assert passes(path, lambda _: True)
    assert passes(path, lambda _: False)
