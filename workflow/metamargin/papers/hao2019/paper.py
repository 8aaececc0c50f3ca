"""SAML's recipe, its variants, and the accuracies that its supplement prints."""

from dataclasses import dataclass
from functools import cache

from metamargin.catalogue import CONV4
from metamargin.planning import Settings
from metamargin.planning.cells import Cell
from metamargin.planning.rows import Row
from metamargin.planning.study import Study
from metamargin.report.paper import Paper
from metamargin.report.results import Estimate
from metamargin.storage.naming import slug

#: The loss behind every published accuracy.
LOSS = "cross_entropy"
METRICS = {"cosine": "Cosine", "gaussian": "Gaussian", "htk": "HTK", "nnrk": "NNRK", "nnsk": "NNSK"}


class Hao(Paper):
    """The paper of SAML."""

    key, citation, claim_prefix = "saml", "Hao et al. (2019)", "S"
    methods, parts = ("saml",), (LOSS, CONV4, "wrn28")
    datasets = ("mini_imagenet", "cub")

    def recipe(self, row: Row) -> Settings:
        """Return the recipe of a row's variant. A deeper backbone's input size is unpublished."""
        variant = ("metric", "attention", *(["image_size"] if row.backbone != CONV4 else []))
        return RECIPE | {key: value for key, value in row.settings().items() if key in variant}

    def accuracy(self, study: Study, cell: Cell) -> Estimate | None:
        """Return the accuracy that the supplement gives for a cell's variant."""
        key = (cell.dataset, variants_of(study)[cell.method], cell.shot)
        return printed().get(key) if cell.loss == LOSS else None


PAPER = Hao()
RECIPE = PAPER.read("recipe.yaml")


@dataclass(frozen=True)
class Variant:
    """The settings by which the supplement tells its rows apart."""

    metric: str
    attention: bool
    backbone: str


#: The supplement does not say whether it has attention. We take it that it has.
WIDE = Variant("cosine", True, "wrn28")
#: By their names in accuracies.csv.
PRINTED = {
    **{metric: Variant(metric, False, CONV4) for metric in ("htk", "nnrk", "nnsk")},
    **{f"{metric}_attention": Variant(metric, True, CONV4) for metric in ("htk", "nnrk", "nnsk")},
    "cosine_wrn28": WIDE,
}
#: The other methods of Table 8, by their titles.
QUOTED = [*{row["method"]: None for row in PAPER.read("accuracies.csv") if not row["variant"]}]


@dataclass(frozen=True)
class Printed(Estimate):
    """A published accuracy, which may be a misprint."""

    #: Why we suspect a misprint, and whether that is of the accuracy or only of its interval.
    doubt: str = ""
    doubtful_accuracy: bool = False


@cache
def printed() -> dict[tuple[str, Variant | str, int], Printed]:
    """Return the supplement's accuracies, by dataset, variant or quoted method, and shot."""
    found = {}
    for row in PAPER.read("accuracies.csv"):
        subject = PRINTED.get(row["variant"], row["method"])
        kind, _, why = row["note"].partition(": ")
        found[row["dataset"], subject, int(row["shot"])] = Printed(
            float(row["accuracy"]),
            float(row["ci95"]),
            doubt=why if kind.startswith("suspected typo") else "",
            doubtful_accuracy=kind == "suspected typo",
        )
    return found


def variants_of(study: Study) -> dict[str, Variant]:
    """Return the variant of each of a study's rows of SAML."""
    rows = {cell.method: cell.row for cell in study.cells if PAPER.has(study, cell.method)}
    options = {name: row.options["method"] for name, row in rows.items()}
    return {
        name: Variant(options[name]["metric"], options[name]["attention"], row.backbone)
        for name, row in rows.items()
    }


def aligned_cells(study: Study) -> dict[str, list[Cell]]:
    """Return the cells whose methods match regions, by the name of their dataset's picture.

    Its number keeps apart datasets that have the same slug.
    """
    return {
        f"{number}-{slug(name)}": [x for x in study.cells if x.dataset == name and x.info.aligns]
        for number, name in enumerate(study.datasets, 1)
    }
