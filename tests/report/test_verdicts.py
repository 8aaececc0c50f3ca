"""Comparisons and claims, on the published figures and on invented results."""

from pathlib import Path

import numpy as np
import pytest

from metamargin.errors import UserError
from metamargin.outputs import registry
from metamargin.outputs.partial import write_partial
from metamargin.outputs.tables.claims import claim_rows
from metamargin.outputs.tables.comparisons import comparison_rows
from metamargin.storage.files import read_record, write_record
from tests.report.invented import compile_latex, fragment, invent, plan, rows

pytestmark = pytest.mark.usefixtures("workdir")

WHOLE = {
    "datasets": ["cub", "mini_to_cub"],
    "methods": ["baseline_pp", "maml", "proto_net", "relation_net"],
    "shots": [5, 10, 20],
    "rhos": [1],
    "sweeps": {"train_episodes": [5000, 30_000, 40_000], "rhos": [1, 10]},
}


def fill(study, accuracy, noise=0.3):
    random = np.random.default_rng(0)
    for each in study.evaluations:
        run = each.training.run
        facts = {
            "dataset": each.test.dataset.name,
            "shot": each.test.protocol.shot,
            "n": each.budget,
        }
        mean = accuracy(**vars(run) | facts | {"margin": run.loss == "multi_margin"})
        invent(each, (mean + random.normal(0, noise, 20)).tolist())
    return study


def as_claimed(dataset, method, margin, shot, n, **_):
    suffers = 6 * (margin and (dataset, method) == ("cub", "baseline_pp"))
    return {5: 60, 10: 68, 20: 72}[shot] - suffers - 5 * (n == 5000)


def verdicts(study):
    return [row["verdict"] for row in claim_rows(study)]


def test_each_verdict_and_its_bold_type():
    gains = {1: 4, 2: -4, 3: 0.5, 4: 1.9}
    study = plan(shots=[*gains], rhos=[1], seeds=[0, 1, 2])

    def accuracy(shot, margin, seed, **_):
        return 60 + margin * (gains[shot] + (seed - 1) * (3 if shot == 4 else 0.1))

    fill(study, accuracy, noise=0.01)
    found = [each["verdict"] for each in comparison_rows(study)]
    assert found == ["better", "worse", "equivalent", "inconclusive"]
    table = fragment(study, "table1")
    entries = [
        entry for line in table.splitlines() if "ProtoNet" in line for entry in line.split("&")[1:]
    ]
    assert [index for index, entry in enumerate(entries) if "mathbf" in entry] == [1, 2]
    write_partial(study)
    last = rows("results/mine/partial/comparisons.csv")[-1]
    assert (last["seeds"], last["concerns"]) == ("3", "the losses")
    assert float(last["high"]) == pytest.approx(1.9 + 4.3027 * 3 / 3**0.5, abs=0.05)
    compile_latex(Path("results/mine/partial/tables.tex"))


def test_one_seed_speaks_only_of_its_models():
    study = fill(plan(rhos=[1]), as_claimed)
    assert comparison_rows(study)[0]["concerns"] == "these two models"
    assert "those two models" in fragment(study, "comparisons")


def test_unfinished_comparisons_count_in_the_correction():
    study = fill(plan(shots=[5, 10], rhos=[1]), lambda margin, **_: 60 + 0.3 * margin)
    Path(study.evaluations[-1].path).unlink()
    (only,) = comparison_rows(study)
    assert only["p_holm"] == pytest.approx(2 * only["p"])
    assert set(verdicts(study)) == {"inconclusive", "not tested"}


def test_results_on_different_episodes_are_not_paired():
    study = fill(plan(rhos=[1]), as_claimed)
    path = Path(study.evaluations[0].path)
    write_record(path, "evaluation", read_record(path, "evaluation") | {"episodes": "others"})
    for attempt in (lambda: comparison_rows(study), lambda: claim_rows(study)):
        with pytest.raises(UserError, match="cannot be paired"):
            attempt()


