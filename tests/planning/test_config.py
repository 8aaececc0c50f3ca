import re

import pytest

from metamargin.catalogue import LOSSES, METHODS
from metamargin.errors import UserError
from metamargin.papers.guan2020 import paper
from metamargin.planning import config, conflicts, schema


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "mine.yaml").write_bytes(text.encode(encoding))
        return config.load({}, [tmp_path / "mine.yaml"])

    return load


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("shot: [5]", "studies.mine.shot: unknown key. Did you mean 'shots'?"),
        ("methods: [ProtoNet]", "'ProtoNet' is not known. Did you mean 'proto_net'?"),
        ("overrides: {mamal: {}}", "Did you mean 'maml'?"),
        ("options: {maml: {first_ordr: true}}", "Did you mean 'first_order'?"),
        ("shots: 5", "shots: must be a list, not 5. Write [5]."),
        ("way: five", "way: must be a whole number, not 'five'"),
        ("way: 2.5", "way: must be a whole number"),
        ("way: true", "way: must be a whole number"),
        ("way: ", "way: must be a whole number, not empty"),
        ("way: 1", "way: must be at least 2, not 1"),
        ("rhos: [0]", "rhos: must be greater than 0"),
        ("rhos: [.nan]", "rhos: must be a number"),
        ("learning_rate: 1e999", "learning_rate: must be a number"),
        ("rhos: [1, 1.0]", "holds a value twice"),
        ("seeds: []", "seeds: must not be empty"),
        ("image_size: 20", "RelationNet needs at least 22 pixels"),
        ("datasets: [cubs]", "'cubs' is not under `datasets`. Did you mean 'cub'?"),
        ("sweeps: {method: baseline_pp, train_episodes: [1]}", "trains in epochs"),
        ("sweeps: {method: maml, ways: [2]}", "the bounds do not cover maml"),
        ("sweeps: {ways: [2]}\n    bounds: {methods: []}", "add proto_net to `bounds.methods`"),
        ("bounds: {c0: 0.5}", "bounds.c0: must be at least 1"),
        ("bounds: {delta: 5}", "bounds.delta: must be at most 0.5"),
        ("way: 5\n    way: 3", "the key 'way' appears twice"),
        ("backbones: [wrn]", "'wrn' is not known. Did you mean 'wrn28'?"),
        ("train_way: 7", "MAML has an output per class"),
        ("freeze_backbone: true", "ProtoNet has nothing to train if frozen"),
        ("methods: [saml]\n    image_size: 29", "SAML needs at least 30 pixels"),
        ("variants: {saml: {a: {options: {metrik: htk}}}}", "Did you mean 'metric'?"),
        ("variants: {maml: {a: {datasets: [glyphs]}}}", "not among the study's"),
        (
            "variants: {maml: {a: {backbones: [conv4, wrn28]}, a_wrn28: {}}}",
            "two rows would be called 'maml/a_wrn28'",
        ),
        ("overrides: {baseline_pp: {train_episodes: 3}}", "budget is `pretrain_epochs`"),
        ("way: [", "is not valid YAML"),
    ],
)
def test_a_bad_study_is_refused_with_the_file_the_key_and_the_fix(load, line, message):
    with pytest.raises(UserError, match=re.escape(message)) as error:
        load(f"studies:\n  mine:\n    {line}\n")
    assert "mine.yaml" in str(error.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("study: dmeo", "Did you mean 'demo'?"),
        ("plugins: {methods: {a/b: a.py}}", "with no slash"),
        ("", "must hold `key: value` lines"),
        ("datasets: {plants: {source: a}}", "datasets.plants: no study uses it"),
        ("way: 5", "It belongs under a study"),
        ("- a", "must hold `key: value` lines"),
        ("studies: {runs: {}}", "uses this name itself"),
        ("studies: {a/b: {}}", "slash"),
        ("studies: {a <b>: {}}", "or a <word>"),
        ("datasets: {plants: {}}", "datasets.plants: needs a `source`"),
        ("datasets: {x: {train_on: cub}}", "two different datasets"),
        ("datasets: {mini_to_cub: {source: a}}", "set this on the datasets that"),
        ("datasets: {x: {download: {mirrors: ['http://a'], files: [{name: b}]}}}", "pin b"),
    ],
)
def test_other_faults(load, text, message):
    with pytest.raises(UserError, match=re.escape(message)):
        load(text)


def test_scientific_notation_is_a_number(load):
    study = load("studies: {mine: {learning_rate: 1e-3, train_episodes: 4e4, rhos: [1E1]}}")
    values = [
        study["studies"]["mine"].keys[key] for key in ("learning_rate", "train_episodes", "rhos")
    ]
    assert repr(values) == "[0.001, 40000, [10.0]]"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_files_as_windows_saves_them(load, encoding):
    assert load("studies:\r\n  é:\r\n    way: 3\r\n", encoding)["studies"]["é"].keys["way"] == 3


