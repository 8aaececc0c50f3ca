"""The workflow itself, on a tiny study."""

import re
import shutil
import socket
import statistics
import sys

import pytest
import yaml

from metamargin.cli import main
from metamargin.runtime import machine
from metamargin.runtime.project import ROOT
from tests.small import outcome
from tests.workflow.project import Project, rules_in, run

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    project = Project(
        tmp_path_factory.mktemp("it's $HOME & co"),
        sweeps={"train_episodes": [2, 6]},
        bounds={"methods": ["proto_net"], "episodes": 10, "draws": 2},
    )
    project.output = project.snakemake()
    return project


@pytest.fixture
def finished(original, tmp_path):
    """A copy of the finished project, in another place."""
    shutil.copytree(original.folder, tmp_path / "moved")
    return Project(tmp_path / "moved", **original.config["studies"]["mine"])


def test_a_study_goes_from_images_to_a_table(original):
    (row,) = original.rows()
    accuracies = [float(each["accuracy"]) for each in original.rows("mine/episodes.csv")]
    assert len(accuracies) == 20
    assert float(row["accuracy"]) == pytest.approx(statistics.mean(accuracies), abs=1e-3)
    assert float(row["accuracy"]) > 60
    assert (original.folder / row["model"]).is_file()
    table = (original.folder / "results/mine/tables.tex").read_text()
    assert rf"${float(row['accuracy']):.2f} \pm {float(row['ci95']):.2f}$" in table
    assert original.rows("mine/figures/figure1a.csv")[-1]["accuracy"] == row["accuracy"]
    assert "has 1 run, 1 to go" in original.output
    assert re.search(
        rf"Provided resources: mem_mb=\D*{int(0.9 * machine.memory_mb())}", original.output
    )
    assert f"are in {original.folder}/results/mine" in original.output


def test_a_study_is_measured_and_judged(original):
    rows = {(row["bound"], row["of"]): row for row in original.rows("mine/bounds.csv")}
    error = 1 - float(original.rows()[0]["accuracy"]) / 100
    assert float(rows["binomial_kl", "error"]["empirical"]) == pytest.approx(error, abs=1e-5)
    assert error < float(rows["binomial_kl", "error"]["value"]) < 1
    theorem = rows["theorem_1", "ramp"]
    assert (theorem["m"], theorem["n"], theorem["vacuous"]) == ("12", "6", "True")
    assert error <= float(theorem["test_query_ramp"]) and float(theorem["gamma_task"]) > 0
    assert original.rows("mine/figures/theory.csv")[-1]["gap"] == theorem["gap"]
    assert len(original.rows("mine/claims.csv")) == 7


def test_a_second_run_does_nothing_even_in_another_place(finished):
    (finished.folder / "my photos/test/class03/0.png").touch()
    assert "Nothing to be done" in finished.snakemake()


def test_only_what_is_new_is_planned(finished):
    finished.set(seeds=[0, 1], rhos=[1, 2], device="auto")
    planned = finished.planned()
    assert (planned["train_run"], planned["prepare_images"]) == (3, 0)
    finished.set(seeds=[0], rhos=[1], shots=[1, 2])
    assert finished.planned()["train_run"] == 1


def test_a_new_budget_scores_only_the_new_model(finished):
    finished.set(score_untrained=True)
    planned = finished.planned()
    assert (planned["evaluate_model"], planned["measure_model"]) == (1, 0)


def test_a_change_is_noticed_without_snakemakes_own_records_and_voids_the_old_tables(finished):
    shutil.rmtree(finished.folder / ".snakemake")
    results = finished.folder / "results/mine"
    (results / "tables/my notes.tex").touch()
    finished.set(learning_rate=0.5)
    assert finished.planned("results/mine/tables/table1.tex")["train_run"] == 1
    finished.snakemake("results/mine/study.json")
    left = {path.name for path in results.rglob("*.*") if path.suffix != ".log"}
    assert left == {"study.json", "my notes.tex"}


def files_of(project):
    found = (x for name in ("results", "resources") for x in (project.folder / name).rglob("*"))
    return {path: path.stat().st_mtime_ns for path in found}


