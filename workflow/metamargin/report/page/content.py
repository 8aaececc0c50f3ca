"""What the page says. The template decides how it looks, and escapes all text."""

import re
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from metamargin.catalogue import name_of
from metamargin.fingerprint import training_fingerprint
from metamargin.planning.study import Study
from metamargin.report import contests, registry
from metamargin.report.grid import Grid, grids
from metamargin.report.marks import mark_notes, marked_title
from metamargin.report.notes import training_notes
from metamargin.report.page import pictures
from metamargin.report.paper import papers
from metamargin.report.results import Result, results_of
from metamargin.report.summary import row
from metamargin.report.tables.claims import claim_notes
from metamargin.runtime.project import PACKAGE
from metamargin.storage.files import write_text
from metamargin.wording import duration


def write_page(study: Study, path: Path) -> None:
    """Write a finished study's page, with the section of each report that has one."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(PACKAGE),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["duration"] = duration
    environment.globals |= {
        "study": study,
        "name_of": name_of,
        "marked_title": marked_title,
        "claim_notes": claim_notes,
        "anchors": re.compile(r'<h2 id="(\w+)"').findall,
        "picture": lambda name: pictures.figure(Path(study.folder, name)),
    }
    sections: dict[str, list[Markup]] = {"results": [], "papers": [], "images": []}
    for report in dict.fromkeys(registry.shown(study).values()):
        if report.section:
            template = environment.get_template(report.section)
            text = template.render(rows=report.rows(study) if report.rows else [])
            place = "papers" if report.after_figures else "results"
            sections["images" if report.needs_images else place].append(Markup(text))
    page = environment.get_template("report/page/page.html.j2")
    write_text(path, page.render(_content(study), sections=sections))


def _content(study: Study) -> dict[str, Any]:
    results, files = results_of(study.cells), registry.files(study, only_shown=True)
    # A run that several heads score is listed once, under its own method if that is in the study.
    first = {x.evaluation.model: x for x in sorted(results, key=lambda x: not x.evaluation.head)}
    runs = [row(each) | _flags(each) for each in first.values()]
    provenance = {
        repr(entry): entry
        for each in results
        for entry in [*each.record["training"]["provenance"], each.record["provenance"]]
    }
    return {
        "datasets": [_dataset(study, *each) for each in grids(study.cells).items()],
        "figures": [name for name in files if re.match(r"figures/.*png$", name)],
        "runs": list(runs),
        "provenance": list(provenance.values()),
        "settings": {key: value for key, value in study.settings.items() if key != "plugins"},
    }


def _flags(result: Result) -> dict[str, bool]:
    training = result.record["training"]
    code = training_fingerprint(result.evaluation.training.run)
    validates = not result.evaluation.training.run.info.pretrains
    return {
        "still_improving": validates and training["chosen_step"] == training["steps"] > 0,
        "outdated": any(each["code"] != code for each in training["provenance"]),
    }


def _dataset(study: Study, name: str, grid: Grid) -> dict[str, Any]:
    # Chosen by validation, like everything else.
    best = max(grid.results, key=lambda each: each.record["validation_accuracy"])
    quoted = {paper: paper.published(study, name) for paper in papers()}
    differences = (x.differences(study, (key[0] for key in own), name) for x, own in quoted.items())
    by_seed = study.settings.get("interval") == "seeds"
    spread = "± is the standard deviation over seeds."
    if not by_seed:
        episodes = study.settings["test_episodes"]
        spread = f"± is the 95% interval over {episodes:,} episodes. {grid.interval_note}"
    return {
        "published": {key: each for own in quoted.values() for key, each in own.items()},
        "other_recipe": "; ".join(filter(None, differences)),
        "title": study.datasets[name].title,
        "grid": grid,
        "by_seed": by_seed,
        "bold": contests.winners(study, grid.cells),
        "notes": [
            *(spread, contests.bold_note(study, grid.cells)),
            *(*mark_notes(study, grid), *training_notes(grid.cells)),
        ],
        "stores": best.record["data"],
        "curves": pictures.learning_curves(grid.results),
        "best": best,
        **pictures.gallery(best),
    }
