"""What a reader must know beside the numbers: the budget, and what is not as in the paper."""

from collections.abc import Iterable, Sequence
from typing import Any

from metamargin.catalogue import CONV4, SAML, parts_of
from metamargin.planning.cells import Cell
from metamargin.planning.study import Study
from metamargin.report.results import Result
from metamargin.wording import count

#: By layout: the paper's name for the data, its classes and its images.
PAPER_DATA = {"mini_imagenet": ("miniImageNet", 100, 60_000), "cub": ("CUB", 200, 11_788)}
SEEN_IN_IMAGENET = {
    "mini_imagenet": "the test classes",
    "cub": "some of the test classes and images",
}
#: The photographs of both datasets typically have a shorter side of over 330 pixels.
FULL_SIZE = 300
#: A record of what was published, which an edit to config.yaml must not change.
PAPER_RECIPE = {
    "way": 5,
    "query": 15,
    "image_size": 84,
    "augment": True,
    "learning_rate": 0.001,
    "test_episodes": 600,
}
PAPER_EPISODIC = {"train_episodes": 40_000}
PAPER_PRETRAINING = {"pretrain_epochs": 400, "pretrain_batch_size": 256}
#: That of SAML's code, since its supplement gives none.
SAML_RECIPE = {
    "way": 5,
    "train_way": 7,
    "query": 15,
    "image_size": 224,
    "augment": False,
    "learning_rate": 0.001,
    "halve_every": 20_000,
    "train_episodes": 100_000,
    "test_episodes": 6000,
}


def data_notes(results: Iterable[Result]) -> list[str]:
    notes = []
    for result in results:
        notes += store_notes(result.record["data"])
        pretrained, tested_on = result.evaluation.training.run.pretrained, result.record["data"][-1]
        if pretrained and tested_on["layout"] in SEEN_IN_IMAGENET:
            seen = SEEN_IN_IMAGENET[tested_on["layout"]]
            notes.append(f"Pretrained on ImageNet or the web, {pretrained.name} has seen {seen}.")
    return list(dict.fromkeys(notes))


def store_notes(stores: Iterable[dict[str, Any]]) -> list[str]:
    notes = []
    for facts in stores:
        if facts["layout"] == "glyphs":
            notes.append("A demonstration on rendered glyphs, not a benchmark.")
        if facts.get("shared_images"):
            copies = count(facts["shared_images"], "test image")
            notes.append(f"Also among the training or validation images: {copies}.")
        if facts.get("unreadable"):
            notes.append(
                f"Left out of {facts['name']}: {count(facts['unreadable'], 'unreadable image')}."
            )
        if facts["layout"] not in PAPER_DATA:
            continue
        title, classes, images = PAPER_DATA[facts["layout"]]
        for noun, paper in (("classes", classes), ("images", images)):
            if facts[noun] != paper:
                notes.append(
                    f"This copy of {title} has {facts[noun]:,} {noun}, not the paper's {paper:,}."
                )
                break
        if facts.get("own_split"):
            notes.append(f"The classes of {title} are not split as in the paper.")
        if facts["source_side"] < FULL_SIZE:
            notes.append(
                f"This copy of {title} is at {facts['source_side']} pixels, not at full size."
            )
    return list(dict.fromkeys(notes))


def recipe_differences(study: Study, method: str) -> list[str]:
    settings = study.settings_of(method)
    paper = PAPER_RECIPE | (PAPER_PRETRAINING if study.info(method).pretrains else PAPER_EPISODIC)
    if parts_of(method)[0] == SAML:
        paper = dict(SAML_RECIPE)
        if settings["backbone"] != CONV4:  # whose input size was not published
            del paper["image_size"]
    differences = [
        f"{key} is {str(settings.get(key, 'unset')).lower()}, not {str(value).lower()}"
        for key, value in paper.items()
        if settings.get(key) != value
    ]
    differences += [
        f"{key} is set"
        for key in ("train_way", "halve_every", "freeze_backbone")
        if settings.get(key) and key not in paper
    ]
    if not settings.get("test_crop", True):
        differences.append("test_crop is false")
    if settings["options"].get("first_order"):
        differences.append("first_order is set")
    return differences


def recipe_summary(study: Study, methods: Iterable[str]) -> str:
    """All their differences. One that only some of the methods have names those."""
    found = {method: recipe_differences(study, method) for method in methods}
    titles: dict[str, list[str]] = {}
    for method, differences in found.items():
        for difference in differences:
            titles.setdefault(difference, []).append(study.info(method).title)
    return "; ".join(
        difference if len(some) == len(found) else f"{difference} ({', '.join(some)})"
        for difference, some in titles.items()
    )


def budget_note(cells: Sequence[Cell]) -> str:
    titles: dict[str, dict[str, None]] = {}
    for cell in cells:
        info, budget = cell.info, cell.candidates[0].budget
        words = count(budget, "epoch" if info.pretrains else "episode")
        if info.episodes_per_update > 1:
            words = f"{count(budget, 'update')} on {budget * info.episodes_per_update:,} episodes"
        titles.setdefault(words, {})[info.title] = None
    usual = max(titles, key=lambda words: len(titles[words]))
    others = [f"{', '.join(titles[words])}: {words}" for words in titles if words != usual]
    return f"Trained for {usual}" + (f" ({'; '.join(others)})." if others else ".")


def rho_note(results: Sequence[Result]) -> str:
    results = [result for result in results if result.rho is not None]
    offered = {each.training.run.rho or 0 for result in results for each in result.cell.candidates}
    values = ", ".join(f"{rho:g}" for rho in sorted(offered))
    if any(len(result.cell.candidates) > 1 for result in results):
        return f"ρ is chosen on validation classes from {values}; summary.csv has each choice."
    return f"ρ = {values}{', by method' if len(offered) > 1 else ''}." if offered else ""
