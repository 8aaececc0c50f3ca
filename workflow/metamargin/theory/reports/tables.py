"""Each dataset's tables of certificates, of measurements and of the transfer bounds."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from statistics import fmean

from metamargin.catalogue import name_of, parts_of
from metamargin.planning.study import Study
from metamargin.report.declaration import Row
from metamargin.report.grid import Grid, dagger_note
from metamargin.report.notes import data_notes
from metamargin.report.results import Gap, grouped
from metamargin.report.tables import latex
from metamargin.report.tables.entries import method_label
from metamargin.storage.naming import slug
from metamargin.theory.reports.rows import LAYERS, OBSERVED_B, TERMS, bound_rows

INITIALS = {"cross_entropy": "CE", "multi_margin": "MM"}

Groups = Sequence[tuple[str, Sequence[str]]]


class Seeds:
    """The rows of one method, shot and loss."""

    def __init__(self, rows: Sequence[Row]) -> None:
        # A mean must not be over fewer seeds than the table says.
        unmeasured = any(row["gap"] is None for row in rows)
        self.rows = [row for row in rows if row["of"] == "error"] if unmeasured else rows

    @property
    def why_no_bound(self) -> str:
        """Return the words that stand in for a missing transfer bound."""
        reasons = (row["holds_for"] for row in self.rows if row["bound"] == "theorem_1")
        return next(reasons, Gap.PENDING.value)

    def values(self, column: str, bound: str = "theorem_1", of: str = "ramp") -> list[float]:
        """Return each seed's value in a column of one bound."""
        rows = (row for row in self.rows if (row["bound"], row["of"]) == (bound, of))
        return [row[column] for row in rows if row[column] is not None]

    def mean(self, column: str, bound: str = "theorem_1") -> str:
        """Return a column's mean over the seeds, as LaTeX."""
        values = self.values(column, bound)
        return _number(fmean(values)) if values else "--"

    def bound(self, name: str) -> str:
        """Return a bound's mean as LaTeX, starred if it is vacuous."""
        values = self.values("value", name)
        vacuous = values and fmean(values) >= 1
        return self.mean("value", name) + (r"\rlap{$^*$}" if vacuous else "")


