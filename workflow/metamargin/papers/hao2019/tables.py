"""The supplement's Tables 6 to 8: our accuracies beside the published ones."""

from collections.abc import Iterator
from string import ascii_lowercase
from typing import NamedTuple

from metamargin.catalogue import CONV4, parts_of
from metamargin.papers.hao2019 import paper
from metamargin.papers.hao2019.paper import LOSS, METRICS, PAPER, QUOTED, WIDE, Variant, printed
from metamargin.planning.cells import Cell
from metamargin.planning.study import Study
from metamargin.report.grid import Grid
from metamargin.report.headings import task_title
from metamargin.report.notes import data_notes
from metamargin.report.results import Estimate
from metamargin.report.tables.table import Entry, Group, Number, Table, accuracy_entry

SHOTS_ACROSS = 2
DATASETS = {"saml_table6": "mini_imagenet", "saml_table7": "cub", "saml_table8": "mini_imagenet"}


def cells_of(name: str, study: Study) -> list[Cell]:
    """Return SAML's cells on the dataset of one of the tables."""
    return [x for x in study.cells if x.dataset == DATASETS[name] and PAPER.has(study, x.method)]


def saml_tables(name: str, study: Study) -> list[Table]:
    """Return the one table that has this name."""
    return [SamlTable(study, name).table()]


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

    def table(self) -> Table:
        """Return the table, with a note on each printed accuracy that we doubt."""
        sections = [[self._row(line) for line in lines] for lines in self._sections()]
        columns = ["Ours", "Published", "Diff."]
        groups = [Group(task_title(self.study, shot), columns) for shot in self.grid.shots]
        subject = "with deeper backbones" if self.deep else "by metric, without and with attention"
        caption = (
            f"SAML's test accuracy (%) on {self.study.datasets[self.dataset].title}, {subject}, "
            f"beside Table {self.name[-1]} of the supplement of Hao et al. (2019)."
        )
        stubs = ["Method" if self.deep else "Metric"]
        return Table(self.name, caption, stubs, groups, sections, [*self._notes()], SHOTS_ACROSS)

    def _sections(self) -> list[list[Line]]:
        if self.deep:
            quoted = [Line(f"{title} (quoted)", title) for title in QUOTED]
            variants = dict.fromkeys([WIDE, *self.variants.values()])
            return [quoted, [line for variant in variants for line in self._lines(variant)]]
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

    def _row(self, line: Line) -> list[Entry]:
        entries: list[Entry] = [line.title]
        for shot in self.grid.shots:
            ours = self.ours.entry(line.method, shot, line.loss)
            theirs = printed().get((self.dataset, line.subject, shot))
            if not theirs or line.loss != LOSS:
                entries += [accuracy_entry(ours), None, ""]
                continue
            mark = ""
            if theirs.doubt:
                self.doubts += [] if theirs.doubt in self.doubts else [theirs.doubt]
                mark = ascii_lowercase[self.doubts.index(theirs.doubt)]
            gap: Entry = ""
            if isinstance(ours, Estimate):
                gap = Number(ours.accuracy - theirs.accuracy, format="+.2f")
            own = "" if line.subject in QUOTED else accuracy_entry(ours)
            entries += [own, accuracy_entry(theirs, mark=mark), gap]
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
        grid = Grid(cells)
        yield "Ours are means with 95% intervals."
        yield from grid.notes()
        if differences := PAPER.differences(cells):
            yield f"The recipe is not that of the authors' code: {differences}."
        if data_notes(grid.results) or differences:
            yield "Where data or recipe differ, a difference is no test of the paper."
        yield (
            "The attention formula is our reading. We choose checkpoints on validation classes; "
            "the authors' code chooses them on test classes, which raises its accuracies."
        )
