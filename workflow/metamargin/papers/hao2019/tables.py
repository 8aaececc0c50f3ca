"""The supplement's Tables 6 to 8: our accuracies beside the published ones."""

from collections.abc import Iterator, Sequence
from string import ascii_lowercase
from typing import NamedTuple

from metamargin.catalogue import CONV4, parts_of
from metamargin.papers.hao2019 import paper
from metamargin.papers.hao2019.paper import LOSS, METRICS, PAPER, QUOTED, WIDE, Variant, printed
from metamargin.planning.cells import Cell
from metamargin.planning.study import Study
from metamargin.report.grid import Grid
from metamargin.report.notes import budget_note, data_notes, rho_note
from metamargin.report.results import Estimate, results_of
from metamargin.report.tables import latex
from metamargin.report.tables.entries import typeset

SHOTS_ACROSS = 2
DATASETS = {"saml_table6": "mini_imagenet", "saml_table7": "cub", "saml_table8": "mini_imagenet"}


def cells_of(name: str, study: Study) -> list[Cell]:
    """Return SAML's cells on the dataset of one of the tables."""
    return [x for x in study.cells if x.dataset == DATASETS[name] and PAPER.has(study, x.method)]


def text(name: str, study: Study) -> str:
    """Return one of the tables as LaTeX."""
    return SamlTable(study, name).text()


class Line(NamedTuple):
    """A row of one of the tables."""

    title: str
    #: What was published, or would have been: a variant or a quoted method.
    subject: Variant | str
    #: The study's row, if it has one.
    method: str = ""
    loss: str = LOSS


class SamlTable:
    """One of the supplement's tables, filled in from a study."""

    def __init__(self, study: Study, name: str) -> None:
        self.study, self.name, self.dataset = study, name, DATASETS[name]
        self.grid, self.deep = Grid(cells_of(name, study)), name.endswith("8")
        self.variants = {
            method: variant
            for method, variant in paper.variants_of(study).items()
            if method in self.grid.methods and (variant.backbone != CONV4) == self.deep
        }
        self.ours = Grid([cell for cell in PAPER.cells(study) if cell.dataset == self.dataset])
        self.doubts: list[str] = []

    def text(self) -> str:
        """Return the table as LaTeX."""
        sections, tabulars = self._sections(), []
        for start in range(0, len(self.grid.shots), SHOTS_ACROSS):
            shots = self.grid.shots[start : start + SHOTS_ACROSS]
            rows = [[self._row(line, shots) for line in lines] for lines in sections]
            columns = ["Ours", "Published", "Diff."]
            groups = [(f"{self.study.settings['way']}-way {shot}-shot", columns) for shot in shots]
            tabulars.append(latex.tabular(["Method" if self.deep else "Metric"], groups, rows))
        subject = "with deeper backbones" if self.deep else "by metric, without and with attention"
        caption = (
            f"SAML's test accuracy (%) on {self.study.datasets[self.dataset].title}, {subject}, "
            f"beside Table {self.name[-1]} of the supplement of Hao et al. (2019)."
        )
        return latex.table(caption, f"tab:{self.study.label}-{self.name}", tabulars, self._notes())

    def _sections(self) -> list[list[Line]]:
        if self.deep:
            quoted = [Line(f"{title} (quoted)", title) for title in QUOTED]
            variants = dict.fromkeys([WIDE, *self.variants.values()])
            return [quoted, [line for each in variants for line in self._lines(each)]]
        return [
            [line for metric in METRICS for line in self._lines(Variant(metric, attention, CONV4))]
            for attention in (False, True)
        ]

    def _lines(self, variant: Variant) -> Iterator[Line]:
        title = METRICS[variant.metric] + (" + attention" if variant.attention else "")
        if self.deep:
            title = f"SAML, {'WRN-28' if variant.backbone == WIDE.backbone else variant.backbone}"
            title += "" if variant == WIDE else f", {variant.metric}"
            title += "" if variant.attention else ", no attention"
        methods = [method for method, own in self.variants.items() if own == variant]
        was_printed = any(key[:2] == (self.dataset, variant) for key in printed())
        if was_printed and not (methods and LOSS in self.grid.losses):
            yield Line(title, variant)
        for method in methods:
            for loss in self.grid.losses:
                details = [parts_of(method)[1]] if len(methods) > 1 else []
                details += [] if loss == LOSS else [self.grid.loss_titles[loss].lower()]
                aside = ", ".join(filter(None, details))
                yield Line(title + (f" ({aside})" if aside else ""), variant, method, loss)

    def _row(self, line: Line, shots: Sequence[int]) -> list[str]:
        entries = [latex.escape(line.title)]
        for shot in shots:
            ours = self.ours.entry(line.method, shot, line.loss)
            theirs = printed().get((self.dataset, line.subject, shot))
            if not theirs or line.loss != LOSS:
                entries += [typeset(ours), typeset(None), ""]
                continue
            mark = ""
            if theirs.doubt:
                self.doubts += [] if theirs.doubt in self.doubts else [theirs.doubt]
                mark = rf"\rlap{{$^{ascii_lowercase[self.doubts.index(theirs.doubt)]}$}}"
            gap = f"${ours.accuracy - theirs.accuracy:+.2f}$" if isinstance(ours, Estimate) else ""
            own = "" if line.subject in QUOTED else typeset(ours)
            entries += [own, typeset(theirs) + mark, gap]
        return entries

    def _notes(self) -> Iterator[str]:
        for mark, doubt in zip(ascii_lowercase, self.doubts, strict=False):
            yield f"({mark}) As printed, but we suspect a misprint: {doubt}."
        if self.deep:
            yield (
                "Quoted accuracies are other authors', as the supplement prints them; none was "
                "rerun. It does not say whether its WRN-28 has attention, or was pre-trained."
            )
        yield "A dash marks what the study leaves out, or what was not published."
        if not (cells := [cell for cell in self.grid.cells if cell.method in self.variants]):
            return
        results = results_of(cells)
        yield f"Ours are means with 95% intervals. {budget_note(cells)} {rho_note(results)}"
        yield from (other_data := data_notes(results))
        if differences := PAPER.differences(self.study, self.variants):
            yield f"The recipe is not that of the authors' code: {differences}."
        if other_data or differences:
            yield "Where data or recipe differ, a difference is no test of the paper."
        yield (
            "The attention formula is our reading. We choose checkpoints on validation classes; "
            "the authors' code chooses them on test classes, which raises its accuracies."
        )
