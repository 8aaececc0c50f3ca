"""A model's measurements, and every bound that they and its test episodes give."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, variance
from typing import Any

from metamargin.planning.cells import Cell
from metamargin.planning.jobs import Evaluation
from metamargin.planning.measurements import Measurement
from metamargin.planning.study import Study
from metamargin.report.declaration import Row
from metamargin.report.results import Result, results_of
from metamargin.report.summary import KEYS, identify
from metamargin.storage.files import read_record
from metamargin.theory import bounds
from metamargin.theory.certificates import certify
from metamargin.theory.related import spectral_capacity, spectral_terms

TERMS = ("empirical", "confidence_term", "tasks_term", "examples_term")
TRANSFER_BOUNDS = ("theorem_1", "theorem_1_surrogate", "covering", "theorem_2")
MEAN_LOSSES = [
    (part, role, loss)
    for part in ("train", "test")
    for role in ("support", "query")
    for loss in ("ramp", "multi_margin")
]
GAMMAS = ("gamma_task", "gamma_task_se", "gamma_all", "gamma_all_se")
LAYERS = range(1, 9)
COLUMNS = (
    *(*KEYS, "bound", "of", "value", "vacuous", "within_theory", *TERMS),
    *("delta", "episodes", "way", "m", "n", "ramp_rho", "b", "v", "c0", "assumed", "holds_for"),
    *map("_".join, MEAN_LOSSES),
    *("gap", "gap_ci95", "lowest_score", "highest_score"),
    *GAMMAS,
    *("capacity", "images", "data_norm", "width"),
    *(f"{norm}_norm_{layer}" for norm in ("spectral", "unit") for layer in LAYERS),
)
ENVIRONMENT = "new tasks, if all tasks are independent draws from one environment"
DIAGNOSTIC = "a diagnostic only: it is for a chain of layers on one distribution"
NO_CHAIN = "the relation matrix is one branch; no biases; the norms were fixed before training"
NOT_INDEPENDENT = "nothing, since the label of each test image depends on all the others"
OBSERVED_B = "b is the largest absolute score on training classes"


@dataclass(frozen=True)
class Measured:
    """What a measurement's record holds on one model."""

    job: Measurement
    budget: int
    #: What the job's file holds on this budget's model.
    record: dict[str, Any]
    #: What the stores hold.
    data: list[dict[str, Any]]

    @property
    def n(self) -> int | None:
        """Return the number of training tasks, or None for pre-training, which has none."""
        info = self.job.training.run.info
        return None if info.pretrains else self.budget * info.episodes_per_update

    def empirical(self, loss: str) -> list[float]:
        """Each training episode's mean loss on its m examples. With queries among them this is
        a proxy, since the theory's classifier is fitted to all m."""
        share = self.job.test.protocol.way * self.job.test.protocol.shot / self.job.examples
        support, query = (self.record["train"][role][loss] for role in ("support", "query"))
        return [
            share * one + (1 - share) * other for one, other in zip(support, query, strict=True)
        ]

    def gap(self) -> tuple[float, float]:
        """Return the ramp loss on test queries minus the empirical one, and its 95% half-width."""
        test, train = self.record["test"]["query"]["ramp"], self.empirical("ramp")
        spread = variance(test) / len(test) + variance(train) / len(train)
        return fmean(test) - fmean(train), 1.96 * math.sqrt(spread)

    def complexities(self) -> Row:
        """Return lower estimates of the Gaussian complexities, if the job made any.

        Noise on further tasks cannot lower the expected supremum of the sum, so Γ on j of n tasks,
        times j/n, is at most Γ_all.
        """
        if "complexity" not in self.record or not self.n:
            return {}
        found = self.record["complexity"]
        joint, tasks = found["joint"], found["joint_tasks"]
        if tasks > self.n:
            joint, tasks = found["task"], 1
        (task, task_se), (whole, whole_se) = found["task"], (x * tasks / self.n for x in joint)
        return dict(zip(GAMMAS, (max(task, 0), task_se, max(whole, 0), whole_se), strict=True))

    def terms(self, delta: float) -> dict[str, bounds.Terms]:
        """Return each bound's terms. There are none outside the theory, or with no tasks."""
        if not (self.job.training.run.info.within_theory and self.n):
            return {}
        task: Row = {"way": self.job.test.protocol.way, "m": self.job.examples, "n": self.n}
        task |= {"rho": self.job.rho, "delta": delta}
        vc: Row = task | {"b": self.record["b"], "v": self.job.settings.v}
        vc["c0"] = self.job.settings.c0
        ramp = min(1, fmean(self.empirical("ramp")))
        found = {
            "theorem_1": bounds.vc_terms(ramp, **vc),
            "theorem_1_surrogate": bounds.surrogate_terms(
                fmean(self.empirical("multi_margin")), **vc
            ),
            "covering": bounds.covering_terms(ramp, **vc),
        }
        if gammas := self.complexities():
            task |= {key: gammas[key] for key in ("gamma_all", "gamma_task")}
            found["theorem_2"] = bounds.gaussian_terms(ramp, **task)
        return found

    def facts(self) -> Row:
        """Return the columns that all of the model's rows share."""
        ranges = [role["score_range"] for role in self.record["train"].values()]
        gap, half_width = self.gap()
        return {
            **{"_".join(key): fmean(self.record[key[0]][key[1]][key[2]]) for key in MEAN_LOSSES},
            "gap": gap,
            "gap_ci95": half_width,
            "m": self.job.examples,
            "n": self.n,
            "ramp_rho": self.job.rho,
            "b": self.record["b"],
            "lowest_score": min(low for low, _ in ranges),
            "highest_score": max(high for _, high in ranges),
            **self.complexities(),
        }