def test_a_deleted_model_is_planned_without_a_change_on_disk_and_can_be_asked_for(finished):
    path = finished.rows()[0]["model"]
    model = finished.folder / path
    expected = outcome(model.parent, 6)
    model.unlink()
    before = files_of(finished)
    assert finished.planned()["train_run"] == 1
    assert files_of(finished) == before
    assert rules_in(finished.snakemake(path)) == ["train_run", "find_model"]
    assert outcome(model.parent, 6) == expected


def test_a_finished_studys_graph_still_has_its_training(finished):
    assert finished.planned("--forceall")["train_run"] == 1


def test_run_takes_a_config_as_windows_saves_it(tmp_path):
    project = Project(tmp_path)
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(project.config), encoding="utf-16")
    command = [sys.executable, "-m", "metamargin", "run", "-n"]
    assert "results/runs/photos" in run(command, tmp_path, PYTHONPATH=str(ROOT / "workflow"))


def test_a_repeated_job_finds_its_work_done(finished):
    model = finished.folder / finished.rows()[0]["model"]
    written = model.stat().st_mtime_ns
    (receipt,) = (path.relative_to(finished.folder) for path in model.parent.glob("trained-*.json"))
    output = finished.snakemake(receipt, "--forceall")
    assert {"prepare_images", "train_run"} <= {*rules_in(output)}
    assert model.stat().st_mtime_ns == written


def test_tables_finds_a_study_as_it_was_started(finished, workdir):
    assert main(["tables", "mine", "--directory", str(finished.folder)]) == 0
    assert finished.rows("mine/partial/summary.csv") == finished.rows()


def test_the_paper_is_planned_with_no_data(tmp_path):
    project = Project(tmp_path)
    whole, part = project.planned("paper"), project.planned("results/paper/tables/table2.tex")
    assert (whole["train_run"], whole["write_table"], whole["draw_figure"]) == (204, 16, 4)
    assert (part["train_run"], part["download_images"], part["write_table"]) == (64, 1, 1)


def test_a_bad_config_starts_nothing(tmp_path):
    output = Project(tmp_path, shot=[5]).snakemake(succeeds=False)
    assert "Did you mean 'shots'?" in output and "Traceback" not in output
    assert not (tmp_path / "results").exists()


def test_a_shot_that_is_too_large_stops_every_run_before_it_trains(tmp_path):
    project = Project(tmp_path, methods=["proto_net", "baseline_pp"], shots=[2, 7])
    assert "has 8 images, and an episode needs 9" in project.snakemake(succeeds=False)
    assert not list(tmp_path.glob("results/runs/*/*/*"))


def test_every_dataset_is_prepared_before_smaller_jobs_take_the_cores(tmp_path):
    project = Project(tmp_path)
    project.config["datasets"]["coarse"] = {"source": "my photos", "store_size": 22}
    project.set(datasets=["photos", "coarse"])
    started = rules_in(project.snakemake("--until", "split_classes"))
    assert started == ["prepare_images"] * 2 + ["split_classes"] * 2


def test_with_no_network_the_paper_says_what_to_do(tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        mirror = {"download": {"mirrors": [f"http://127.0.0.1:{deaf.getsockname()[1]}"]}}
        project = Project(tmp_path)
        project.config["datasets"] |= {"cub": mirror, "mini_imagenet": mirror}
        project.set()
        output = project.snakemake("paper", succeeds=False, no_proxy="*")
    assert "204 runs, 204 to go, and needs a download of 8.2 GB" in output
    ending = output.rpartition("is not complete")[2]
    assert "`datasets.cub.source`" in ending and "`demo`" in ending


def test_a_forked_job_on_several_threads_trains_as_a_fresh_process_does(tmp_path):
    Project(tmp_path, image_size=48).snakemake("--until", "train_run")
    (receipt,) = tmp_path.glob("results/runs/*/*/trained-*.json")
    (plan,) = tmp_path.glob(".snakemake/metamargin/plans-*/mine-*.json")
    forked = outcome(receipt.parent, 6)
    shutil.rmtree(receipt.parent)
    command = [sys.executable, "-m", "metamargin", "job", receipt.relative_to(tmp_path)]
    command += ["--plan", plan, "--log", "log", "--threads", "2", "--device", "cpu"]
    run(command, tmp_path, OMP_NUM_THREADS="2")
    assert outcome(receipt.parent, 6) == forked