def test_the_published_figures():
    found, counts = (
        claim_rows(plan()),
        [(47, 54), (3, 3), (41, 45), (18, 18), (0, 0), (3, 3), (0, 0)],
    )
    assert [(row["published_met"], row["published_conditions"]) for row in found] == counts
    assert "overlap in 40" in found[0]["published_figures"]
    assert "−13.15, −5.99, −6.48" in found[1]["published_figures"]
    untested = [row["number"] for row in found if row["published_verdict"] != "supported"]
    assert untested == [5, 7] and {row["verdict"] for row in found} == {"not tested"}


def test_results_like_the_papers_support_every_claim():
    study = fill(plan(**WHOLE), as_claimed)
    assert verdicts(study) == ["supported"] * 7
    assert claim_rows(study)[1]["tested_on"] == "CUB; one seed, so only these models."


@pytest.mark.parametrize(
    ("points", "where", "broken"),
    [
        (4, {"margin": True, "dataset": "cub", "n": 40_000}, [1, 3, 5]),
        (6, {"margin": True, "dataset": "cub", "method": "baseline_pp"}, [2]),
        (4, {"margin": True, "dataset": "mini_to_cub", "method": "maml", "shot": 5}, [4]),
        (-3, {"n": 30_000}, [5]),
        (9, {"n": 5000}, [5]),
        (20, {"shot": 20}, [6]),
        (-9, {"shot": 20}, [6]),
        (-4, {"rho": 10}, [7]),
    ],
)
def test_results_that_break_a_claim_contradict_it_alone(points, where, broken):
    def accuracy(**facts):
        return as_claimed(**facts) + points * (where.items() <= facts.items())

    study = fill(plan(**WHOLE), accuracy)
    assert verdicts(study) == ["contradicted" if n in broken else "supported" for n in range(1, 8)]


def test_noise_and_short_sweeps_settle_nothing():
    assert set(verdicts(fill(plan(**WHOLE), as_claimed, noise=12))) == {"inconclusive"}
    short = plan(shots=[5, 10], rhos=[1], sweeps={"train_episodes": [5000, 6000]})
    assert verdicts(fill(short, as_claimed))[4:] == ["inconclusive", "inconclusive", "not tested"]


def test_only_the_papers_methods_count_towards_its_claims():
    study = plan(methods=["proto_net", "saml"], rhos=[1])
    fill(study, lambda method, margin, **_: 60 - 9 * (margin and method == "saml"))
    assert [(row["verdict"], row["conditions"]) for row in claim_rows(study)[:3:2]] == [
        ("supported", 1)
    ] * 2


def test_a_verdict_says_how_each_methods_recipe_differs():
    overrides = {"maml": {"train_episodes": 10000}}
    study = plan(methods=["maml", "proto_net"], rhos=[1], augment=False, overrides=overrides)
    assert claim_rows(fill(study, as_claimed))[0]["tested_on"].endswith(
        "the paper's: augment is false, not true; train_episodes is 10000, not 40000 (MAML)."
    )


def test_a_short_study_gets_no_verdict_and_shows_no_claims_or_bounds():
    short, full = (fill(plan(rhos=[1], train_episodes=n), as_claimed) for n in (100, 40_000))
    assert claim_rows(full)[0]["verdict"] == "supported"
    assert {row["verdict"] for row in claim_rows(short)} == {"not tested"}
    assert "`train_episodes` is 100, not 40,000" in claim_rows(short)[0]["figures"]
    optional = {"tables/claims.tex", "tables/bounds.tex"}
    assert optional <= {*registry.shown(full)} and not optional & {*registry.shown(short)}
    assert {"claims.csv", "bounds.csv"} <= {*registry.files(short)}
    assert not any("bounds" in each for each in registry.inputs(short, "report.html"))
    asked = plan(train_episodes=100, claims=True, bounds={"delta": 0.1})
    assert optional <= {*registry.shown(asked)}


def test_a_verdict_names_a_dataset_that_is_not_the_papers():
    study = fill(plan(rhos=[1], datasets=["cifar_fs"]), as_claimed)
    assert claim_rows(study)[0]["figures"].startswith("On CIFAR-FS, which the paper did not use.")
