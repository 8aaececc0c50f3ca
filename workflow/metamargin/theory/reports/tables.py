"""Each dataset's tables of certificates, of measurements and of the transfer bounds."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean

from metamargin.catalogue import name_of, parts_of
from metamargin.planning.study import Study
from metamargin.report.declaration import Row
from metamargin.report.grid import Grid
from metamargin.report.headings import episodes_title
from metamargin.report.notes import marked_title
from metamargin.report.results import Gap, grouped
from metamargin.report.tables.table import Entry, Group, Math, Number, Span, Table, Text, section
from metamargin.storage.naming import slug
from metamargin.theory.reports.rows import LAYERS, OBSERVED_B, TERMS, bound_rows

INITIALS = {"cross_entropy": "CE", "multi_margin": "MM"}
PENDING = Span(Gap.PENDING.value)
FOR_EPISODES = (
    "That holds for episodes drawn in this way from these test classes and images, and says "
    "nothing of others."
)
FOR_IMAGES = (
    "That holds for a seed's own examples, and images drawn as the test images were. A "
    "transductive method has none, since its labels depend on one another."
)


class Seeds:
    """The rows of one method, shot and loss."""

    def __init__(self, rows: Sequence[Row]) -> None:
        # A mean must not be over fewer seeds than the table says.
        unmeasured = any(row["gap"] is None for row in rows)
        self.rows = [row for row in rows if row["of"] == "error"] if unmeasured else rows

    @property
    def why_no_bound(self) -> Span:
        """Return the words that stand in for a missing transfer bound."""
        reasons = (row["holds_for"] for row in self.rows if row["bound"] == "theorem_1")
        return next(map(Span, reasons), PENDING)

    def values(self, column: str, bound: str = "theorem_1", of: str = "ramp") -> list[float]:
        """Return each seed's value in a column of one bound."""
        rows = (row for row in self.rows if (row["bound"], row["of"]) == (bound, of))
        return [row[column] for row in rows if row[column] is not None]

    def mean(self, column: str, bound: str = "theorem_1") -> Number | None:
        """Return a column's mean over the seeds."""
        values = self.values(column, bound)
        return Number(fmean(values), format=None) if values else None

    def bound(self, name: str) -> Number | None:
        """Return a bound's mean, starred if it is vacuous."""
        mean = self.mean("value", name)
        return replace(mean, mark="*") if mean and mean.value >= 1 else mean