def test_a_study_takes_the_papers_values_but_not_its_sweeps(load):
    loaded = load("studies:\n  mine:\n")
    paper = loaded["studies"]["paper"].keys
    assert loaded["studies"]["mine"].keys == {key: paper[key] for key in paper if key != "sweeps"}


def test_a_file_with_a_study_of_its_own_does_not_start_the_paper(load):
    assert load("defaults: {way: 3}")["study"] == "paper"
    assert load("studies: {mine: {}}")["study"] == "mine"
    assert load("study: demo\nstudies: {mine: {}}")["study"] == "demo"


def test_defaults_need_not_suit_a_study_that_is_not_run(load):
    loaded = load("defaults: {image_size: 16}\nstudies: {mine: {methods: [proto_net]}}")
    assert "RelationNet needs" in "".join(conflicts.in_study(loaded, loaded["studies"]["paper"]))


def test_a_plugins_variants_are_numbers_too(load):
    text = "plugins: {methods: {a: a.py}}\ndefaults: {variants: {a: {b: {train_episodes: 4e4}}}}"
    assert repr(load(text)["defaults"]["variants"]["a"]["b"]["train_episodes"]) == "40000"


def test_the_defaults_are_the_published_recipe():
    recipe = paper.RECIPE["all"] | paper.RECIPE["episodic"] | paper.RECIPE["pretraining"]
    assert (recipe | {"augment": "auto"}).items() <= config.load({})["defaults"].items()


def test_the_schema_offers_what_the_catalogue_has():
    definitions = schema.schema()["$defs"]
    assert definitions["method"]["enum"] == list(METHODS)
    assert definitions["loss"]["enum"] == list(LOSSES)


@pytest.mark.parametrize("name", ["paper", "saml", "baselines", "demo"])
def test_a_study_with_a_built_in_ones_name_adjusts_it(load, name):
    built_in = load("study: demo")["studies"][name].keys
    own = load(f"studies: {{{name}: {{seeds: [0, 1]}}}}")["studies"][name].keys
    assert own == built_in | {"seeds": [0, 1]}


@pytest.mark.parametrize("name", ["all", "default", "train_run", "find_model", "runs"])
def test_no_study_can_take_the_name_of_a_rule_or_of_a_folder(load, name):
    with pytest.raises(UserError, match="the workflow uses this name itself"):
        load(f"studies: {{{name}: {{}}}}")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("tests: [{way: 5000}]", "mine.tests: an episode would have 175,000 images"),
        ("tests: [{shot: 9000}]", "mine.tests: an episode would have 45,075 images"),
        (
            "methods: [simple_shot], protocol: variable, tests: [{protocol: episodes, way: 5000}]",
            "mine.tests: an episode would have 100,000 images",
        ),
        ("tests: [{way: 500}]", "mine.test_episodes: with 500 classes"),
        ("sweeps: {ways: [2, 5000]}", "mine.sweeps.ways: an episode would have 100,000 images"),
    ],
)
def test_further_tests_and_sweeps_are_held_to_the_limits_too(load, keys, message):
    with pytest.raises(UserError, match=re.escape(message)):
        load(f"studies: {{mine: {{{keys}}}}}")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (
            "variants: {baseline_pp: {a: {train_episodes: 3}}}",
            "variants.baseline_pp.a.train_episodes",
        ),
        (
            "variants: {proto_net: {a: {pretrain_epochs: 3}}}",
            "variants.proto_net.a.pretrain_epochs",
        ),
        ("overrides: {baseline_pp: {search: {train_way: [3, 4]}}}", "baseline_pp.train_way"),
        ("overrides: {simple_shot: {validate_every: 3}}", "simple_shot.validate_every"),
        ("overrides: {simple_shot: {init_from: proto_net, image_size: 32}}", "set it there"),
        ("overrides: {proto_net: {optimizer: adamw, momentum: 0.5}}", "Set `optimizer: sgd`"),
        ("overrides: {proto_net: {decay_factor: 0.5}}", "Set `schedule: step`"),
        ("overrides: {proto_net: {schedule: cosine, halve_every: 5}}", "proto_net.halve_every"),
        ("overrides: {proto_net: {init_loss: cross_entropy}}", "add `init_from`"),
    ],
)
def test_a_key_that_can_have_no_effect_is_refused(load, keys, message):
    with pytest.raises(UserError, match=re.escape(message)):
        load(f"studies: {{mine: {{methods: [baseline_pp, proto_net, simple_shot], {keys}}}}}")


@pytest.mark.parametrize(
    "keys",
    [
        "overrides: {proto_net: {momentum: 0.5, search: {optimizer: [adam, sgd]}}}",
        "decay_factor: 0.5, variants: {proto_net: {a: {}, b: {schedule: step}}}",
        "overrides: {simple_shot: {pretrain_epochs: 3, learning_rate: 0.1}}",
    ],
)
def test_a_key_that_acts_on_some_run_is_accepted(load, keys):
    assert load(f"studies: {{mine: {{methods: [proto_net, simple_shot], {keys}}}}}")
