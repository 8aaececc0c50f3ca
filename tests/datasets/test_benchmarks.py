"""What holds for every built-in dataset."""

import subprocess
import sys
from collections import Counter

import pytest

from metamargin.datasets import BENCHMARKS, notes

WHOLE = {"name": "x", "layout": "cub", "classes": 200, "images": 11_788, "source_side": 357}


def test_importing_needs_only_the_standard_library():
    code = (
        "import sys; before = set(sys.modules); import metamargin.datasets;"
        "print(*{name.split('.')[0] for name in set(sys.modules) - before})"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert set(loaded) - sys.stdlib_module_names == {"metamargin"}


@pytest.mark.parametrize("name", [name for name, each in BENCHMARKS.items() if each.splits])
def test_a_class_list_has_the_declared_classes(name):
    benchmark = BENCHMARKS[name]
    turns = 4 if name == "omniglot" else 1
    assert Counter([*benchmark.splits.values()] * turns) == Counter(benchmark.classes._asdict())


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        ({}, []),
        ({"layout": "folders", "classes": 3, "source_side": 9, "own_split": True}, []),
        ({"classes": 50, "images": 9}, ["This copy of CUB has 50 classes, not the paper's 200."]),
        ({"images": 9}, ["This copy of CUB has 9 images, not the paper's 11,788."]),
        ({"own_split": True}, ["The classes of CUB are not split as in the paper."]),
        ({"source_side": 84}, ["This copy of CUB is at 84 pixels, not at full size."]),
        ({"unreadable": 2}, ["Left out of x: 2 unreadable images."]),
        ({"layout": "glyphs"}, ["A demonstration on rendered glyphs, not a benchmark."]),
    ],
)
def test_notes_say_how_a_copy_differs(facts, expected):
    assert notes(WHOLE | facts) == expected


def test_notes_say_what_a_pretrained_backbone_has_seen():
    (note,) = notes(WHOLE, "resnet18")
    assert "resnet18 has seen some of the test classes and images" in note
    assert notes(WHOLE | {"layout": "folders"}, "resnet18") == []
