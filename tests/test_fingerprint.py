"""Which edits make a run count as trained by other code, or have a model evaluated again."""

import shutil

import pytest

from metamargin import fingerprint
from metamargin.runtime.project import PACKAGE
from tests.small import small_run

RUNS = {
    "proto": small_run("proto_net"),
    "margin": small_run("proto_net", "multi_margin"),
    "wide": small_run("proto_net", backbone="wrn28"),
    "matching": small_run("matching_net"),
    "metaopt": small_run("metaopt_net"),
}


HEADS = {"simple_shot": {"name": "simple_shot"}, "tim": {"name": "tim"}, "itself": None}


def fingerprints():
    fingerprint._fingerprint.cache_clear()
    fingerprint._top_level.cache_clear()
    fingerprint._definition.cache_clear()
    trained = {name: fingerprint.training_fingerprint(run) for name, run in RUNS.items()}
    scored = {name: fingerprint.scoring_fingerprint(RUNS["wide"], x) for name, x in HEADS.items()}
    return trained | scored


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "old", "new", "changed"),
    [
        ("methods/proto_net.py", "2 * queries", "3 * queries", {"proto", "margin", "wide", *HEADS}),
        ("losses.py", "/ rho).relu()", "/ rho).abs()", {"margin"}),
        ("backbones/wrn28.py", "STEM = 16", "STEM = 32", {"wide", *HEADS}),
        (
            "methods/simple_shot.py",
            "class SimpleShot(",
            "class SimpleShot(object, ",
            {"simple_shot"},
        ),
        ("evaluation/scoring.py", "argmax", "argmin", {*RUNS, *HEADS}),
        ("evaluation/features.py", "rows).mean(0)", "rows).sum(0)", {*HEADS}),
        ("kernels/svm.py", "** 3", "** 2", {"metaopt"}),
        ("kernels/plain_images.py", "0.485", "0.9", {*RUNS, *HEADS}),
        ("kernels/projection.py", " @ ", " * ", {"matching"}),
        ("data/transforms.py", "JITTER = 0.4", "JITTER = 0.5", {*RUNS, *HEADS}),
        ("kernels/c/images.c", "0.299f", "0.3f", {*RUNS}),
        ("kernels/triton/images.py", "0.299", "0.3", {*RUNS}),
        ("methods/proto_net.py", '"""', '"""Reworded. ', set()),
        ("methods/proto_net.py", "        return (", "        # Why.\n        return (", set()),
        ("methods/proto_net.py", '"ProtoNet"', '"PN"', set()),
    ],
)
def test_an_edit_counts_for_the_runs_that_use_it(file, old, new, changed, tmp_path, monkeypatch):
    before, copy = fingerprints(), tmp_path / "metamargin"
    shutil.copytree(PACKAGE, copy, ignore=shutil.ignore_patterns("__pycache__"))
    text = (copy / file).read_text()
    assert old in text
    (copy / file).write_text(text.replace(old, new, 1))
    with monkeypatch.context() as patch:
        patch.setattr(fingerprint, "PACKAGE", copy)
        after = fingerprints()
    assert fingerprints() == before
    assert {name for name in before if after[name] != before[name]} == changed
