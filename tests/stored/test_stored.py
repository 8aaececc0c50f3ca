"""What users stored with any release still opens, means the same, and is not made again."""

import hashlib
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
from metamargin.evaluation.job import evaluate
from metamargin.evaluation.scoring import Scorer
from metamargin.models import building, saved
from metamargin.outputs.export import rebuild
from metamargin.outputs.partial import write_partial
from metamargin.planning import study_file
from metamargin.planning.planner import Planner
from metamargin.storage.files import FORMAT_VERSIONS, read_record
from metamargin.training import checkpoints
from metamargin.training.loop import Trainer
from tests.report.invented import rows
from tests.small import CPU, small_run

HERE = Path(__file__).parent
RELEASES = sorted(path.parent.name for path in HERE.glob("*/config.yaml"))
#: How many jobs each release planned for the study `stored`.
JOB_COUNTS = {"0.1": 23, "0.1-second": 28, "0.2": 28}
BUILT_IN_PATHS = json.loads((HERE / "built_in_paths.json").read_bytes())


def only(name):
    """Run a test on one release's folder."""
    return pytest.mark.parametrize("release", [name], indirect=True)


@pytest.fixture(params=RELEASES)
def release(request, workdir):
    """The name of a release, whose folder is now the working directory."""
    shutil.copytree(HERE / request.param, workdir, dirs_exist_ok=True)
    return request.param


@pytest.fixture
def study(release):
    return study_file.read(Path("results/stored/study.json"))


def planned(name):
    """A study as today's code plans it from this folder's config, if any, and its jobs' paths."""
    planner = Planner({}, list(Path().glob("config.yaml")))
    study = planner.study(name)
    return study, [job.path for job in planner.jobs(study)]


def opened(episode_file):
    """The split and the episodes that a job of drawing episodes left."""
    return Split.open(Path(episode_file.dataset.split)), Episodes.load(Path(episode_file.path))


def resume(training, budget):
    """Train on to a budget, and return the steps taken and the last checkpoint."""
    folder = Path(training.folder)
    trainer = Trainer(training.run, folder, *opened(training.validation), CPU)
    steps, take = [], trainer.update.take
    trainer.update.take = lambda step: steps.append(step) or take(step)
    trainer.train_to([budget])
    return steps, checkpoints.latest(folder, budget, budget)


def assert_same_checkpoint(found, expected):
    torch.testing.assert_close(found.groups, expected.groups, rtol=1e-3, atol=1e-5)
    assert found.progress.curve[0] == expected.progress.curve[0]


def assert_same_numbers(old_file, new_file):
    prose = ("test", "figures", "published_figures")  # their words may change, but no number
    for then, now in zip(rows(old_file), rows(new_file), strict=True):
        if "needs the paper's training budget" in now.get("figures", ""):
            assert now["verdict"] == "not tested" and now.keys() >= then.keys()
            then = {key: then[key] for key in then if key == "claim" or "published" in key}
        for key, value in then.items():
            numbers = re.compile(r"[\d.]*\d").findall if key in prose else str
            assert numbers(now[key]) == numbers(value), (old_file, key)


def weights_of(method):
    """As in weights.json."""
    shapes = {name: [*tensor.shape] for name, tensor in method.state_dict().items()}
    return [*({name: shapes[name] for name, _ in method.named_parameters()} | shapes).items()]


def test_every_version_of_every_format_is_here():
    found = set()
    for path in HERE.glob("*/**/*.*"):
        if path.suffix == ".safetensors":
            with safe_open(path, "np") as file:
                record = json.loads((file.metadata() or {}).get("record", "{}"))
        else:
            record = json.loads(path.read_bytes()) if path.suffix == ".json" else {}
        if "format" in record:
            found.add((record["format"], record["version"]))
    assert found == {
        (f"metamargin.{kind}", version + 1)
        for kind, latest in FORMAT_VERSIONS.items()
        for version in range(latest)
    }


