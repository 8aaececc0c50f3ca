"""What users stored with any release still opens, means the same, and is not made again."""

import json
import re
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors import safe_open

import metamargin
from metamargin.backbones import pretrained
from metamargin.data.episodes import Episodes
from metamargin.data.splits import Split
from metamargin.data.transforms import Transform
from metamargin.evaluation.scoring import Scorer
from metamargin.models import building, saved
from metamargin.planning.planner import Planner
from metamargin.planning.study import Study
from metamargin.report.export import rebuild
from metamargin.report.partial import write_partial
from metamargin.storage.files import FORMAT_VERSIONS, read_record
from metamargin.training import checkpoints
from metamargin.training.loop import Trainer
from tests.report.invented import rows
from tests.small import CPU, small_run

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/config.yaml"))


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def study(request, workdir):
    shutil.copytree(request.param, workdir, dirs_exist_ok=True)
    return Study.read(Path("results/stored/study.json"))


def weights_of(method):
    """As in weights.json."""
    shapes = {name: [*each.shape] for name, each in method.state_dict().items()}
    return [*({name: shapes[name] for name, _ in method.named_parameters()} | shapes).items()]


def test_every_version_of_every_format_is_here():
    found = set()
    for path in Path(__file__).parent.glob("*/**/*.*"):
        if path.suffix == ".safetensors":
            with safe_open(path, "np") as file:
                record = json.loads(file.metadata()["record"])
        else:
            record = json.loads(path.read_bytes()) if path.suffix == ".json" else {}
        if "format" in record:
            found.add((record["format"], record["version"]))
    assert found == {
        (f"metamargin.{kind}", version + 1)
        for kind, latest in FORMAT_VERSIONS.items()
        for version in range(latest)
    }


def test_the_same_config_finds_all_its_work_done(study):
    planner = Planner({}, [Path("config.yaml")])
    jobs = planner.jobs(planner.study("stored"))
    assert len(jobs) == 23
    assert [job.path for job in jobs if not Path(job.path).exists()] == []
    for training in study.trainings.values():
        models = read_record(Path(training.path), "training")["models"]
        assert models == [f"model-{budget}.safetensors" for budget in sorted(training.budgets)]


def test_the_dataset_and_its_episodes(study):
    job = study.evaluations[0].test
    split, stored = Split.open(Path(job.dataset.split)), Episodes.load(Path(job.path))
    subset = split.subsets["test"]
    assert list(subset.classes) == ["class5", "class6", "class7"]
    with zipfile.ZipFile("patterns.zip") as source, source.open("test/class6/2.png") as file:
        assert np.array_equal(subset.store.images[subset.classes["class6"][2]], Image.open(file))
    # New results can be paired with old ones only if they get the same episodes.
    assert np.array_equal(stored.rows, Episodes.draw(split, "test", stored.shape, job.count).rows)


def test_every_model_gives_the_scores_that_it_gave(study):
    expected = json.loads(Path("scores.json").read_bytes())
    assert expected.keys() == {job.model for job in study.evaluations}
    for job in study.evaluations:
        split, episodes = (
            Split.open(Path(job.test.dataset.split)),
            Episodes.load(Path(job.test.path)),
        )
        method, _ = saved.load(Path(job.model), **job.options)
        scores = Scorer(split, episodes, Transform(job.training.run.image_size), CPU).scores(
            method
        )[0]
        then = torch.tensor(expected[job.model])
        assert (scores - then).abs().max() < 0.02 * then.std(), job.model
        predictions = metamargin.load(job.model, trust_code=True).predict(
            {name: Image.new("RGB", (16, 16), name) for name in ("red", "blue")},
            Image.new("RGB", (16, 16), "red"),
        )
        assert predictions[0].scores.keys() == {"red", "blue"}


def test_a_checkpoint_goes_on_as_it_did(study):
    (training,) = (each for each in study.trainings.values() if each.budgets == {2, 4})
    folder = Path(training.folder)
    expected = checkpoints.latest(folder, 4, 4)
    (folder / "checkpoint-4.safetensors").unlink()
    validation = Episodes.load(Path(training.validation.path))
    trainer = Trainer(
        training.run, folder, Split.open(Path(training.dataset.split)), validation, CPU
    )
    steps, take = [], trainer.update.take
    trainer.update.take = lambda step: steps.append(step) or take(step)
    trainer.train_to([4])
    assert steps == [2, 3]
    found = checkpoints.latest(folder, 4, 4)
    torch.testing.assert_close(found.groups, expected.groups, rtol=1e-3, atol=1e-5)
    assert found.progress.curve[0] == expected.progress.curve[0]


@pytest.mark.parametrize("name", ["summary.csv", "bounds.csv", "claims.csv"])
def test_the_records_give_every_column_that_they_gave(study, name):
    write_partial(study)
    prose = ("test", "figures", "published_figures")  # their words may change, but no number

    for then, now in zip(
        rows(f"results/stored/{name}"), rows(f"results/stored/partial/{name}"), strict=True
    ):
        if "needs the paper's training budget" in now.get("figures", ""):
            assert now["verdict"] == "not tested" and now.keys() >= then.keys()
            then = {key: then[key] for key in then if key == "claim" or "published" in key}
        for key, value in then.items():
            numbers = re.compile(r"[\d.]*\d").findall if key in prose else str
            assert numbers(now[key]) == numbers(value), key


def test_an_export_is_rebuilt(study):
    shutil.rmtree("resources")
    Path("results").rename("moved")
    rebuild(Path("exported"))
    both = rows("moved/stored/summary.csv"), rows("exported/summary.csv")
    for then, now in zip(*both, strict=True):
        assert then.items() <= now.items()


def test_the_built_in_backbones_keep_their_weights_names(study):
    for key, expected in json.loads(Path("weights.json").read_bytes()).items():
        method, _, backbone = key.partition(" on ")
        run = small_run(method, image_size=32, backbone=backbone or None)
        assert weights_of(building.build(run, 3, "float32")) == [*expected.items()], key


def test_a_pretrained_backbone(study):
    backbone = pretrained.Pretrained("timm/test_vit.r160_in1k", 160, maps=False)
    backbone.network = torch.nn.Linear(2, 1)
    backbone.load(Path("backbone.safetensors"))
    assert backbone.network(torch.tensor([10.0, 100.0])).item() == 213
