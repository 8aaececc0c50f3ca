"""What a reader must know beside the numbers: the data, the recipe, and what was chosen."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

from metamargin import datasets
from metamargin.catalogue import MethodInfo
from metamargin.data.class_names import USUAL_PROMPTS
from metamargin.planning.cells import Cell
from metamargin.report.results import Result, grouped, key_title, results_of, value_text
from metamargin.wording import count, series

#: The side that an image has, unless its dataset has another as a rule.
USUAL_SIZE = 84
#: Among fewer test images than this, which ones they are matters more than the episodes do.
FEW_IMAGES = 500


def data_notes(results: Iterable[Result]) -> list[str]:
    """Return what a reader must know about the images and the runs behind some results."""
    notes = []
    for result in results:
        pretrained = result.evaluation.training.run.pretrained
        notes += store_notes(result.record["data"], pretrained.name if pretrained else None)
        if result.predates_correction:
            notes.append(
                f"{result.cell.info.title} was trained by code that version "
                f"{result.cell.row.corrected_in} corrected. `metamargin retrain` trains it anew."
            )
        if result.diverged:
            shown = "so its best model from before then is shown"
            notes.append(f"{_title(result)} diverged with {result.settings}, {shown}.")
    return list(dict.fromkeys(notes))


def store_notes(stores: Sequence[dict[str, Any]], pretrained: str | None = None) -> list[str]:
    """Return the notes on a split's stores. The last is the one that is tested on."""
    notes = [note for facts in stores[:-1] for note in datasets.notes(facts)]
    if seen := stores[-1].get("seen_classes"):
        notes.append(
            f"Left out of the test classes of {stores[-1]['name']}: {seen:,} that the model was "
            "trained or validated on."
        )
    return list(dict.fromkeys(notes + datasets.notes(stores[-1], pretrained)))


def budget_note(cells: Sequence[Cell]) -> str:
    """Say how long the cells' runs train."""
    titles: dict[str, dict[str, None]] = {}
    for cell in cells:
        info, budget = cell.candidates[0].training.run.info, cell.candidates[0].budget
        words = count(budget, "epoch" if info.pretrains else "episode")
        if info.episodes_per_update > 1:
            words = f"{count(budget, 'update')} on {budget * info.episodes_per_update:,} episodes"
        if len(budgets := {job.budget for job in cell.candidates}) > 1:
            words = f"up to {count(max(budgets), 'epoch' if info.pretrains else 'update')}"
        titles.setdefault(words if any(budgets) else "no training", {})[cell.info.title] = None
    if titles.keys() == {"no training"}:
        return "Nothing is trained."
    usual = max(titles, key=lambda words: (words != "no training", len(titles[words])))
    others = [f"{', '.join(titles[words])}: {words}" for words in titles if words != usual]
    return f"Trained for {usual}" + (f" ({'; '.join(others)})." if others else ".")


def divergence_notes(results: Iterable[Result]) -> list[str]:
    """Name the candidates that lost by diverging."""
    lost = ((_title(result), settings) for result in results for settings in result.lost)
    return [f"{run} diverged with {x}, which is left out." for run, x in dict.fromkeys(lost)]


def _title(result: Result) -> str:
    return f"{result.cell.shot}-shot {result.cell.info.title}"


def rho_note(results: Sequence[Result]) -> str:
    """Say which ρ the results have, or were chosen from, unless `search` has it."""
    results = [result for result in results if result.rho is not None and "rho" not in result.point]
    offered = [{job.training.run.rho or 0 for job in result.cell.candidates} for result in results]
    values = ", ".join(f"{rho:g}" for rho in sorted(set().union(*offered)))
    if any(len(rhos) > 1 for rhos in offered):
        return f"ρ is chosen on validation classes from {values}; summary.csv has each choice."
    return f"ρ = {values}{', by method' if ',' in values else ''}." if values else ""


def search_note(results: Sequence[Result]) -> str:
    """Say which settings were chosen and from which values, with the choice if all made one."""
    offered: dict[str, dict[str, None]] = {}
    searched_for: dict[str, dict[str, None]] = {}
    taken: dict[str, None] = {}
    for cell in (result.cell for result in results):
        led = {key for point in cell.leader.points for key in point} if cell.leader else set()
        if cell.leader and led:
            taken[f"{cell.info.title} takes the values of {cell.leader.info.title}."] = None
        items = (item for point in cell.points for item in point.items())
        for key, value in (item for item in items if item[0] not in led):
            offered.setdefault(key, {})[value_text(value)] = None
            searched_for.setdefault(key, {})[cell.info.title] = None

    def describe(key: str) -> str:
        chosen = {value_text(result.point[key]) for result in results if key in result.point}
        choice = f" = {chosen.pop()}" if len(chosen) == 1 else ""
        return f"{key_title(key)}{choice} (from {', '.join(offered[key])})"

    by_methods = grouped(offered, lambda key: _for_some(searched_for[key], results))
    keys = "; ".join(series(map(describe, own)) + who for who, own in by_methods.items())
    over_seeds = any(len(result.cell.of_all_seeds) > 1 for result in results)
    mean = ", by the mean over seeds" if over_seeds else ""
    return " ".join([f"Chosen on {_validation(results)}{mean}: {keys}.", *taken]) if keys else ""


def _validation(results: Sequence[Result]) -> str:
    by_image = results[0].evaluation.validation.protocol.by_image
    return "each seed's validation images" if by_image else "validation classes"


