"""`search` and `compare`, on invented results."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from metamargin.errors import UserError
from metamargin.outputs import registry
from metamargin.outputs.partial import write_partial
from metamargin.planning import study_file
from metamargin.planning.planner import Planner
from metamargin.report.progress import run_titles
from metamargin.report.results import results_of
from metamargin.runtime.project import ROOT
from tests.report.invented import compile_latex, fragment, invent, plan, rows, write
from tests.small import small_run, trainer

pytestmark = pytest.mark.usefixtures("workdir")
QUIET = {"rhos": [1], "bounds": {"methods": []}}


def fill(study, test=lambda job: 50, validation=lambda job: 50):
    random = np.random.default_rng(0)
    for job in study.evaluations:
        invent(job, (test(job) + random.normal(0, 0.3, 30)).tolist(), validation(job))
    return study


def test_the_mean_over_seeds_on_validation_classes_chooses_and_test_classes_do_not():
    by_seed = {0.1: [70, 40, 40], 0.01: [60, 60, 45], 0.001: [50, 50, 50]}
    study = plan(
        losses=["cross_entropy"], seeds=[0, 1, 2], search={"learning_rate": [*by_seed]}, **QUIET
    )
    fill(
        study,
        test=lambda job: 99 if job.training.run.learning_rate == 0.001 else 30,
        validation=lambda job: by_seed[job.training.run.learning_rate][job.training.run.seed],
    )
    assert [each.point for each in results_of(study.cells)] == [{"learning_rate": 0.01}] * 3
    found = rows(write(study, "candidates.csv", "."))
    assert len(found) == 9 and "accuracy" not in found[0]
    assert {(x["learning_rate"], x["chosen"]) for x in found} == {
        ("0.1", "false"),
        ("0.01", "true"),
        ("0.001", "false"),
    }
    figure = write(study, "figures/search-learning_rate.pdf", ".")
    assert [x["validation_accuracy"] for x in rows(figure.with_suffix(".csv"))] == [
        "50.0",
        "55.0",
        "50.0",
    ]
    assert Path("bare", figure.name).stat().st_size < figure.stat().st_size
    assert "by the mean over seeds: learning rate = 0.01 (from 0.1, 0.01, 0.001)." in fragment(
        study, "table1"
    )

    Path(study.cells[2].candidates[0].path).unlink()
    assert results_of(study.cells) == []


def test_each_seed_still_chooses_its_own_among_rhos_but_not_a_searched_rho():
    def chosen(**settings):
        study = plan(losses=["multi_margin"], seeds=[0, 1], **settings)
        fill(
            study,
            validation=lambda job: [[60, 50], [50, 55]][job.training.run.seed][
                job.training.run.rho > 1
            ],
        )
        return [each.rho for each in results_of(study.cells)]

    assert chosen(rhos=[1, 10]) == chosen(rhos=[1, 10], search={"weight_decay": [0, 1]}) == [1, 10]
    assert chosen(search={"rho": [1, 10]}) == [1, 1]


def test_a_key_multiplies_only_the_runs_that_it_affects():
    search = {
        "options.baseline_pp.scale": [2, 10],
        "options.tim.steps": [5, 9],
        "momentum": [0.5, 0.9],
    }
    study = plan(
        methods=["proto_net", "baseline_pp", "tim"],
        losses=["cross_entropy"],
        search=search | {"optimizer": ["adam", "sgd"]},
        overrides={"baseline_pp": {"optimizer": "adam"}},
    )
    proto_net, baseline_pp, tim = study.cells
    assert proto_net.points == (
        {"optimizer": "adam"},
        *({"momentum": x, "optimizer": "sgd"} for x in (0.5, 0.9)),
    )
    assert [x.training.run.options for x in baseline_pp.candidates] == [{"scale": 2}, {"scale": 10}]
    assert (len(tim.candidates), len({each.training.folder for each in tim.candidates})) == (6, 3)
    plain = plan(losses=["cross_entropy"])
    assert proto_net.candidates[0].path == plain.evaluations[0].path


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"search": {"learning_rat": [1]}}, "Did you mean 'learning_rate'"),
        ({"search": {"learning_rate": 1}}, r"must be a list, not 1\. Write \[1\]"),
        ({"search": {"learning_rate": [1, -1]}}, "must be greater than 0"),
        ({"search": {"validation_shot": [1, 5]}}, "cannot be searched"),
        ({"search": {"options.protonet.a": [1]}}, "Did you mean 'proto_net'"),
        ({"methods": ["tim"], "search": {"options.tim.step": [1]}}, "Did you mean 'steps'"),
        ({"search": {"image_size": [32, 8]}}, "needs at least 16 pixels"),
        (
            {"search": {x: [*range(1, 99)] for x in ("warmup", "halve_every")}},
            "1,000 combinations",
        ),
        ({"compare": {"by": "loss"}}, "needs `baseline`"),
        ({"compare": {"by": "loss", "baseline": "crossentropy"}}, "Did you mean 'cross_entropy'"),
        ({"compare": {"by": "method", "baseline": "proto_net"}}, "Add a method"),
        ({"interval": "seeds"}, "at least two `seeds`"),
        ({"tests": [{"method": "maml"}]}, "maml needs training"),
        ({"methods": ["maml", "tim"], "overrides": {"tim": {"init_from": "maml"}}}, "no features"),
    ],
)
def test_a_mistake_is_named(settings, message):
    with pytest.raises(UserError, match=message):
        plan(**settings)


def bold(study):
    return [round(float(x[:5])) for x in fragment(study, "table1").split(r"\mathbf{")[1:]]


def test_bold_never_marks_what_an_untested_loss_beats():
    Path("mine.py").write_text("def loss(scores, labels): ...")
    accuracies = {"cross_entropy": 44, "multi_margin": 47, "mine": 50}

    def study(**settings):
        config = {"plugins": {"losses": {"mine": "mine.py"}}}
        found = plan(config=config, losses=[*accuracies], **QUIET, **settings)
        return fill(found, lambda job: accuracies[job.training.run.loss])

    assert bold(study()) == []
    asked = study(compare={"by": "loss", "baseline": "cross_entropy"})
    assert bold(asked) == [50]
    found = rows(write(asked, "comparisons.csv", "."))
    assert [(x["challenger"], x["baseline"], x["verdict"]) for x in found] == [
        (name, "cross_entropy", "better") for name in ("multi_margin", "mine")
    ]
    accuracies["mine"] = 40
    assert bold(study()) == [47]
    assert rows(write(study(), "comparisons.csv", "."))[0].keys() == found[0].keys()


@pytest.mark.parametrize(
    ("by", "baseline", "challengers"),
    [
        ("method", "proto_net/slow", ["proto_net/fast"] * 2 + ["ridge"] * 2),
        ("backbone", "conv4", ["resnet12"] * 3),
        ("variant", "slow", ["fast"] * 2),
    ],
)
def test_a_challenger_differs_from_its_baseline_on_the_axis_alone(by, baseline, challengers):
    def accuracy(job):
        run = job.training.run
        return (
            40 + 3 * (run.learning_rate == 1) + 7 * bool(run.backbone) + 3 * (run.method == "ridge")
        )

    study = plan(
        **{"methods": ["proto_net", "ridge"], "losses": ["cross_entropy"], "seeds": [0, 1]},
        **{
            "backbones": ["conv4", "resnet12"],
            "interval": "seeds",
            "tests": [{"way": 10}],
            **QUIET,
        },
        variants={"proto_net": {"slow": {}, "fast": {"learning_rate": 1}}},
        compare={"by": by, "baseline": baseline},
    )
    found = rows(write(fill(study, accuracy), "comparisons.csv", "."))
    assert [row["challenger"] for row in found] == challengers
    assert {round(float(row["difference"])) for row in found} == {7 if by == "backbone" else 3}
    if by == "method":
        write_partial(study)
        compile_latex(Path("results/mine/partial/tables.tex"))


def test_a_table_is_also_bare_and_says_what_is_unusual():
    study = plan(
        **{"methods": ["proto_net", "meta_baseline", "tim"], "losses": ["cross_entropy"]},
        **{"seeds": [0, 1], "interval": "seeds", "image_size": 42, **QUIET},
        overrides={"proto_net": {"train_way": 20}},
    )
    for job in study.evaluations:
        invent(job, [50 + 4 * job.training.run.seed] * 2)
    table, bare = fragment(study, "table1"), Path("fragments/bare/table1.tex").read_text()
    assert (
        bare.startswith(r"\begin{tabular}") and bare.endswith("\\end{tabular}\n") and bare in table
    )
    assert r"TIM$^\ddagger$ & $52.00 \pm 2.83$" in bare and "deviation over seeds" in table
    for words in (
        "Images have 42 pixels a side.",
        "Training is 20-way for ProtoNet.",
        "Weights start from Baseline after 400 epochs for Meta-Baseline.",
        "TIM assumes that every class has as many queries.",
    ):
        assert words in table
    assert "candidates.csv" not in registry.files(study)


def test_a_key_that_is_searched_for_some_methods_names_them():
    study = plan(
        **{"methods": ["proto_net", "ridge"], "losses": ["cross_entropy"], **QUIET},
        overrides={"ridge": {"search": {"learning_rate": [0.1, 0.01], "warmup": [1, 2]}}},
    )
    expected = r"\(from 0.1, 0.01\) and warmup = \d \(from 1, 2\) for Ridge\."
    assert re.search(expected, fragment(fill(study), "table1"))


def test_runs_are_named_by_what_tells_them_apart():
    study = plan(
        **{"methods": ["proto_net", "ridge"], "losses": ["cross_entropy"], "shots": [5], **QUIET},
        overrides={"ridge": {"search": {"learning_rate": [0.1, 0.01]}}},
    )
    assert sorted(run_titles(study).values()) == [
        "ProtoNet, Cross-entropy, 5-shot",
        "Ridge, Cross-entropy, 5-shot, learning rate 0.01",
        "Ridge, Cross-entropy, 5-shot, learning rate 0.1",
    ]


def test_runs_that_differ_only_in_a_list_have_different_names():
    study = plan(
        **{"methods": ["proto_net"], "losses": ["cross_entropy"], "shots": [5], **QUIET},
        **{"schedule": "step", "search": {"decay_at": [[10], [10, 20]]}},
    )
    assert sorted(run_titles(study).values()) == [
        "ProtoNet, Cross-entropy, 5-shot, decay at [10, 20]",
        "ProtoNet, Cross-entropy, 5-shot, decay at [10]",
    ]


ABLATION = {
    "full": {"search": {"learning_rate": [0.1, 0.2]}, "warmup": 3},
    "plain": {"like": "full", "augment": False, "title": "no crops & flips"},
    "alone": {"augment": False, "warmup": 3},
}


def ablated(**settings):
    """The full variant validates best at 0.2, and the others at 0.1."""

    def validation(job):
        run = job.training.run
        return 50 + ((run.learning_rate == 0.2) == bool(run.augment))

    settings = {"variants": {"proto_net": ABLATION}, "losses": ["cross_entropy"], **settings}
    study = plan(methods=["proto_net", "ridge"], seeds=[0, 1], **QUIET, **settings)
    return fill(study, validation=validation)


def test_a_variant_like_another_takes_its_settings_and_its_choice():
    study = ablated(tests=[{"way": 3}])
    study_file.write(study, Path("study.json"))
    for cells in (study.cells, study.tests[0], study_file.read(Path("study.json")).cells):
        runs = {x.cell.method: x.evaluation.training.run for x in results_of(cells)}
        assert runs["proto_net/plain"] == replace(runs["proto_net/full"], augment=False)
        assert runs["proto_net/plain"].learning_rate == 0.2
    table = fragment(study, "table1")
    assert r"ProtoNet (no crops \& flips) takes the values of ProtoNet (full)." in table
    assert "Cross-entropy" not in table


@pytest.mark.parametrize(
    ("variants", "message"),
    [
        ({"full": {}, "a": {"like": "ful"}}, "Did you mean 'full'?"),
        ({"a": {"like": "b"}, "b": {"like": "a"}}, "ends up like itself"),
        (ABLATION | {"a": {"like": "full", "shots": [1]}}, "has no 1-shot row on cub"),
    ],
)
def test_a_variant_must_be_like_one_that_is_there(variants, message):
    with pytest.raises(UserError, match=message):
        plan(variants={"proto_net": variants})


def test_each_comparison_has_its_own_correction_and_table():
    both = [{"by": "method", "baseline": "ridge"}, {"by": "variant", "baseline": "proto_net/full"}]
    alone = [rows(write(ablated(compare=own), "comparisons.csv", ".")) for own in both]
    study = ablated(compare=both)
    assert rows(write(study, "comparisons.csv", ".")) == alone[0] + alone[1]
    assert [row["challenger"] for row in alone[1]] == ["plain", "alone"]
    _, ablation = fragment(study, "comparisons").split(r"\end{table*}")[:-1]
    assert "(alone) has learning rate = 0.001, and its baseline 0.2." in ablation
    assert "flips) has learning rate" not in ablation and "Ridge" not in ablation


def test_a_table_does_not_say_that_something_trained_for_no_time():
    some = fill(plan(methods=["proto_net", "simple_shot"], pretrain_epochs=0, **QUIET))
    assert "Trained for 40,000 episodes (SimpleShot: no training)." in fragment(some, "table1")
    none = fill(plan(methods=["simple_shot"], pretrain_epochs=0, losses=["multi_margin"], **QUIET))
    table = fragment(none, "table1")
    assert "Nothing is trained." in table and "Multi-margin" not in table


@pytest.mark.slow
def test_the_example_of_an_ablation_trains_and_its_tables_compile(split, workdir):
    study = fill(Planner({}, [ROOT / "examples/ablation.yaml"]).study("my_net"))
    run = study.cells[-1].candidates[0].training.run
    small = small_run("my_net", plugins=run.plugins, options=run.options)
    trainer(small, workdir, split).train_to([1])
    write_partial(study)
    assert "Training uses the padded crop." in fragment(study, "table1")
    compile_latex(Path(study.folder, "partial/tables.tex"))
