"""Variants, backbones and plug-ins, as rows of the tables."""

import pytest

from metamargin.errors import UserError
from metamargin.planning.planner import Planner

pytestmark = pytest.mark.usefixtures("workdir")

BASE = {"datasets": ["glyphs"], "methods": ["proto_net"], "shots": [5], "rhos": [1, 2]}
RESNET = "timm/resnet18.a1_in1k"


def plan(plugins=None, **settings):
    return Planner({"studies": {"mine": BASE | settings}, "plugins": plugins}).study("mine")


def rows(study):
    return {cell.method: cell.candidates[0].training.run for cell in study.cells}


def test_the_saml_study_has_every_published_cell():
    study = Planner({}).study("saml")
    assert len(study.cells) == len(study.trainings) == 10 * 2 * 2 + 2
    wide, plain = rows(study)["saml/cosine_wrn28"], rows(study)["saml/htk"]
    assert (wide.backbone, wide.image_size, wide.options["attention"]) == ("wrn28", 84, True)
    assert (plain.train_way, plain.way, plain.halve_every, plain.augment) == (7, 5, 20_000, False)
    assert plain.name.rpartition("-")[0] == "saml-htk-cross_entropy-5shot-seed0"


def test_another_backbone_is_another_row_and_retrains_nothing():
    study = plan(backbones=["conv4", "wrn28", RESNET])
    assert list(rows(study)) == ["proto_net", "proto_net/wrn28", "proto_net/resnet18.a1_in1k"]
    assert set(plan().trainings) < set(study.trainings)


def test_a_pretrained_backbone_keeps_its_size_unless_one_is_asked_for():
    for settings, native in (
        ({}, True),
        ({"image_size": 84}, None),
        ({"overrides": {"proto_net": {"image_size": 84}}}, None),
    ):
        (run,) = rows(plan(backbones=[RESNET], **settings)).values()
        assert run.native_size is native


def test_a_plugin_is_read_and_never_run(workdir):
    text = "raise SystemExit\n\ndef loss(scores, labels{}):\n    pass\n"

    def runs(source):
        (workdir / "mine.py").write_bytes(source.encode())
        return set(
            plan({"losses": {"mine": "mine.py"}}, losses=["cross_entropy", "mine"]).trainings
        )

    first = runs(text.format(""))
    assert len(first) == 2 and len(runs(text.format(", rho"))) == 3
    assert runs("\ufeff" + text.format("").replace("\n", "\r\n")) == first
    (replaced,) = first - runs(text.format("") + "EDIT = 1\n")
    assert "-mine-" in replaced


@pytest.mark.parametrize(
    ("source", "message"),
    [(None, "there is nothing at"), ("def loss(:", "line 1"), ("x = 1", "must define a function")],
)
def test_a_broken_plugin_stops_the_planning(source, message, workdir):
    if source:
        (workdir / "mine.py").write_text(source)
    with pytest.raises(UserError, match=rf"plugins\.losses\.mine: .*{message}"):
        plan({"losses": {"mine": "mine.py"}}, losses=["mine"])


def test_two_variants_that_would_show_the_same_results_are_refused():
    variants = {"proto_net": {"a": {"rhos": [1]}, "b": {"rhos": [2]}}}
    assert plan(variants=variants)
    with pytest.raises(UserError, match="proto_net/a and proto_net/b would show the same results"):
        plan(variants=variants, losses=["cross_entropy"])