def text_notes(results: Sequence[Result]) -> list[str]:
    """Say which prompts the class names were put in, and which options validation chose."""
    notes = []
    for result in (result for result in results if result.evaluation.scorer.uses_text):
        job = result.evaluation
        first, *others = job.test.dataset.prompts or USUAL_PROMPTS
        more = f", and {count(len(others), 'other')}" if others else ""
        notes.append(f"Class names are read in: {first.replace('{}', 'CLASS').rstrip('.')}{more}.")
        if chosen := " and ".join(result.record.get("chosen", ())):
            other = (
                f" of {job.validation.dataset.title}"
                if job.validation.dataset != job.test.dataset
                else ""
            )
            notes.append(f"{job.scorer.title}: {chosen} chosen on {_validation([result])}{other}.")
        elif not job.validation.count:
            notes.append("With no validation classes, no option is chosen.")
        if not (job.test.protocol.by_image or job.scorer.names_only):
            notes.append("Each image is seen in one view, unaugmented.")
    return list(dict.fromkeys(notes))


def recipe_notes(results: Sequence[Result]) -> list[str]:
    """Name the training crop, and any unusual image size, training way or starting weights."""
    titles: dict[str, dict[str, None]] = {}
    for result in results:
        job, title = result.evaluation, result.cell.info.title
        run, size = job.training.run, result.record["training"]["run"]["image_size"]
        layout = datasets.LAYOUTS.get(result.record["data"][0]["layout"])
        usual = layout.recipe.get("image_size", USUAL_SIZE) if layout else USUAL_SIZE
        tested = job.test.protocol
        way = f"{run.training_shape[0]}-way" if run.validate_every and job.budget else tested.title
        other_data = job.test.dataset != job.training.dataset
        crop = str(result.crop).replace("_", " ")
        if "transform" in (run.plugins or {}):
            crop = f"transform {result.crop}"
        origin = run.origin or (run.pretrained and run.pretrained.name)
        found = {
            f"Images have {size} pixels a side": size != usual,
            f"Training uses the {crop}": result.crop and job.budget,
            f"Training is {way}": way != tested.title,
            "Classes seen in training are not left out": other_data and not job.test.unseen_in,
            f"Weights start from {origin}": origin,
            f"The features are {run.info.title}'s": job.head and job.budget,
            f"Queries are unbalanced: Dirichlet({tested.imbalance or 0:g})": tested.imbalance,
        }
        for text in filter(found.get, found):
            titles.setdefault(text, {})[title] = None
    return [f"{text}{_for_some(some, results)}." for text, some in titles.items()]


def _for_some(titles: Collection[str], results: Sequence[Result]) -> str:
    """Name these methods, unless they are all that the results have."""
    everyone = len(titles) == len({result.cell.info.title for result in results})
    return "" if everyone else f" for {', '.join(titles)}"


def sample_note(results: Sequence[Result]) -> str:
    """Say how many classes and images the test episodes come from, and warn if they are few."""
    for result in (result for result in results if "classes" in result.record):
        classes, images = len(result.record["classes"]), sum(result.record["classes"].values())
        protocol = result.evaluation.test.protocol
        if protocol.by_image:
            return f"The test has {images:,} images of {classes:,} classes. {protocol.note}"
        text = f"The episodes come from {classes:,} test classes with {images:,} images."
        if classes < 2 * protocol.way or images < FEW_IMAGES:
            text += " That is few, so other classes may differ far beyond the intervals."
        return f"{text} {protocol.note}".strip()
    return ""


def marked_title(info: MethodInfo, *, dagger: bool) -> str:
    """Return a method's title, with ‡ if it is transductive.

    With `dagger`, it also gets † if the transfer bounds do not cover it.
    """
    title = f"{info.title}†" if dagger and not info.within_theory else info.title
    return f"{title}‡" if info.transductive else title


def accuracy_notes(
    cells: Sequence[Cell], methods: Collection[MethodInfo], *, dagger: bool, brief: bool = False
) -> list[str]:
    """Return the notes of every table of accuracies: on the data, the recipe and the marks.

    `methods` are those that label the cells' queries. Brief notes say only what is unusual.
    """
    results = results_of(cells)
    notes, recipe = data_notes(results), recipe_notes(results)
    if brief:
        notes += recipe
    else:
        notes += [sample_note(results), budget_note(cells), *recipe]
        notes += [search_note(results), rho_note(results), *divergence_notes(results)]
        notes += text_notes(results)
    if dagger and any(not info.within_theory for info in methods):
        notes.append("†Not covered by the paper's transfer bounds.")
    if any(info.transductive for info in methods):
        notes.append("‡Transductive: a query's label depends on the other queries.")
    if balanced := dict.fromkeys(info.title for info in methods if info.assumes_balance):
        verb = "assumes" if len(balanced) == 1 else "assume"
        notes.append(f"{series(balanced)} {verb} that every class has as many queries.")
    return [note for note in notes if note]


def merge_notes(parts: Sequence[Sequence[str]]) -> tuple[list[str], list[str]]:
    """Return a mark for each part of a table, and the table's notes, given those of each part.

    Notes that hold for every part come first. A part with no others has an empty mark.
    """
    shared = [note for note in parts[0] if all(note in part for part in parts)]
    others = [" ".join(note for note in part if note not in shared) for part in parts]
    marks = {text: str(i) for i, text in enumerate(dict.fromkeys(filter(None, others)), 1)}
    footnotes = [f"({mark}) {text}" for text, mark in marks.items()]
    return [marks.get(text, "") for text in others], shared + footnotes
