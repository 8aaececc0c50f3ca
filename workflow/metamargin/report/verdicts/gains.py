"""What training gained over the untrained network, paired by seed and by episode."""

from typing import Any

from metamargin.catalogue import parts_of
from metamargin.planning.study import Study
from metamargin.report.results import estimate, finished, grouped, outcome
from metamargin.report.verdicts.comparisons import subtract
from metamargin.report.verdicts.statistics import paired

COLUMNS = (
    *("dataset", "method", "variant", "loss", "shot"),
    *("untrained", "trained", "gain", "low", "high"),
)


def gain_rows(study: Study) -> list[dict[str, Any]]:
    """A row for each entry of the tables whose seeds are all in, trained and untrained."""
    entries = grouped(
        zip(study.cells, study.untrained, strict=True),
        lambda pair: (pair[0].dataset, pair[0].method, pair[0].loss, pair[0].shot),
    )
    rows = []
    for (dataset, name, loss, shot), seeds in entries.items():
        after = finished(outcome(trained) for trained, _ in seeds)
        before = finished(outcome(untrained) for _, untrained in seeds)
        if len(after) < len(seeds) or len(before) < len(seeds):
            continue
        gain, (method, variant) = paired(subtract(after, before)), parts_of(name)
        rows.append(
            {
                "dataset": dataset,
                "method": method,
                "variant": variant,
                "loss": loss,
                "shot": shot,
                "untrained": estimate(before).accuracy,
                "trained": estimate(after).accuracy,
                "gain": gain.mean,
                "low": gain.mean - gain.half_width(),
                "high": gain.mean + gain.half_width(),
            }
        )
    return rows