def measured(study: Study, evaluation: Evaluation) -> Measured | None:
    """Return a model's measurement, or None if the study has none of it yet."""
    job = study.measurement_of(evaluation)
    if not job or not Path(job.path).exists():
        return None
    record = read_record(Path(job.path), "measurement")
    return Measured(
        job, evaluation.budget, record["models"][str(evaluation.budget)], record["data"]
    )


def measured_cells(study: Study) -> list[Cell]:
    """Return the cells whose models the study measures."""
    return [cell for cell in study.cells if study.measures(cell.method)]


def bound_rows(study: Study) -> list[Row]:
    """Return a row for each finished model and each bound."""
    rows = []
    for result in results_of(study.cells):
        found = measured(study, result.evaluation)
        shared = dict.fromkeys(COLUMNS) | identify(result.cell, result.rho)
        shared |= found.facts() if found else {}
        shared["way"] = result.way
        shared["within_theory"] = result.evaluation.training.run.info.within_theory
        own = [*_certificates(study, result, "error", [1 - x / 100 for x in result.accuracies])]
        if found:
            own += _certificates(study, result, "ramp", found.record["test"]["query"]["ramp"])
            own += _transfer_bounds(found, len(result.cell.candidates))
            own += [_spectral(found)] if "chain" in found.record else []
        for row in own:
            vacuous = None if row["value"] is None else row["value"] >= 1
            rows.append(shared | row | {"vacuous": vacuous})
    return rows


def _certificates(study: Study, result: Result, of: str, losses: Sequence[float]) -> Iterator[Row]:
    delta, mean, test = study.bounds.delta, fmean(losses), result.evaluation.test
    population = (
        f"{test.protocol.task_title} episodes drawn from these test classes and images of "
        f"{test.dataset.title}"
    )
    if test.protocol.by_image:
        population = f"this seed's examples, and images drawn as {test.dataset.title}'s test was"
    values = certify(mean, variance=variance(losses), episodes=len(losses), delta=delta)
    for name, value in values.items():
        row = {"bound": name, "of": of, "value": value, "delta": delta / len(values)}
        row |= {"empirical": mean, "confidence_term": value - mean}
        row |= {"episodes": len(losses), "holds_for": population}
        if test.protocol.by_image and result.evaluation.scorer.transductive:
            row |= {"value": None, "confidence_term": None, "holds_for": NOT_INDEPENDENT}
        yield row


def _transfer_bounds(found: Measured, candidates: int) -> Iterator[Row]:
    """The theorems fix ρ beforehand, so δ is shared among its candidates."""
    settings = found.job.settings
    delta = settings.delta / candidates
    terms = found.terms(delta)
    for name in TRANSFER_BOUNDS:
        row: Row = {"bound": name, "of": "ramp", "value": None}
        if name not in terms:
            within = found.job.training.run.info.within_theory
            yield row | {"holds_for": "not estimated" if within else "outside the theory"}
            continue
        row |= {"value": bounds.total(terms[name]), **terms[name], "delta": delta}
        row |= {"episodes": settings.episodes, "holds_for": ENVIRONMENT}
        if name == "theorem_2":
            yield row | {"assumed": f"the lower estimates of Γ are exact; {OBSERVED_B}"}
        else:
            assumed = f"v = {settings.v:g}; C0 = {settings.c0:g}; {OBSERVED_B}"
            yield row | {"v": settings.v, "c0": settings.c0, "assumed": assumed}


def _spectral(found: Measured) -> Row:
    """Its examples are the training images, and its loss is the ramp loss of their queries."""
    chain, settings = found.record["chain"], found.job.settings
    sizes = {"data_norm": chain["image_norm"] * math.sqrt(chain["images"]), "width": chain["width"]}
    norms = {key: chain[key] for key in ("spectral_norms", "unit_norms")}
    network: Row = {**norms, **sizes, "lipschitz": 2 / found.job.rho}
    loss = min(1, fmean(found.record["train"]["query"]["ramp"]))
    terms = spectral_terms(loss, **network, examples=chain["images"], delta=settings.delta)
    return {
        "bound": "spectral",
        "of": "ramp",
        "value": bounds.total(terms),
        **terms,
        **sizes,
        "capacity": spectral_capacity(**network),
        "images": chain["images"],
        "delta": settings.delta,
        "episodes": settings.episodes,
        "assumed": NO_CHAIN,
        "holds_for": DIAGNOSTIC,
        **{
            f"{name.removesuffix('s')}_{layer}": norm
            for name, own in norms.items()
            for layer, norm in zip(LAYERS, own, strict=True)
        },
    }
