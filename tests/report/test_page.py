import re
from pathlib import Path

import pytest

from metamargin.data.episodes import Episodes, save_groups
from metamargin.data.splits import Split
from metamargin.evaluation.job import evaluate
from metamargin.outputs import registry
from metamargin.outputs.page.content import write_page
from metamargin.papers.hao2019.alignments import draw_alignments
from metamargin.storage.files import read_record, write_record
from tests.report.invented import plan
from tests.small import CPU, SHAPE, trainer, write_class_folders, write_small_split

pytestmark = pytest.mark.usefixtures("workdir")

NAME = '<script>"R&D"'


def trained_study():
    write_class_folders(Path("photos"))
    study = plan(
        config={"datasets": {NAME: {"source": "photos"}}},
        **{"datasets": [NAME], "methods": ["saml"], "losses": ["cross_entropy"], "shots": [2]},
        **{"way": 3, "query": 2, "image_size": 30, "train_episodes": 2, "validate_every": 1},
        **{"validation_episodes": 2, "test_episodes": 2, "bounds": {"methods": []}},
    )
    (job,) = study.evaluations
    split = Split.open(write_small_split(Path(job.test.dataset.split).parent))
    validation, test = (Episodes.draw(split, part, SHAPE, 2) for part in ("validation", "test"))
    save_groups([test], Path(job.test.path))
    trainer(job.training.run, Path(job.training.folder), split).train_to([2])
    evaluate(Path(job.model), split, [validation], [test], {}, CPU, Path(job.path))
    return study, Path(job.path)


def test_the_page_is_whole_escaped_and_flags_what_it_should():
    study, evaluation = trained_study()
    (picture,) = (Path(each) for each in registry.outputs(study) if "alignments" in each)
    draw_alignments(study, picture)
    record = read_record(evaluation, "evaluation")

    def page(**training):
        write_record(evaluation, "evaluation", record | {"training": record["training"] | training})
        write_page(study, Path("report.html"))
        return Path("report.html").read_text("utf-8")

    text = page(chosen_step=1)
    assert "<script" not in text and "&lt;script&gt;&#34;R&amp;D&#34;" in text
    assert f"{sum(record['accuracies']) / 2:.2f} ±" in text
    assert "regions that are matched" in text
    assert "published claims" not in text and 'id="Bounds"' not in text
    study.claims = True
    assert "Attention improves" in page(chosen_step=1)
    addresses = re.findall(r'(?:src|href)="([^"]*)"', text)
    assert all(each.startswith("data:") or f'id="{each[1:]}"' in text for each in addresses)
    assert "best is last" not in text and "older code" not in text

    older = [each | {"code": "other"} for each in record["training"]["provenance"]]
    text = page(chosen_step=2, provenance=older)
    assert "best checkpoint is the last" in text and "trained by other code" in text
