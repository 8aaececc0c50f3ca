import re
from collections import Counter, defaultdict
from dataclasses import replace
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from benchmarks import counts
from metamargin.cli import main, plan
from metamargin.data.episodes import EpisodeSpec
from metamargin.data.split_fractions import PARTS
from metamargin.datasets import BENCHMARKS
from metamargin.planning import cost
from metamargin.planning.jobs import Evaluation, Training
from metamargin.planning.measurements import Measurement
from metamargin.planning.planner import Planner
from metamargin.runtime import machine
from metamargin.storage.files import write_record, write_text
from metamargin.training import stopwatch
from tests.planning.unfinished import MINE, finish, planned

pytestmark = pytest.mark.usefixtures("workdir")
#: Images enough for evaluation to embed more than two batches.
BATCHES = 1030


@pytest.fixture
def study():
    return planned()


@pytest.fixture(scope="module")
def paper():
    """The paper's jobs on miniImageNet by method and shot, and those of the study `saml`."""
    planner, jobs = Planner({}), defaultdict(dict)
    for study in map(planner.study, ("paper", "saml")):
        for job in study.scorings:
            run = job.training.run
            if job.test.protocol.way == 5 and job.training.dataset.name == "mini_imagenet":
                key = run.backbone or run.method, job.test.protocol.shot
                jobs[key].setdefault(Training, job.training)
                jobs[key].setdefault(type(job), job)
    return jobs


def test_time_is_the_work_left_times_the_speed(study):
    training = study.evaluations[0].training
    size = cost.Size({"train": 9000, "validation": 100, "test": 100}, 16)
    speed = cost.Speed(start=5, update=1, image=0.01, episode=0.1)
    validation = 100 * 0.01 + 100 * 0.1
    assert cost.Estimate(training, size).seconds(speed) == pytest.approx(1005 + 4 * validation)
    assert cost.Estimate(training, size).seconds(speed, 750) == pytest.approx(255 + validation)
    assert cost.Estimate(study.evaluations[0], size).seconds(speed) == pytest.approx(5 + 11 + 61)


def test_rules_ask_for_more_where_the_method_or_shot_takes_more_and_on_a_retry(paper, monkeypatch):
    monkeypatch.setattr(machine, "has_gpu", lambda: False)
    small, large, largest = (
        paper[key][Training] for key in [("proto_net", 5), ("proto_net", 20), ("maml", 20)]
    )
    for need in (cost.memory_mb, cost.minutes):
        assert need(small) < need(large) < need(largest)
        assert need(small, attempt=2) == 2 * need(small)
    assert cost.minutes(largest, attempt=4) == 24 * 60
    assert cost.memory_mb(small, attempt=9) == 4 * cost.memory_mb(small)


def test_a_prepared_datasets_own_size_counts(study):
    dataset = study.evaluations[0].training.dataset
    usual = cost.gpu_mb(study.evaluations[0].training)
    parts = {part: {"source": "a", "classes": list("xy")} for part in PARTS}
    facts = [{"name": "a", "images": 60, "classes": 6, "store_side": 16}]
    write_record(Path(dataset.split), "split", {"parts": parts, "facts": facts})
    assert cost.size_of(dataset) == (dict.fromkeys(PARTS, 20), 16)
    assert cost.gpu_mb(study.evaluations[0].training) < usual - 2500


@pytest.mark.parametrize(
    "method", [*Planner({}).config["studies"]["demo"].keys["methods"], "wrn28"]
)
@pytest.mark.slow
def test_a_gpu_claim_covers_the_counted_peak_and_is_at_most_twice_it(method, paper, monkeypatch):
    monkeypatch.setattr("metamargin.kernels.svm.UNCHECKED_ITERATIONS", 1)
    monkeypatch.setattr("metamargin.methods._fitting.PASSES", 1)
    for jobs in (jobs for (name, _), jobs in paper.items() if name == method):
        counted = counted_mb(jobs)
        for job, name in product(jobs.values(), ("mini_imagenet", "cub")):
            side = 256 if jobs[Training].run.image_size > 160 else 160
            size = cost.Size(BENCHMARKS[name].images._asdict(), side)
            monkeypatch.setattr(cost, "size_of", lambda dataset, size=size: size)
            peak = peak_mb(job, size, counted)
            assert peak <= cost.gpu_mb(job) <= 2 * peak, job.path


def counted_mb(jobs):
    """The weights, one image's cached features, and the peaks of scoring and of each gradient."""
    run, test = jobs[Training].run, jobs[Evaluation].test.protocol
    shape, method = EpisodeSpec(test.way, test.shot, test.query), counts.on_meta(run, 5)
    image = torch.empty(1, 3, run.image_size, run.image_size, device=counts.META)
    features = 0 if method.adapts_backbone else method.embed(image).nbytes
    ascends = Measurement in jobs and jobs[Measurement].estimates_complexity
    found = {
        "weights": sum(each.nbytes for each in method.parameters()),
        "features": features,
        "scoring": counts.count_scoring(run, shape, BATCHES).peak - BATCHES * features,
        Training: counts.count_update(run).peak,
        Measurement: counts.count_ascent(run, shape).peak if ascends else 0,
    }
    return Counter({key: each / 2**20 for key, each in found.items()})