class BoundTables:
    """The tables of one dataset."""

    def __init__(self, study: Study, dataset: str, rows: Sequence[Row]) -> None:
        self.study, self.dataset, self.settings = study, dataset, study.bounds
        self.title = study.datasets[dataset].title
        self.grid = Grid([cell for cell in study.cells if cell.dataset == dataset])
        own = (row for row in rows if row["dataset"] == dataset)
        self.rows = grouped(
            own, lambda row: (name_of(row["method"], row["variant"]), row["shot"], row["loss"])
        )
        self.measured = list(filter(study.measures, self.grid.methods))

    def all(self) -> list[Table]:
        """Return each table that the dataset has."""
        more = (self._measurements, self._theorem_1, self._other_bounds) if self.measured else ()
        return [self._certificates(), *(table() for table in more), *self._spectral()]

    def _certificates(self) -> Table:
        def entries(seeds: Seeds) -> list[Entry]:
            found: list[Entry] = []
            for of in ("error", "ramp"):
                both = [seeds.values("value", name, of) for name in ("binomial_kl", "bernstein")]
                columns = [seeds.values("empirical", "bernstein", of), *both, [*map(min, *both)]]
                found += [Number(100 * fmean(values)) if values else None for values in columns]
            return found

        columns = ["Measured", "KL", "Bern.", "Certified"]
        episodes = episodes_title(self.study)
        caption = f"Held-out certificates on {self.title}, in percent, from {episodes}."
        note = (
            f"With probability {1 - self.settings.delta:g}, a model's expected loss is at most "
            "the certified one: the smaller of the binomial KL and empirical Bernstein bounds, "
            "each at δ/2; 100 or more is vacuous. "
        )
        note += FOR_IMAGES if self.study.cells[0].row.protocol.by_image else FOR_EPISODES
        if any(rows[0]["gap"] is None for rows in self.rows.values()):
            note += " A dash marks a ramp loss that has not been measured."
        groups = [Group("Error", columns), Group("Ramp loss", columns)]
        return self._table("certificates", caption, groups, entries, note, [*self.grid.methods])

    def _measurements(self) -> Table:
        def entries(seeds: Seeds) -> list[Entry]:
            if not seeds.values("gap"):
                return [PENDING]
            losses = [
                seeds.mean(f"{part}_{role}_{loss}")
                for loss in ("ramp", "multi_margin")
                for part in ("train", "test")
                for role in ("support", "query")
            ]
            gap, half_width = (fmean(seeds.values(key)) for key in ("gap", "gap_ci95"))
            rho = Number(fmean(seeds.values("ramp_rho")), format=".3g")
            return [rho, *losses, Number(gap, half_width, "+.3f")]

        headings = [f"{loss}, {part}" for loss in "ΦΨ" for part in ("training", "test")]
        losses = [Group(heading, ["Supp.", "Query"]) for heading in headings]
        groups = [Group("", ["ρ"]), *losses, Group("", ["Gap"])]
        caption = f"Ramp (Φ) and multi-margin (Ψ) losses of the frozen models on {self.title}."
        note = (
            f"Training losses are from {self.settings.episodes:,} episodes of training classes. "
            "The gap, with its 95% interval, is Φ on test queries minus the empirical Φ, which is "
            + (
                "the mean over support and queries: a proxy, since only the support is fitted."
                if self.settings.examples == "all"
                else "that of the training support."
            )
        )
        return self._table("measurements", caption, groups, entries, note)

    def _theorem_1(self) -> Table:
        def entries(seeds: Seeds) -> list[Entry]:
            if not seeds.values("value"):
                return [seeds.why_no_bound]
            sizes = [f"{seeds.values(key)[0]:,}" for key in "mn"]
            return [*sizes, seeds.mean("b"), *map(seeds.mean, TERMS), seeds.bound("theorem_1")]

        roots = [Math(f"{top}/√{root}", rf"{top}/\sqrt {root}") for top, root in ("cn", "An", "Am")]
        terms = Group("Terms", [Math("Φ̂", r"\hat\Phi"), *roots])
        groups = [Group("", [Math("m"), Math("n"), Math("b")]), terms, Group("", ["Bound"])]
        caption = f"Theorem 1's bound on the ramp risk on {self.title}, term by term."
        return self._table("theorem1", caption, groups, entries, self._assumptions())

    def _other_bounds(self) -> Table:
        def entries(seeds: Seeds) -> list[Entry]:
            if not seeds.values("value"):
                return [seeds.why_no_bound]
            gamma, error = seeds.mean("gamma_task"), seeds.mean("gamma_task_se")
            return [
                seeds.mean("empirical", "theorem_1_surrogate"),
                *map(seeds.bound, ("theorem_1_surrogate", "covering")),
                replace(gamma, spread=error.value) if gamma and error else None,
                *(seeds.mean(term, "theorem_2") for term in ("tasks_term", "examples_term")),
                seeds.bound("theorem_2"),
            ]

        gamma_task = Math("Γ task", r"\Gamma_\mathrm{task}")
        groups = [
            Group("Surrogate", [Math("(k−1)Ψ̂", r"(k{-}1)\hat\Psi"), "Bound"]),
            Group("Covering", ["Bound"]),
            Group("Theorem 2, lower estimate", [gamma_task, "Tasks", "Examples", "Sum"]),
        ]
        note = (
            f"{self._assumptions()} The Gaussian complexities Γ are lower estimates by gradient "
            "ascent (± a standard error), so Theorem 2's sum certifies nothing. It adds its two "
            "terms here to Theorem 1's first two. Γ is estimated on Conv-4 alone."
        )
        caption = f"The other transfer bounds on {self.title}."
        return self._table("bounds", caption, groups, entries, note)

    def _spectral(self) -> list[Table]:
        found = {key[0] for key, rows in self.rows.items() if any(row["capacity"] for row in rows)}
        if not (methods := [method for method in self.measured if method in found]):
            return []

        def norms(seeds: Seeds, kind: str) -> list[Entry]:
            if not seeds.values("capacity", "spectral"):
                return [PENDING]
            return [seeds.mean(f"{kind}_norm_{layer}", "spectral") for layer in LAYERS]

        def with_bound(seeds: Seeds) -> list[Entry]:
            if (layers := norms(seeds, "spectral")) == [PENDING]:
                return layers
            return [*layers, seeds.mean("capacity", "spectral"), seeds.bound("spectral")]

        def groups(symbol: str) -> list[Group]:
            columns = [Math(f"{symbol}{layer}", f"{symbol}_{layer}") for layer in LAYERS]
            return [Group("Convolutions", columns[:4]), Group("MLP", columns[4:])]

        images = next(row["images"] for rows in self.rows.values() for row in rows if row["images"])
        caption = f"A diagnostic: the spectral-norm bound on {self.title}, and each layer's norm."
        folding = "Those of convolutions are upper bounds, with the normalisation's scales in them."
        note = (
            f"The norms are spectral. {folding} * marks a vacuous bound; the formula has no value "
            f"once 3R reaches the {images:,} training images. It guarantees nothing here: SAML is "
            "no chain of layers, biases are left out, and test classes are another distribution."
        )
        columns = [*groups("s"), Group("", [Math("R"), "Bound"])]
        first = self._table("spectral", caption, columns, with_bound, note, methods)
        caption = f"The same diagnostic's other norms on {self.title}."
        note = f"Each is the sum, over a layer's units, of their weights' norms. {folding}"
        units = partial(norms, kind="unit")
        return [first, self._table("unit-norms", caption, groups("b"), units, note, methods)]

    def _assumptions(self) -> str:
        return (
            f"* marks a vacuous bound: 1 or more. Assumed: v = {self.settings.v:g} and C0 = "
            f"{self.settings.c0:g}, neither of which is known; {OBSERVED_B}; δ = "
            f"{self.settings.delta:g}, shared among the candidates for ρ."
        )

    def _table(
        self,
        name: str,
        caption: str,
        groups: Sequence[Group],
        entries: Callable[[Seeds], list[Entry]],
        note: str,
        methods: Sequence[str] = (),
    ) -> Table:
        """Return a table of `methods`, or else of the measured ones. `entries` fills a row."""
        methods = methods or self.measured
        grid = Grid([cell for cell in self.grid.cells if cell.method in methods], dagger=True)

        def row(method: str, shot: int, loss: str) -> list[Entry]:
            state, rows = grid.entry(method, shot, loss), self.rows.get((method, shot, loss), [])
            found = [Span(state.value)] if isinstance(state, Gap) else entries(Seeds(rows))
            return [str(shot), INITIALS.get(loss, loss), *found]

        sections = []
        for method in methods:
            shots = self.study.shots_of(method)
            rows = (row(method, shot, loss) for shot in shots for loss in grid.losses)
            sections.append(section(_narrow_title(self.study, method), rows))
        seeds = len(grid.seeds)
        means = f"Values are means over {seeds} seeds; bounds.csv has each model's own."
        key = (
            f"{INITIALS[x]}: {grid.loss_titles[x].lower()}." for x in grid.losses if x in INITIALS
        )
        notes = [*grid.notes(brief=True), *key, note, means if seeds > 1 else ""]
        stubs: list[Entry] = ["Method", Math("s"), "Loss"]
        return Table(f"{name}-{slug(self.dataset)}", caption, stubs, groups, sections, notes)


def bound_tables(study: Study) -> list[Table]:
    """Return every dataset's tables of bounds."""
    rows = bound_rows(study)
    datasets = dict.fromkeys(cell.dataset for cell in study.cells)
    return [table for name in datasets for table in BoundTables(study, name, rows).all()]


def _narrow_title(study: Study, method: str) -> Text:
    """Return a method's title with its variant in small type, since these tables are wide."""
    name, variant = parts_of(method)
    info = replace(study.info(method), title=study.info(name).title)
    return Text(marked_title(info, dagger=True), aside=variant or "")
