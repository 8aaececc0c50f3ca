"""The training job as a process that is killed, stopped or left without disk."""

import multiprocessing
import random
import resource
import signal
import sys
import time

import pytest

from metamargin.catalogue import TRAINED
from metamargin.cli import main
from metamargin.data.episodes import Episodes, save_groups
from metamargin.jobs import dispatch
from metamargin.planning.plans import Plan
from metamargin.run import checkpoint_files
from metamargin.training.job import train
from tests.small import SHAPE, outcome, small_run

pytestmark = pytest.mark.slow

# Each job is forked from a server that has imported torch, which saves seconds apiece.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["metamargin.training.loop", "torch._dynamo", "tests.small"])


def work(run, budget, files, seconds, largest_file):
    """Run `metamargin job`, with this training in place of a plan's."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
    settings = {"device": "cpu", "threads": 1, "gpu_mb": 0, "checkpoint_seconds": seconds}
    Plan.read = lambda path: None
    dispatch.make = lambda *_: train(run, [budget], **files, **settings)
    output = files["output"]
    sys.exit(main(["job", str(output), "--plan", "none", "--log", str(output.with_suffix(".log"))]))


@pytest.fixture
def start(split, split_file, tmp_path):
    save_groups([Episodes.draw(split, "validation", SHAPE, 3)], tmp_path / "validation")

    def start(run, folder, budget, checkpoint_seconds=0, largest_file=resource.RLIM_INFINITY):
        validation = None if run.info.pretrains else tmp_path / "validation"
        files = {"split": split_file, "validation": validation, "output": folder / "trained.json"}
        settings = (run, budget, files, checkpoint_seconds, largest_file)
        process = PROCESSES.Process(target=work, args=settings, daemon=True)
        process.start()
        return process

    return start


def finish(process):
    process.join(300)
    return process.exitcode


def wait_for(condition, process):
    while process.is_alive() and not condition():
        time.sleep(0.0002)


def hidden(folder):
    return {path.name for path in folder.glob(".*")} - {".lock"}


# One of each kind of loop. The everyday tests resume every method.
@pytest.mark.parametrize("method", ["proto_net", "baseline_pp", "feat"])
def test_a_run_killed_at_random_moments_ends_with_the_same_bits(method, start, tmp_path):
    run, budget = small_run(method, "multi_margin"), 8 if TRAINED[method].pretrains else 24
    whole, broken, dice = tmp_path / "whole", tmp_path / "broken", random.Random(0)
    assert finish(start(run, whole, budget, checkpoint_seconds=60)) == 0
    kills = caught_writing = 0
    while kills < 6 or not caught_writing:
        saved, litter = set(checkpoint_files(broken)), hidden(broken)
        process = start(run, broken, budget)
        wait_for(lambda saved=saved: set(checkpoint_files(broken)) - saved, process)
        if kills % 2:
            time.sleep(dice.uniform(0, 0.03))
        else:
            wait_for(lambda: any(broken.glob(".checkpoint-*")), process)
        process.kill()
        assert finish(process) == -signal.SIGKILL
        kills += 1
        caught_writing += any("checkpoint" in name for name in hidden(broken) - litter)
    assert finish(start(run, broken, budget, checkpoint_seconds=60)) == 0
    assert outcome(broken, budget) == outcome(whole, budget)
    assert hidden(broken) == set()


def test_sigterm_saves_and_is_no_failure(start, tmp_path):
    process = start(small_run(), tmp_path, 10**6, checkpoint_seconds=10**6)
    wait_for((tmp_path / "curve.csv").exists, process)
    process.terminate()
    assert finish(process) == 143
    (step,) = checkpoint_files(tmp_path)
    assert f"stopped at step {step}, and saved" in (tmp_path / "trained.log").read_text()
    assert not list(tmp_path.glob("*.failed"))


def test_a_full_disk_loses_nothing_that_was_saved(start, tmp_path):
    assert finish(start(small_run(), tmp_path / "whole", 8)) == 0
    assert finish(start(small_run(), tmp_path, 4)) == 0
    saved = {path: path.read_bytes() for path in tmp_path.glob("*.safetensors")}
    assert finish(start(small_run(), tmp_path, 8, largest_file=100_000)) == 1
    assert "Cannot write" in (tmp_path / "trained.json.failed").read_text()
    assert {path: path.read_bytes() for path in tmp_path.glob("*.safetensors")} == saved
    assert hidden(tmp_path) == set()
    assert finish(start(small_run(), tmp_path, 8)) == 0
    assert outcome(tmp_path, 8) == outcome(tmp_path / "whole", 8)
    assert not list(tmp_path.glob("*.failed"))


def test_two_jobs_on_one_run_take_turns(start, tmp_path):
    assert finish(start(small_run(), tmp_path / "whole", 30)) == 0
    both = [start(small_run(), tmp_path, 30) for _ in range(2)]
    assert list(map(finish, both)) == [0, 0]
    assert outcome(tmp_path, 30) == outcome(tmp_path / "whole", 30)
    assert (tmp_path / "trained.log").read_text().count(
        "finished 30 steps; best validation accuracy at step"
    ) == 1
