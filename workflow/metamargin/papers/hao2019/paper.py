"""SAML's variants, known by their settings, and the figures that its supplement prints."""

from dataclasses import dataclass
from functools import cache

from metamargin.catalogue import CONV4, SAML, WRN28, parts_of
from metamargin.planning.study import Study
from metamargin.report.published import rows_of_paper
from metamargin.report.results import Estimate

#: The loss behind every published figure.
LOSS = "cross_entropy"
METRICS = {"cosine": "Cosine", "gaussian": "Gaussian", "htk": "HTK", "nnrk": "NNRK", "nnsk": "NNSK"}


@dataclass(frozen=True)
class Variant:
    metric: str
    attention: bool
    backbone: str


#: The supplement does not say whether it has attention. We take it that it has.
WIDE = Variant("cosine", True, WRN28)
#: By their names in accuracies.csv.
PRINTED = {
    **{metric: Variant(metric, False, CONV4) for metric in ("htk", "nnrk", "nnsk")},
    **{f"{metric}_attention": Variant(metric, True, CONV4) for metric in ("htk", "nnrk", "nnsk")},
    "cosine_wrn28": WIDE,
}
#: The other methods of Table 8, likewise.
QUOTED = {
    "meta_sgd": "Meta-SGD",
    "snail": "SNAIL",
    "gidaris_komodakis": "Gidaris and Komodakis",
    "bauer_et_al": "Bauer et al.",
    "munkhdalai_et_al": "Munkhdalai et al.",
    "tadam": "TADAM",
    "qiao_et_al": "Qiao et al.",
    "leo": "LEO",
}


@dataclass(frozen=True)
class Printed(Estimate):
    #: Why we suspect a misprint, and whether that is of the accuracy or only of its interval.
    doubt: str = ""
    doubtful_accuracy: bool = False


@cache
def printed() -> dict[tuple[str, Variant | str, int], Printed]:
    """By dataset, variant or quoted method, and shot."""
    found = {}
    for row in rows_of_paper(SAML):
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
    """By the name of the study's row."""
    rows = {cell.method: study.settings_of(cell.method) for cell in study.cells}
    return {
        name: Variant(own["options"]["metric"], own["options"]["attention"], own["backbone"])
        for name, own in rows.items()
        if parts_of(name)[0] == SAML
    }
