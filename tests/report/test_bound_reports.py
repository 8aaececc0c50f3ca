from pathlib import Path

import pytest

from metamargin.outputs.partial import write_partial
from metamargin.planning.planner import Planner
from metamargin.theory import vc_bound
from metamargin.theory.certificates import binomial_kl
from metamargin.theory.reports.rows import TERMS, bound_rows
from tests.report.invented import fragment, invent, invent_measurement, plan

pytestmark = pytest.mark.usefixtures("workdir")


def finished(**settings):
    study = plan(losses=["multi_margin"], **settings)
    for evaluation in study.evaluations:
        invent(evaluation, [60, 70] * 300)
    for measurement in study.measurements:
        invent_measurement(measurement)
    return study, {(row["bound"], row["of"]): row for row in bound_rows(study)}


@pytest.mark.parametrize(("examples", "m", "ramp"), [("all", 100, 0.25), ("support", 25, 0.1)])
def test_theorem_1_gets_what_was_measured_and_assumed(examples, m, ramp):
    study, rows = finished(rhos=[2, 4], bounds={"examples": examples, "v": 9, "c0": 3})
    row = rows["theorem_1", "ramp"]
    expected = vc_bound(ramp, way=5, m=m, n=40_000, rho=2, v=9, b=80, c0=3, delta=0.025)
    assert row["value"] == pytest.approx(expected) == sum(row[term] for term in TERMS)
    assert row["vacuous"] and row["assumed"].startswith("v = 9; C0 = 3; b is")
    assert row["gap"] == pytest.approx(0.5 - ramp)
    assert rows["theorem_2", "ramp"]["gamma_all"] == pytest.approx(4 * 3 / 40_000)
    assert "v = 9 and C0 = 3" in fragment(study, "bounds")


@pytest.mark.parametrize("method", ["maml", "baseline_pp"])
def test_methods_outside_the_theory_get_certificates_alone(method):
    study, rows = finished(methods=[method])
    assert [key for key, row in rows.items() if row["value"] is not None] == [
        (bound, of) for of in ("error", "ramp") for bound in ("binomial_kl", "bernstein")
    ]
    assert not any(row["within_theory"] for row in rows.values())
    assert fragment(study, "bounds").count("outside the theory") == 2


def test_an_unmeasured_method_still_has_its_error_certified():
    _, rows = finished(bounds={"methods": []})
    assert list(rows) == [("binomial_kl", "error"), ("bernstein", "error")]
    row = rows["binomial_kl", "error"]
    assert row["value"] == pytest.approx(binomial_kl(0.35, episodes=600, delta=0.025))
    assert "these test classes and images of CUB" in row["holds_for"]


def test_an_untrained_network_has_no_transfer_bound():
    study, _ = finished(train_episodes=0)
    assert study.measurements == []
    assert {row["of"] for row in bound_rows(study)} == {"error"}


def test_a_seed_that_is_not_yet_measured_leaves_a_gap():
    study, _ = finished(rhos=[1], seeds=[0, 1])
    assert "pending" not in fragment(study, "bounds")
    Path(study.measurements[1].path).unlink()
    assert fragment(study, "bounds").count("pending") == 3


def test_a_backbone_with_no_estimate_of_its_complexity_gets_the_other_bounds():
    study = plan(backbones=["wrn28"], losses=["cross_entropy"])
    invent(study.evaluations[0])
    invent_measurement(study.measurements[0])
    assert r"\rlap{$^*$} & -- & -- & -- & -- \\" in fragment(study, "bounds")


@pytest.mark.parametrize("name", ["paper", "saml", "demo"])
@pytest.mark.slow
def test_every_built_in_study_can_be_reported_once_it_is_done(name):
    study = Planner({}).study(name)
    for evaluation in study.evaluations:
        invent(evaluation)
    for measurement in study.measurements:
        invent_measurement(measurement)
    write_partial(study)
    assert "pending" not in Path(study.folder, "partial/tables.tex").read_text()
