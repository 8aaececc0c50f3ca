"""The paper's methods, its recipe, and the accuracies in its tables."""

from functools import cache

from metamargin.papers import papers
from metamargin.planning import Settings
from metamargin.planning.cells import Cell
from metamargin.planning.rows import Row
from metamargin.planning.study import Study
from metamargin.report.paper import Paper
from metamargin.report.results import Estimate


class Guan(Paper):
    """The paper whose recipe is the default, and so that of every row that no other paper has."""

    key, citation = "guan", "Guan et al. (2020)"
    methods = ("baseline_pp", "maml", "matching_net", "proto_net", "relation_net", "metaopt_net")
    parts = ("cross_entropy", "multi_margin", "conv4")
    datasets = ("mini_imagenet", "cub", "mini_to_cub")

    def recipe(self, row: Row) -> Settings:
        """Return the published settings of a row."""
        return RECIPE["all"] | RECIPE["pretraining" if row.info.pretrains else "episodic"]

    def accuracy(self, study: Study, cell: Cell) -> Estimate | None:
        """Return the accuracy that the tables give for a cell."""
        return published().get((cell.dataset, cell.method, cell.shot, cell.loss))

    def concerns(self, study: Study, row: str) -> bool:
        """Return whether no other paper has a row's method."""
        return not any(paper.has(study, row) for paper in papers() if paper is not self)


PAPER = Guan()
RECIPE = PAPER.read("recipe.yaml")


@cache
def published() -> dict[tuple[str, str, int, str], Estimate]:
    """Return the accuracies of Tables 1 to 4, by dataset, method, shot and loss."""
    found = {}
    for row in PAPER.read("accuracies.csv"):
        key = (row["dataset"], row["method"], int(row["shot"]), row["loss"])
        found[key] = Estimate(float(row["accuracy"]), float(row["ci95"]))
    return found