@pytest.mark.parametrize("name", BUILT_IN_PATHS)
def test_the_built_in_studies_keep_their_jobs_paths(name, workdir):
    _, paths = planned(name)
    sha256 = hashlib.sha256("\n".join(sorted(paths)).encode()).hexdigest()
    assert {"jobs": len(paths), "sha256": sha256} == BUILT_IN_PATHS[name]


def test_the_same_config_finds_all_its_work_done(release, study):
    _, paths = planned("stored")
    assert len(paths) == JOB_COUNTS[release]
    assert [path for path in paths if not Path(path).exists()] == []
    for training in study.trainings.values():
        models = read_record(Path(training.path), "training")["models"]
        assert models == [f"model-{budget}.safetensors" for budget in sorted(training.budgets)]


def test_the_dataset_and_its_episodes(study):
    job = study.evaluations[0].test
    split, stored = opened(job)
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
        if job.head or job.test.protocol.way != 2:
            continue
        method, _ = saved.load(Path(job.model), **job.options)
        scorer = Scorer(*opened(job.test), Transform(job.training.run.image_size), CPU)
        scores = scorer.scores(method)[0]
        then = torch.tensor(expected[job.model])
        assert (scores - then).abs().max() < 0.02 * then.std(), job.model
        predictions = metamargin.load(job.model, trust_code=True).predict(
            {name: Image.new("RGB", (16, 16), name) for name in ("red", "blue")},
            Image.new("RGB", (16, 16), "red"),
        )
        assert predictions[0].scores.keys() == {"red", "blue"}


@only("0.1-second")
def test_a_method_that_needs_no_training_gives_the_accuracies_that_it_gave(study):
    jobs, output = [job for job in study.evaluations if job.head], Path("again.json")
    assert len(jobs) == 2
    for job in jobs:
        (split, validation), (_, test) = opened(job.validation), opened(job.test)
        evaluate(
            Path(job.model), split, [validation], [test], job.options, CPU, output, head=job.head
        )
        then, now = (read_record(path, "evaluation") for path in (Path(job.path), output))
        assert now["accuracies"] == then["accuracies"]


@only("0.1")
def test_an_earlier_checkpoint_goes_on_as_it_did(study):
    (training,) = (job for job in study.trainings.values() if job.budgets == {2, 4})
    expected = checkpoints.latest(Path(training.folder), 4, 4)
    Path(training.folder, "checkpoint-4.safetensors").unlink()
    steps, found = resume(training, 4)
    assert steps == [2, 3]
    assert_same_checkpoint(found, expected)


@only("0.1-second")
def test_a_half_trained_run_resumes_from_its_checkpoint(release):
    (training,) = planned("unfinished")[0].trainings.values()
    Path("resumed.safetensors").rename("checkpoint-6.safetensors")
    steps, found = resume(training, 6)
    assert steps == [3, 4, 5]
    assert_same_checkpoint(found, checkpoints.latest(Path(), 6, 6))


def test_the_records_give_every_column_that_they_gave(study):
    write_partial(study)
    tables = list(Path("results/stored").glob("*.csv"))
    assert len(tables) >= 3
    for table in tables:
        assert_same_numbers(table, f"results/stored/partial/{table.name}")


@pytest.mark.slow
def test_an_export_is_rebuilt_with_the_same_numbers(release):
    shutil.rmtree("resources")
    Path("results").rename("moved")
    rebuild(Path("exported"))
    for table in Path("moved/stored").glob("*.csv"):
        assert_same_numbers(table, f"exported/{table.name}")


@only("0.1")
def test_the_built_in_backbones_keep_their_weights_names(release):
    for key, expected in json.loads(Path("weights.json").read_bytes()).items():
        method, _, backbone = key.partition(" on ")
        run = small_run(method, image_size=32, backbone=backbone or None)
        assert weights_of(building.build(run, 3, "float32")) == [*expected.items()], key


@only("0.1")
def test_a_pretrained_backbone(release):
    backbone = pretrained.Pretrained("timm/test_vit.r160_in1k", 160, maps=False)
    backbone.network = torch.nn.Linear(2, 1)
    backbone.load(Path("backbone.safetensors"))
    assert backbone.network(torch.tensor([10.0, 100.0])).item() == 213
