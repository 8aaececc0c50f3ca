"""How the data was read is said in the same words everywhere."""

from pathlib import Path

import pytest

from metamargin.cli import main
from metamargin.data.splits import Split
from metamargin.datasets import notes
from metamargin.jobs import data as jobs
from metamargin.planning import datasets
from tests.data.source_files import pack, png

pytestmark = pytest.mark.usefixtures("workdir")


def facts_of(source, **settings):
    images = datasets.image_set("pets", {"source": str(source), **settings}, [Path()])
    jobs.prepare(images, threads=1)
    job = datasets.Splitting(datasets.dataset("pets", {}, [images]), [images])
    jobs.split(job)
    return Split.open(Path(job.path)).facts[0]


def test_inspect_the_log_and_the_split_agree(capsys, caplog):
    caplog.set_level("INFO")
    files = {f"{name}/0.png": png(seed) for seed, name in enumerate("abcde")}
    facts = facts_of(pack(Path("p"), files | {"cover.png": png(9)}))
    texts = [text for text, _ in facts["notes"]]
    assert "Classes: 3 training, 1 validation, 1 test." in texts
    assert all(caplog.text.count(f"pets: {text}") == 1 for text in texts)
    assert main(["inspect", "p"]) == 0
    assert "\n  ".join(["How the data was read", *texts]) in capsys.readouterr().out
    (under_tables,) = notes(facts)
    assert "left out" in under_tables and "cover.png" in under_tables


@pytest.mark.parametrize(
    ("name", "noted"), [("ROSE", 1), ("rose.", 1), ("\uff52ose", 1), ("rose+", 0), ("roses", 0)]
)
def test_two_spellings_of_a_class_are_noted_under_the_tables(name, noted):
    files = {f"{each}/0.png": png(seed) for seed, each in enumerate([name, "rose", *"abc"])}
    under_tables = " ".join(notes(facts_of(pack(Path("p.zip"), files))))
    assert under_tables.count("count as two classes") == noted
