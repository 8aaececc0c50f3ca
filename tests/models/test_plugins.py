"""What a plug-in declares and inherits, and that it wins over a built-in."""

import json
import re
from dataclasses import replace

import pytest
import torch

from metamargin.catalogue import METHODS, backbone_info, loss_info, method_info
from metamargin.data.episodes import Episodes
from metamargin.data.transforms import Transform
from metamargin.errors import UserError
from metamargin.evaluation.scoring import Scorer
from metamargin.models import building, plugins, saved
from metamargin.planning import study_file
from metamargin.run import model_file
from tests.pages import section
from tests.small import CPU, SHAPE, small_run, trainer

COOLED = re.search(
    r"```python\n(.*?)```", section("docs/plugins.md", "What a method declares"), re.S
)[1]
PROTO = "from metamargin.methods.proto_net import ProtoNet\nclass Mine(ProtoNet):\n    pass\n"


@pytest.mark.parametrize(
    "start",
    [
        "from metamargin.methods.baseline_pp import BaselinePP as Base",
        "from metamargin.models.baseline_pp import BaselinePP as Base",
        "from metamargin.models import baseline_pp\nBase = baseline_pp.BaselinePP",
        "import metamargin.models.baseline_pp\nBase = metamargin.models.baseline_pp.BaselinePP",
    ],
)
def test_a_subclass_inherits_how_it_trains_but_not_its_title(start):
    source = f"{start}\nclass Mixin: ...\nclass Mine(Mixin, Base): ...\nclass Helper: ..."
    info = method_info("mine/a", source)
    assert (info.title, info.pretrains, info.module) == (
        "mine (a)",
        True,
        METHODS["baseline_pp"].module,
    )
    assert plugins.load("method", source).pretrains


def test_a_subclass_is_outside_the_theory_unless_it_says_otherwise():
    assert not method_info("mine", PROTO).within_theory
    assert method_info("mine", PROTO + "    within_theory: bool = True").within_theory


@pytest.mark.parametrize(("package", "episodes"), [("methods", 4), ("models", 1)])
def test_a_released_subclass_of_maml_trains_as_it_did(package, episodes):
    source = f"from metamargin.{package}.maml import Maml\nclass Mine(Maml): ..."
    assert small_run("mine", plugins={"method": source}).info.episodes_per_update == episodes


def test_the_documented_subclass_pretrains(plan, split, tmp_path):
    (run,) = plan(COOLED, overrides={"mine": {"pretrain_epochs": 1}})
    assert (run.batch_size, run.shot, run.info.title) == (256, None, "Cooled Baseline++")
    run = small_run("mine", plugins=run.plugins)
    trainer(run, tmp_path, split).train_to([1])
    assert len(saved.load(model_file(tmp_path, 1))[0].direction) == 8  # the training classes


def test_a_released_run_of_such_a_subclass_on_episodes_still_trains_and_opens(split, tmp_path):
    source = "from metamargin.models.baseline_pp import BaselinePP\nclass Mine(BaselinePP): ..."
    run = small_run(plugins={"method": source}, **vars(SHAPE), batch_size=None)
    trainer(replace(run, validate_every=1, validation_episodes=1), tmp_path, split).train_to([1])
    assert len(saved.load(model_file(tmp_path, 1))[0].direction) == SHAPE.way


def test_a_released_record_of_such_a_subclass_names_the_results_that_it_had(study_with, workdir):
    source = "from metamargin.models.baseline_pp import BaselinePP\nclass Mine(BaselinePP): ..."
    study, path = study_with(PROTO, augment=True), workdir / "study.json"
    settings = study.config | {"native_size": True, "plugins": {"method": {"mine": source}}}
    first = {"name": "a", "settings": settings, "datasets": study_file.to_record(study)["datasets"]}
    found = []
    for record in (first, first | {"plugins_inherit": True}):
        path.write_text(json.dumps({"format": "metamargin.study", "version": 1, **record}))
        study_file.write(study_file.read(path), path)  # as a second export does
        found.append(study_file.read(path).evaluations[0])
    assert found[0].path.endswith("-1shot-seed0-449fc32722/evaluated-40000-1shot-de1771c2e6.json")
    assert (found[1].budget, found[1].training.run.batch_size) == (400, 256)


