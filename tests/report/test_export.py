import shutil
from pathlib import Path

import pytest

from metamargin.cli import main
from metamargin.outputs.partial import write_partial
from metamargin.planning import study_file
from tests.report.invented import invent, plan, rows

pytestmark = pytest.mark.usefixtures("workdir")

EXPORT = ["export", "mine", "--to", "out"]


def finished(name="mine", **settings):
    study = plan(name, rhos=[1], bounds={"methods": []}, **settings)
    study_file.write(study, Path(study.folder, "study.json"))
    for evaluation in study.evaluations:
        invent(evaluation, [evaluation.budget / 1000, 70])
    return study


def files(folder):
    found = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in found}


def test_an_export_is_rebuilt_from_its_records_alone():
    write_partial(finished(sweeps={"train_episodes": [1000, 40_000]}))
    assert main(EXPORT) == 0
    exported = files("out")
    assert exported["summary.csv"] == Path("results/mine/partial/summary.csv").read_bytes()
    assert [row["accuracy"] for row in rows("out/figures/figure1a.csv")] == ["35.5", "55.0"]
    assert b"partial" not in exported["tables.tex"]

    shutil.rmtree("results")
    Path("elsewhere").mkdir()
    for name in ("records", "study.json"):
        shutil.move(Path("out", name), "elsewhere")
    assert main(["rebuild", "elsewhere"]) == 0
    assert files("elsewhere") == exported


def test_a_new_export_replaces_the_old_and_spares_the_users_files():
    finished(score_untrained=True)
    main(EXPORT)
    Path("out/notes.txt").write_text("mine")
    finished(losses=["cross_entropy"])
    assert main(EXPORT) == main([*EXPORT[:-1], "fresh"]) == 0
    assert files("out") == files("fresh") | {"notes.txt": b"mine"}


@pytest.mark.parametrize("target", ["results/mine", "results/mine/study.json", "other", "."])
def test_a_place_that_is_in_use_is_left_alone(target, capsys):
    finished()
    finished("other")
    main(["export", "other", "--to", "other"])
    before = files(".")
    assert main([*EXPORT[:-1], target]) == 1
    assert "Name a new folder" in capsys.readouterr().err
    assert files(".") == before


def test_an_unfinished_study_is_not_exported(capsys):
    Path(finished().evaluations[0].path).unlink()
    assert main(EXPORT) == 1
    assert "still lacks 1 result" in capsys.readouterr().err
    assert not Path("out").exists()


@pytest.mark.parametrize("spoil", [Path.unlink, lambda path: path.write_text("{")])
def test_a_lost_record_is_named_and_the_tables_stay(spoil, capsys):
    finished()
    main(EXPORT)
    record = next(Path("out/records").rglob("*.json"))
    spoil(record)
    before = files("out")
    assert main(["rebuild", "out"]) == 1
    assert f"{record} is missing or damaged" in capsys.readouterr().err
    assert files("out") == before


def test_only_an_export_is_rebuilt(capsys):
    assert main(["rebuild", finished().folder]) == 1
    assert "Give a folder from `metamargin export`" in capsys.readouterr().err


def test_an_export_that_fails_leaves_the_earlier_one_whole(capsys):
    study = finished()
    main(EXPORT)
    before = files("out")
    Path(study.evaluations[0].path).write_text("{")
    assert main(EXPORT) == 1
    assert f"{study.evaluations[0].path} is damaged" in capsys.readouterr().err
    assert files("out") == before
