from pathlib import Path

import numpy as np
import pytest

from metamargin.outputs import registry
from metamargin.outputs.partial import write_partial
from metamargin.outputs.tables.claims import claim_rows
from metamargin.papers.hao2019.paper import printed, variants_of
from metamargin.planning.planner import Planner
from metamargin.storage.files import failure_note, write_text
from metamargin.theory.reports.rows import bound_rows
from tests.report.invented import (
    FULL_CUB,
    compile_latex,
    fragment,
    invent,
    invent_measurement,
    plan,
)

pytestmark = pytest.mark.usefixtures("workdir")


def as_printed(change=lambda variant: 1):
    study, random = Planner({}).study("saml"), np.random.default_rng(0)
    for cell in study.cells:
        variant = variants_of(study)[cell.method]
        theirs = printed().get((cell.dataset, variant, cell.shot))
        noise = random.normal(0, 0.1, 10)
        mean = (theirs.accuracy if theirs else 50) + change(variant)
        invent(cell.candidates[0], (mean + noise - noise.mean()).tolist())
    return study


def saml(variants, **settings):
    settings = {"methods": ["saml"], "losses": ["cross_entropy"], **settings}
    return plan(variants={"saml": variants}, **settings)


def line(table, start):
    return next(each for each in table.splitlines() if each.startswith(start))


def test_every_published_cell_lands_in_its_place():
    study = as_printed()
    assert "tables/published.tex" not in registry.files(study)
    tables = [fragment(study, f"saml_table{number}") for number in (6, 7, 8)]
    assert [table.count("$+1.00$") for table in tables] == [12, 12, 2]
    assert [table.count("suspect a misprint") for table in tables] == [1, 1, 0]
    assert r"$68.83 \pm 0.16$\rlap{$^a$}" in line(tables[1], "HTK &")
    assert line(tables[2], "LEO").startswith(r"LEO (quoted) &  & $61.76 \pm 0.08$")
    assert all("100,000 episodes" in each and "The recipe is not" not in each for each in tables)
    for measurement in study.measurements:
        invent_measurement(measurement)
    write_partial(study)
    compile_latex(Path("results/saml/partial/tables.tex"))


def test_a_variant_is_known_by_its_settings_and_gaps_are_gaps():
    variants = {"htk": {"options": {"metric": "nnrk"}}, "x": {"options": {"metric": "nnsk"}}}
    study = saml(variants, shots=[5, 3], train_episodes=9)
    invent(study.cells[0].candidates[0], [80, 80])
    write_text(failure_note(Path(study.cells[2].candidates[0].training.path)), "why")
    table = fragment(study, "saml_table7")
    assert line(table, "NNRK + attention").endswith(
        r"\emph{pending} & -- &  & $80.00 \pm 0.00$ & $81.38 \pm 0.16$ & $-1.38$ \\"
    )
    assert "failed" in line(table, "NNSK + attention")
    assert line(table, "HTK + attention").count("--") == 3
    assert r"train\_way is unset, not 7" in table and "Trained for 9 episodes" in table
    assert "tables/saml_table6.tex" not in registry.files(study)


def test_the_claims_on_the_published_figures():
    attention, wide = claim_rows(Planner({}).study("saml"))
    assert (attention["published_verdict"], attention["published_conditions"]) == ("supported", 11)
    assert "+1.76 to +6.44" in attention["published_figures"]
    assert (wide["published_verdict"], wide["published_met"]) == ("inconclusive", 16)
    assert "+0.10, +0.09" in wide["published_figures"]


@pytest.mark.parametrize(
    ("change", "verdicts"),
    [
        (lambda each: 1, ["supported", "supported"]),
        (lambda each: -4 * (each.attention and each.metric == "nnsk"), ["contradicted", None]),
        (lambda each: -2, ["supported", "contradicted"]),
    ],
)
def test_verdicts(change, verdicts):
    found = [row["verdict"] for row in claim_rows(as_printed(change))]
    assert found == [each or "inconclusive" for each in verdicts]


def test_unequal_recipes_test_no_claim():
    variants = {
        "with": {"options": {"metric": "htk"}, "learning_rate": 0.5},
        "without": {"options": {"metric": "htk", "attention": False}},
        "wide": {"backbones": ["wrn28"]},
    }
    study = saml(variants, datasets=["mini_imagenet"], train_episodes=100_000)
    for evaluation in study.evaluations:
        invent(evaluation, [30, 31] * 9, data=FULL_CUB)
    assert [row["verdict"] for row in claim_rows(study)] == ["not tested", "inconclusive"]


def test_a_study_of_both_papers_has_the_tables_and_claims_of_both():
    study = plan(methods=["proto_net", "saml"])
    assert [row["paper"] for row in claim_rows(study)] == ["guan"] * 7 + ["saml"] * 2
    assert "SAML" not in fragment(study, "published")
    assert fragment(study, "saml_table7").count("Cosine + attention") == 2


def test_the_spectral_bound_is_a_diagnostic():
    study = plan(methods=["saml"], losses=["cross_entropy"], bounds={"rho": 4})
    invent(study.evaluations[0])
    invent_measurement(study.measurements[0])
    row = bound_rows(study)[-1]
    # ‖X‖·√ln(2W²)·(2/ρ)·Πs·(Σ(b/s)^(2/3))^(3/2)
    capacity = 100 * 80 * np.log(2 * 10**8) ** 0.5 * 0.5 * 20**8 * 8**1.5 * 1000
    assert row["capacity"] == pytest.approx(capacity)
    assert (row["bound"], row["vacuous"], row["spectral_norm_8"]) == ("spectral", True, 20)
    assert "diagnostic" in row["holds_for"] and "A diagnostic" in fragment(study, "bounds")