def peak_mb(job, size, counted):
    trains = isinstance(job, Training)
    files = [job.validation] if trains else [job.test, getattr(job, "train", None)]
    scored = max((distinct(each, size) for each in files if each), default=0)
    resident = (scored + trains * size.images["train"]) * 3 * size.side**2 / 2**20
    scoring = counted["scoring"] + scored * counted["features"] if scored else 0
    # Adam's moments and the best weights stay beside a run's own.
    weights = counted["weights"] * (4 if trains else 1)
    # A captured update keeps its memory while the run validates.
    working = scoring + counted[Training] if trains else max(scoring, counted[type(job)])
    return cost.CUDA_CONTEXT_MB + weights + resident + working


def distinct(episodes, size):
    draws = episodes.count * episodes.protocol.images
    return len(np.unique(np.random.default_rng(0).integers(size.images[episodes.part], size=draws)))


def test_a_gpu_jobs_host_memory_covers_cuda_and_the_upload(paper, monkeypatch):
    monkeypatch.setattr(machine, "has_gpu", lambda: False)
    job = paper["proto_net", 5][Training]
    upload = 38_400 * 3 * 160**2 / 2**20
    assert cost.memory_mb(job, cluster=True) > 800 + 1500 + upload > cost.memory_mb(job)
    assert cost.memory_mb(replace(job, device="cpu"), cluster=True) == cost.memory_mb(job)
    monkeypatch.setattr(machine, "has_gpu", lambda: True)
    assert cost.memory_mb(job) == cost.memory_mb(job, cluster=True)


def test_plan_prices_only_what_is_left(study, monkeypatch, capsys):
    real, measured = stopwatch.measure, []

    def measure(*arguments, **settings):
        measured.append(real(*arguments, **settings))
        return cost.Speed(start=0, update=0.6, image=0, episode=0)

    monkeypatch.setattr(stopwatch, "SECONDS", 0.01)
    monkeypatch.setattr(stopwatch, "measure", measure)
    monkeypatch.setattr(stopwatch, "start_seconds", lambda: 0)
    finish(study.evaluations[0])
    write_text(Path(study.evaluations[1].training.folder, "checkpoint-500.safetensors"), "")
    assert main(["plan", *MINE, "--cores", "1"]) == 0
    assert re.search(r"ProtoNet +4 +1 +25 min", capsys.readouterr().out)
    (speed,) = measured
    assert speed.update > 0 and speed.image > 0


@pytest.mark.parametrize(("device", "timed"), [("cpu", [5]), ("meta", [5, 20])])
def test_a_cpu_times_one_shot_of_a_method_and_scales_it(device, timed, paper, monkeypatch):
    shots = []

    def measure(job, test, *_):
        shots.append(test.shot)
        return cost.Speed(start=1, update=1, image=1, episode=1)

    monkeypatch.setattr(stopwatch, "measure", measure)
    watch = stopwatch.Stopwatch(torch.device(device), cores=1)
    growth = {}
    for method, shot in product(("proto_net", "maml"), (5, 20)):
        job = paper[method, shot][Evaluation]
        growth[method] = watch.speed(job.training, job.test.protocol, 84).update
    assert shots == 2 * timed
    # ProtoNet follows its 175 images for 100, and MAML mostly its fourfold support.
    scaled = {"proto_net": 1.75, "maml": 3.25}
    assert growth == (scaled if device == "cpu" else {"proto_net": 1, "maml": 1})


def test_a_modelled_time_is_called_that(study, monkeypatch, capsys):
    monkeypatch.setattr(plan, "LONGEST_UPDATE", 0)
    assert main(["plan", *MINE]) == 0
    assert "ProtoNet that are too slow to time here are modelled" in capsys.readouterr().out


def test_episodes_that_share_their_kernels_are_timed_together(paper, monkeypatch):
    timed = []
    monkeypatch.setattr(
        stopwatch, "_seconds", lambda work, share=1, _=0: share == 1 and work() is None
    )
    monkeypatch.setattr(stopwatch, "start_seconds", lambda: 0)
    step = lambda batch: SimpleNamespace(tolist=lambda: timed.append(len(batch.pixels)))  # noqa: E731
    monkeypatch.setattr(stopwatch, "Update", lambda method, sampler: step)
    job = paper["maml", 5][Evaluation]
    devices = map(torch.device, ("cpu", "meta"))
    assert [
        stopwatch.measure(job.training, job.test.protocol, 8, each).update for each in devices
    ] == [4, 1]
    assert timed == [1, 4]
