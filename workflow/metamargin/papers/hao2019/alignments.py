"""The job that pictures a dataset's best model with regions, on its first test episode."""

from pathlib import Path

from PIL import Image

from metamargin.data.episodes import Episodes
from metamargin.data.splits import Split
from metamargin.inference.alignment import draw
from metamargin.inference.classifier import Classifier
from metamargin.papers.hao2019.paper import aligned_cells
from metamargin.planning.study import Study
from metamargin.report.results import Result, results_of

QUERIES = 3


def draw_alignments(study: Study, path: Path) -> None:
    """Draw the regions that the best model matches, for the dataset that `path` names."""
    best = max(results_of(aligned_cells(study)[path.stem]), key=_merit)
    test, cell = best.evaluation.test, best.cell
    subset = Split.open(Path(test.dataset.split)).subsets["test"]
    episodes = Episodes.load(Path(test.path))
    episode = {
        subset.class_of(queries[0]): [
            Image.fromarray(subset.store.images[row]) for row in (*rows, queries[0])
        ]
        for rows, queries in episodes.first_by_class()
        if len(queries)
    }
    classifier = Classifier(best.evaluation.model, trust_code=True)
    support = {name: images[:-1] for name, images in episode.items()}
    found = [(name, classifier.align(support, episode[name][-1])) for name in [*episode][:QUERIES]]
    note = (
        f"{cell.info.title}, {cell.loss_info.title.lower()}, {cell.shot}-shot. Each "
        "query (left) is beside the best example of the class that it was taken for."
    )
    draw(found, path, note)


def _merit(result: Result) -> tuple[bool, float]:
    """Without attention, there would be the same matrix twice."""
    options = result.evaluation.training.run.options
    return options.get("attention", True), result.validation_accuracy