def test_an_option_at_its_default_changes_no_hash(plan):
    plain, same, other = (
        plan(COOLED, options={"mine": each})[0].name
        for each in ({}, {"temperature": 2}, {"temperature": 3})
    )
    assert plain == same != other


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (COOLED, {"temperature": 0}, "options.mine.temperature: must be greater than 0"),
        (COOLED, {"temprature": 1}, "Did you mean 'temperature'?"),
        (
            PROTO + "    pretrains = bool(1)",
            {},
            "mine.py, `pretrains` must be written as a literal",
        ),
        (PROTO + "    cost = 0.1", {}, "`cost` must be written as a literal"),
        (PROTO + "    transductive = bool(1)", {}, "`transductive` must be written as a literal"),
        (
            PROTO.replace("methods", "models"),
            {},
            "write `metamargin.methods.proto_net` for `metamargin.models.proto_net`",
        ),
        (
            "from metamargin.models import svm\n" + PROTO,
            {},
            "write `metamargin.kernels import svm` for `metamargin.models import svm`",
        ),
        (PROTO + "    episodes_per_update = 0", {}, "`episodes_per_update` must be written"),
        (PROTO + "    options = {'a': {'type': 'float'}}", {}, "`options` is no JSON Schema"),
    ],
)
def test_a_bad_declaration_or_option_is_refused_in_planning(plan, source, options, message):
    with pytest.raises(UserError, match=re.escape(message)):
        plan(source, options={"mine": options})


def test_a_long_plugin_is_planned_and_not_run(plan):
    (run,) = plan(PROTO + "    title = 'Long'\nraise SystemExit\n" + "# .\n" * 9000)
    assert run.info.title == "Long"


def test_a_stored_plugin_with_its_own_uses_for_common_words_still_opens():
    info = method_info(
        "mine", PROTO + "    cost = 0.1\n    options = {'a': 1}\n    title = 2 * 'a'"
    )
    assert (info.cost, info.options, info.title) == ({}, {}, "mine")


def test_every_built_in_declaration_is_a_literal():
    assert {name: info.unreadable for name, info in METHODS.items() if info.unreadable} == {}


def test_a_plugin_wins_over_a_built_in_of_its_name(plan):
    (run,) = plan(PROTO, "maml", train_way=7)
    assert (run.options, run.info.episodes_per_update) == ({}, 1)
    assert type(building.build(run, 5, "float32")).__name__ == "Mine"
    (run,) = plan("def loss(scores, labels): return scores + 7", "multi_margin", "losses")
    assert run.rho is None and building.build(run, 5, "float32").loss(torch.zeros(()), 0) == 7
    for name in ("conv4", "wrn28"):
        (run,) = plan(
            "from torch import nn\ndef backbone(): return nn.Flatten()", name, "backbones"
        )
        assert building.build(run, 5, "float32").width == 3 * 84**2


def test_a_loss_declares_its_title_and_a_backbone_its_cost():
    assert loss_info("a", "@titled('Mine')\ndef loss(scores, labels, rho): ...").title == "Mine"
    assert backbone_info("a", "cost = {'weights': 5}").cost == {"weights": 5}


@pytest.mark.parametrize(("word", "cached"), [("transductive", True), ("adapts_backbone", False)])
@torch.no_grad()
def test_only_adapting_the_backbone_turns_off_the_feature_cache(word, cached, split):
    run = small_run("mine", plugins={"method": f"{PROTO}    {word} = True"})
    method, embedded = building.build(run, 3, "float32"), []
    scorer = Scorer(split, Episodes.draw(split, "test", SHAPE, 9), Transform(22), CPU)
    scorer.scores(method)  # the first call also has the trials
    method.backbone.register_forward_hook(lambda _, images, __: embedded.append(len(images[0])))
    scorer.scores(method)
    assert sum(embedded) == (len(scorer.rows) if cached else scorer.episodes.size)
