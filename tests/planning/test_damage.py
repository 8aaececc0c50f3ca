"""Which jobs planning finds due, when files of the first release are damaged."""

import json
import os
import shutil
import time
from pathlib import Path

import pytest

from metamargin.data import store, store_check
from metamargin.errors import UserError
from metamargin.planning import damage
from metamargin.planning.graph import Graph
from metamargin.planning.planner import Planner
from metamargin.runtime import workflows
from metamargin.storage.files import write_text
from tests.small import pictures

RUN = "results/runs/*/proto_net-multi_margin-*"


@pytest.fixture
def due(workdir):
    """Returns the names of the outputs that are due, beyond those of the undamaged folder."""
    shutil.copytree(Path(__file__).parents[1] / "stored/0.1", workdir, dirs_exist_ok=True)
    plan = Planner({}, [Path("config.yaml")]).plan("stored")
    for folder in plan.study.trainings:
        Path(folder, "curve.csv").write_text("\n" * 9)  # the stored folder keeps none
    assert Graph(plan, fixed=False).due() == []
    return lambda: {Path(x).name.split("-")[0] for x in Graph(plan, fixed=False).due()}


def zero_half(path):
    content = path.read_bytes()
    path.write_bytes(content[: len(content) // 2].ljust(len(content), b"\0"))


def halve(path):
    os.truncate(path, path.stat().st_size // 2)


@pytest.mark.parametrize("harm", [Path.unlink, halve, zero_half])
@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("resources/stores/*/images.npy", {"complete"}),
        ("resources/stores/*/index.json", {"complete"}),
        ("resources/datasets/*/split.json", {"split.json"}),
        ("resources/datasets/*/test-*", {"test"}),
        (f"{RUN}/model-*", {"trained", "evaluated", "measured"}),
        (f"{RUN}/trained-*", {"trained"}),
        (f"{RUN}/evaluated-*", {"evaluated"}),
        (f"{RUN}/measured-*", {"measured"}),
    ],
)
def test_just_what_rests_on_a_damaged_file_is_due(pattern, expected, harm, due):
    harm(next(Path().glob(pattern)))
    assert due() == expected


def test_one_changed_byte_of_a_new_store_is_noticed(workdir):
    store.write_arrays(Path("store"), {"a": pictures("a"), "b": pictures("b")}, {})
    assert store_check.is_whole(Path("store"))
    content = bytearray(Path("store/images.npy").read_bytes())
    content[-100] ^= 1
    time.sleep(0.01)  # for a new modification time
    Path("store/images.npy").write_bytes(content)
    assert not store_check.is_whole(Path("store"))


def test_a_report_that_shrinks_is_cut_and_one_that_grows_is_not(workdir):
    report = Path("table.tex")
    report.write_text("one\ntwo\n")
    damage.note_size(report)
    report.write_text("one\ntwo\nthree\n")
    assert not damage.is_cut(report)
    report.write_text("one\n")
    assert damage.is_cut(report)


@pytest.mark.parametrize(("silence", "holds"), [(100, True), (200, False)])
def test_the_lock_of_a_workflow_on_another_host_holds_until_it_falls_silent(
    silence, holds, workdir
):
    other = workflows.Workflow("elsewhere", 1, 0, ["mine"])
    write_text(other.file, json.dumps(other._asdict()))
    os.utime(other.file, (time.time() - silence,) * 2)
    write_text(workflows.SNAKEMAKE_LOCKS / "0.output.lock", "results/mine/summary.csv\n")
    presence = workflows.Presence()
    assert any(workflows.SNAKEMAKE_LOCKS.iterdir()) == holds
    presence.refuse_if_busy(["results/other/summary.csv"])
    if holds:
        with pytest.raises(UserError, match=r"process 1 on elsewhere.*lapses in 3 minutes"):
            presence.refuse_if_busy(["results/mine/summary.csv"])


def test_a_lock_that_no_workflow_of_ours_left_is_not_cleared(workdir):
    write_text(workflows.SNAKEMAKE_LOCKS / "0.output.lock", "theirs.txt\n")
    workflows.Presence()
    assert any(workflows.SNAKEMAKE_LOCKS.iterdir())