class BoundTables:
    """The tables of one dataset."""

    def __init__(self, study: Study, dataset: str, rows: Sequence[Row]) -> None:
        self.study, self.dataset, self.settings = study, dataset, study.settings["bounds"]
        self.title = study.datasets[dataset].title
        self.grid = Grid([cell for cell in study.cells if cell.dataset == dataset])
        own = (row for row in rows if row["dataset"] == dataset)
        self.rows = grouped(
            own, lambda row: (name_of(row["method"], row["variant"]), row["shot"], row["loss"])
        )
        self.measured = list(filter(study.measures, self.grid.methods))

    def all(self) -> list[str]:
        """Return each table that the dataset has, as LaTeX."""
        more = (self._measurements, self._theorem_1, self._other_bounds) if self.measured else ()
        return [self._certificates(), *(table() for table in more), *self._spectral()]

    def _certificates(self) -> str:
        def entries(seeds: Seeds) -> list[str]:
            found = []
            for of in ("error", "ramp"):
                both = [seeds.values("value", name, of) for name in ("binomial_kl", "bernstein")]
                columns = [seeds.values("empirical", "bernstein", of), *both, [*map(min, *both)]]
                means = [fmean(each) if each else None for each in columns]
                found += ["--" if x is None else f"${100 * x:.2f}$" for x in means]
            return found

        columns = ["Measured", "KL", "Bern.", "Certified"]
        caption = (
            f"Held-out certificates on {self.title}, in percent, from "
            f"{self.study.settings['test_episodes']:,} test episodes."
        )
        note = (
            f"With probability {1 - self.settings['delta']:g}, a model's expected loss is at most "
            "the certified one: the smaller of the binomial KL and empirical Bernstein bounds, "
            "each at δ/2; 100 or more is vacuous. That holds for episodes drawn in this way from "
            "these test classes and images, and says nothing of others."
        )
        if any(rows[0]["gap"] is None for rows in self.rows.values()):
            note += " A dash marks a ramp loss that has not been measured."
        groups = [("Error", columns), ("Ramp loss", columns)]
        return self._table("certificates", caption, groups, entries, note, [*self.grid.methods])

    def _measurements(self) -> str:
        def entries(seeds: Seeds) -> list[str] | str:
            if not seeds.values("gap"):
                return Gap.PENDING.value
            losses = [
                seeds.mean(f"{part}_{role}_{loss}")
                for loss in ("ramp", "multi_margin")
                for part in ("train", "test")
                for role in ("support", "query")
            ]
            gap, half_width = (fmean(seeds.values(key)) for key in ("gap", "gap_ci95"))
            return [
                f"${fmean(seeds.values('ramp_rho')):.3g}$",
                *losses,
                rf"${gap:+.3f} \pm {half_width:.3f}$",
            ]

        headings = [rf"$\{x}$, {part}" for x in ("Phi", "Psi") for part in ("training", "test")]
        groups = [("", [r"$\rho$"]), *((x, ["Supp.", "Query"]) for x in headings), ("", ["Gap"])]
        caption = f"Ramp (Φ) and multi-margin (Ψ) losses of the frozen models on {self.title}."
        note = (
            f"Training losses are from {self.settings['episodes']:,} episodes of training classes. "
            "The gap, with its 95% interval, is Φ on test queries minus the empirical Φ, which is "
            + (
                "the mean over support and queries: a proxy, since only the support is fitted."
                if self.settings["examples"] == "all"
                else "that of the training support."
            )
        )
        return self._table("measurements", caption, groups, entries, note)

    def _theorem_1(self) -> str:
        def entries(seeds: Seeds) -> list[str] | str:
            if not seeds.values("value"):
                return seeds.why_no_bound
            sizes = [f"{seeds.values(key)[0]:,}" for key in "mn"]
            return [*sizes, seeds.mean("b"), *map(seeds.mean, TERMS), seeds.bound("theorem_1")]

        terms = [r"$\hat\Phi$", r"$c/\sqrt n$", r"$A/\sqrt n$", r"$A/\sqrt m$"]
        groups = [("", ["$m$", "$n$", "$b$"]), ("Terms", terms), ("", ["Bound"])]
        caption = f"Theorem 1's bound on the ramp risk on {self.title}, term by term."
        return self._table("theorem1", caption, groups, entries, self._assumptions())

    def _other_bounds(self) -> str:
        def entries(seeds: Seeds) -> list[str] | str:
            if not seeds.values("value"):
                return seeds.why_no_bound
            gamma = rf"{seeds.mean('gamma_task')} $\pm$ {seeds.mean('gamma_task_se')}"
            return [
                seeds.mean("empirical", "theorem_1_surrogate"),
                *map(seeds.bound, ("theorem_1_surrogate", "covering")),
                gamma if seeds.values("gamma_task") else "--",
                *(seeds.mean(term, "theorem_2") for term in ("tasks_term", "examples_term")),
                seeds.bound("theorem_2"),
            ]

        groups = [
            ("Surrogate", [r"$(k{-}1)\hat\Psi$", "Bound"]),
            ("Covering", ["Bound"]),
            ("Theorem 2, lower estimate", [r"$\Gamma_\mathrm{task}$", "Tasks", "Examples", "Sum"]),
        ]
        note = (
            f"{self._assumptions()} The Gaussian complexities Γ are lower estimates by gradient "
            "ascent (± a standard error), so Theorem 2's sum certifies nothing. It adds its two "
            "terms here to Theorem 1's first two. Γ is estimated on Conv-4 alone."
        )
        caption = f"The other transfer bounds on {self.title}."
        return self._table("bounds", caption, groups, entries, note)

    def _spectral(self) -> list[str]:
        found = {key[0] for key, rows in self.rows.items() if any(row["capacity"] for row in rows)}
        if not (methods := [method for method in self.measured if method in found]):
            return []

        def norms(seeds: Seeds, kind: str) -> list[str] | str:
            if not seeds.values("capacity", "spectral"):
                return Gap.PENDING.value
            return [seeds.mean(f"{kind}_norm_{layer}", "spectral") for layer in LAYERS]

        def with_bound(seeds: Seeds) -> list[str] | str:
            if isinstance(layers := norms(seeds, "spectral"), str):
                return layers
            return [*layers, seeds.mean("capacity", "spectral"), seeds.bound("spectral")]

        def groups(symbol: str) -> Groups:
            columns = [f"${symbol}_{layer}$" for layer in LAYERS]
            return [("Convolutions", columns[:4]), ("MLP", columns[4:])]

        images = next(row["images"] for rows in self.rows.values() for row in rows if row["images"])
        caption = f"A diagnostic: the spectral-norm bound on {self.title}, and each layer's norm."
        folding = "Those of convolutions are upper bounds, with the normalisation's scales in them."
        note = (
            f"The norms are spectral. {folding} * marks a vacuous bound; the formula has no value "
            f"once 3R reaches the {images:,} training images. It guarantees nothing here: SAML is "
            "no chain of layers, biases are left out, and test classes are another distribution."
        )
        columns = [*groups("s"), ("", ["$R$", "Bound"])]
        first = self._table("spectral", caption, columns, with_bound, note, methods)
        caption = f"The same diagnostic's other norms on {self.title}."
        note = f"Each is the sum, over a layer's units, of their weights' norms. {folding}"
        units = partial(norms, kind="unit")
        return [first, self._table("unit-norms", caption, groups("b"), units, note, methods)]

    def _assumptions(self) -> str:
        return (
            f"* marks a vacuous bound: 1 or more. Assumed: v = {self.settings['v']:g} and C0 = "
            f"{self.settings['c0']:g}, neither of which is known; {OBSERVED_B}; δ = "
            f"{self.settings['delta']:g}, shared among the candidates for ρ."
        )

    def _table(
        self,
        name: str,
        caption: str,
        groups: Groups,
        entries: Callable[[Seeds], list[str] | str],
        note: str,
        methods: Sequence[str] = (),
    ) -> str:
        """Of `methods`, or else the measured ones. `entries` gives a row, or why there is none."""
        grid, width = self.grid, sum(len(columns) for _, columns in groups)
        methods = methods or self.measured

        def line(method: str, shot: int, loss: str) -> list[str]:
            state, rows = grid.entry(method, shot, loss), self.rows.get((method, shot, loss), [])
            found = state.value if isinstance(state, Gap) else entries(Seeds(rows))
            if isinstance(found, str):
                found = [rf"\multicolumn{{{width}}}{{c}}{{\emph{{{found}}}}}"]
            return [str(shot), latex.escape(INITIALS.get(loss, loss)), *found]

        sections = []
        for method in methods:
            shots = sorted(self.study.settings_of(method)["shots"])
            lines = [line(method, shot, loss) for shot in shots for loss in grid.losses]
            labels = [_narrow_label(self.study, method), *[""] * (len(lines) - 1)]
            sections.append([[label, *each] for label, each in zip(labels, lines, strict=True)])
        seeds = len(grid.seeds)
        means = f"Values are means over {seeds} seeds; bounds.csv has each model's own."
        key = (
            f"{INITIALS[x]}: {grid.loss_titles[x].lower()}." for x in grid.losses if x in INITIALS
        )
        notes = [*data_notes(grid.results), *key, note, means if seeds > 1 else ""]
        notes.append(dagger_note(map(self.study.info, methods)))
        tabular = latex.tabular(["Method", "$s$", "Loss"], groups, sections)
        return latex.table(
            caption, f"tab:{self.study.label}-{name}-{slug(self.dataset)}", [tabular], notes
        )


def bound_tables(study: Study) -> str:
    """Return every dataset's tables of bounds."""
    rows = bound_rows(study)
    datasets = dict.fromkeys(cell.dataset for cell in study.cells)
    return "\n".join(table for name in datasets for table in BoundTables(study, name, rows).all())


def _narrow_label(study: Study, method: str) -> str:
    """These tables have no room for a variant's name at full size."""
    name, variant = parts_of(method)
    aside = rf" {{\scriptsize {latex.escape(variant)}}}" if variant else ""
    return method_label(study.info(name)) + aside


def _number(value: float) -> str:
    """Three decimals below 1, and about three digits above."""
    if math.isinf(value):
        return r"$\infty$"
    if value >= 1e5:
        mantissa, _, power = f"{value:.1e}".partition("e")
        return rf"${mantissa}{{\cdot}}10^{{{int(power)}}}$"
    decimals = 3 if value < 1 else max(0, 2 - int(math.log10(value)))
    return f"${value:,.{decimals}f}$".replace(",", "{,}")
