from pathlib import Path

import pytest

from metamargin.outputs import registry
from metamargin.outputs.partial import write_partial
from metamargin.storage.files import failure_note, write_text
from tests.report.invented import compile_latex, fragment, invent, plan, rows

pytestmark = pytest.mark.usefixtures("workdir")


def test_the_untrained_networks_add_no_run_and_only_what_differs_is_scored():
    settings = {"methods": ["baseline_pp", "maml", "proto_net"], "rhos": [1]}
    study = plan(score_untrained=True, **settings)
    assert study.trainings.keys() == plan(**settings).trainings.keys()
    untrained = [each.training.run.method for each in study.evaluations if each.budget == 0]
    assert untrained == ["baseline_pp", "baseline_pp", "maml", "maml", "proto_net"]
    assert "gains.csv" in registry.files(study) and "gains.csv" not in registry.files(
        plan(**settings)
    )


def test_a_gain_is_paired_and_waits_for_both_sides():
    study = plan(score_untrained=True, rhos=[1], bounds={"methods": []})
    first, second, untrained = study.evaluations
    invent(first, [40, 64] * 300)
    assert fragment(study, "gains").count("pending") == 2
    invent(untrained, [30, 50] * 300)
    write_partial(study)
    (row,) = rows("results/mine/partial/gains.csv")
    assert [float(row[key]) for key in ("untrained", "trained", "gain")] == [40, 52, 12]
    assert float(row["high"]) == pytest.approx(12 + 1.964 * 2 / 599**0.5, abs=1e-3)
    invent(second, [29, 49] * 300)
    write_partial(study)
    expected = r"$40.00$ & $52.00$ & $+12.00 \pm 0.16$ & $40.00$ & $39.00$ & $-1.00 \pm 0.00$"
    assert expected in fragment(study, "gains")
    compile_latex(Path("results/mine/partial/tables.tex"))


def test_an_untrained_network_that_failed_is_not_pending():
    study = plan(score_untrained=True, rhos=[1])
    *trained, untrained = study.evaluations
    for each in trained:
        invent(each)
    write_text(failure_note(Path(untrained.path)), "why")
    assert fragment(study, "gains").count("failed") == 2
