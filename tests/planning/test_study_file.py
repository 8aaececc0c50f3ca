"""study.json holds a resolved study, and reading it plans nothing."""

import json
from pathlib import Path

import pytest

from metamargin.planning import cell_maker, study_file
from metamargin.planning.planner import Planner
from metamargin.storage.files import DamagedFile

pytestmark = pytest.mark.usefixtures("workdir")

PATH = Path("results/mine/study.json")
PLUGIN = "from metamargin.methods.simple_shot import SimpleShot\nclass Mine(SimpleShot): ...\n"
EVERYTHING = {
    "datasets": ["cub", "cifar_fs"],
    "methods": ["baseline", "proto_net", "mine"],
    "shots": [1, 5],
    "seeds": [0, 1],
    "rhos": [1, 2],
    "overrides": {"proto_net": {"search": {"learning_rate": [0.1, 0.01]}}},
    "variants": {"proto_net": {"plain": {}, "started": {"init_from": "baseline"}}},
    "tests": [{"way": 3}, {"dataset": "fc100", "method": "tim"}],
    "sweeps": {"train_episodes": [10, 20], "ways": [2, 3]},
    "score_untrained": True,
    "compare": {"by": "method", "baseline": "baseline"},
}


def planned(**changes):
    Path("mine.py").write_text(PLUGIN)
    config = {"plugins": {"methods": {"mine": "mine.py"}}}
    return Planner(config | {"studies": {"mine": EVERYTHING | changes}}).study("mine")


def test_a_study_is_read_as_it_was_written_and_is_not_planned_again(monkeypatch):
    study = planned()
    study_file.write(study, PATH)
    monkeypatch.delattr(cell_maker.CellMaker, "cells")
    assert study_file.read(PATH) == study
    assert PATH.read_text().count("class Mine") == 1


def test_its_jobs_keep_the_recorded_paths_whatever_their_hashes_would_be():
    study_file.write(study := planned(), PATH)
    folder = study.cells[0].candidates[0].training.folder
    PATH.write_text(PATH.read_text().replace(folder, "elsewhere").replace("evaluated-", "old-"))
    job = study_file.read(PATH).cells[0].candidates[0]
    assert job.path.startswith("elsewhere/old-") and job.model.startswith("elsewhere/model-")


def test_a_record_is_outdated_only_by_a_change():
    study_file.write(planned(), PATH)
    assert not study_file.is_outdated(planned())
    assert study_file.is_outdated(planned(seeds=[0]))


def test_a_record_that_lacks_a_part_is_called_damaged():
    study_file.write(planned(), PATH)
    PATH.write_text(json.dumps(json.loads(PATH.read_text()) | {"runs": {}}))
    with pytest.raises(DamagedFile):
        study_file.read(PATH)


def test_the_seeds_of_a_search_share_their_candidates():
    first, second = [cell for cell in planned().cells if cell.points][:2]
    assert first.of_all_seeds is second.of_all_seeds
    assert first.of_all_seeds == (first.candidates, second.candidates)
