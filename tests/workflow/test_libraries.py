"""Snakemake's process needs no library of ours, and the conda environment has all the others."""

import re
import shutil
import sys
import tomllib
from importlib.metadata import distribution
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from metamargin.runtime.project import PACKAGE, ROOT
from tests.small import write_class_folders
from tests.workflow.project import run

#: The libraries whose module has another name.
LIBRARY_OF = {"PIL": "pillow", "yaml": "pyyaml"}
#: Beside the finished study `stored`, which has an archive, plug-ins and a weights file.
UNSTARTED = {
    "datasets": {"folder": {"source": "photos"}, "listed": {"source": "labels.csv"}},
    "studies": {
        "others": {
            "datasets": ["cifar_fs", "folder", "listed"],
            "methods": ["proto_net"],
            "backbones": ["conv4", "timm/resnet18.a1_in1k"],
        }
    },
}


def with_requirements(name):
    """An installed library and all that it requires, directly or not, by name."""
    found, wanted = {}, [(name, "")]
    while wanted:
        name, extra = wanted.pop()
        if (name, extra) in found:
            continue
        library = found[name, extra] = distribution(name)
        for needed in map(Requirement, library.requires or []):
            if not needed.marker or needed.marker.evaluate({"extra": extra}):
                wanted += [(canonicalize_name(needed.name), key) for key in ("", *needed.extras)]
    return {name: library for (name, _), library in found.items()}


@pytest.fixture(scope="module")
def only_snakemake(tmp_path_factory):
    """A folder of links to the modules that `pip install snakemake` brings."""
    folder = tmp_path_factory.mktemp("site-packages")
    for library in with_requirements("snakemake").values():
        names = {line.split(",")[0].split("/")[0] for line in library.read_text("RECORD").split()}
        for name in names - {"..", *(path.name for path in folder.iterdir())}:
            (folder / name).symlink_to(library.locate_file(name))
    assert not (folder / "numpy").exists()
    return folder


@pytest.fixture
def snakemake(only_snakemake, workdir):
    """Plans both studies and makes one table. Only the jobs see the other libraries."""
    shutil.copytree(ROOT / "tests/stored/0.1-second", workdir, dirs_exist_ok=True)
    # Its head and its plug-in would be evaluated again, which takes torch's time.
    studies = UNSTARTED["studies"] | {"stored": {"methods": ["baseline", "proto_net", "ridge"]}}
    Path("others.yaml").write_text(yaml.safe_dump(UNSTARTED | {"studies": studies}))
    images = sorted(write_class_folders(Path("photos")).rglob("*.png"))
    lines = ["image,label", *(f"{path},café {path.parent.name}" for path in images)]
    Path("labels.csv").write_text("\n".join(lines), encoding="utf-8")

    def start(*arguments, succeeds=True):
        command = [sys.executable, "-S", "-m", "snakemake", "stored", "others", *arguments]
        command += ["-s", ROOT / "Snakefile", "-c", "2", "--until", "results/stored/summary.csv"]
        command += ["--forcerun", "write_table", "--configfile", "config.yaml", "others.yaml"]
        bare = {"PYTHONPATH": str(only_snakemake), "GIT_PYTHON_GIT_EXECUTABLE": "absent"}
        return run(command, workdir, succeeds, **bare)

    return start


def test_snakemake_alone_plans_and_reports_the_start_and_success(snakemake):
    output = snakemake()
    assert re.search(r"'others' has 6 runs, 6 to go, and needs a download", output)
    assert "'stored' has 4 runs, 0 to go" in output
    assert re.search(r"ProtoNet.* 87\.50 ± 10\.00", output)


def test_snakemake_alone_reports_a_failure_and_writes_the_partial_tables(snakemake):
    output = snakemake("--set-resources", "write_table:plan=lost.json", succeeds=False)
    assert "lost.json" in output.partition("The study 'stored' is not complete")[2]
    assert output.count("Nothing that was finished is lost") == 2
    assert "87.50" in Path("results/stored/partial/tables.tex").read_text("utf-8")


def by_name(lines):
    return {canonicalize_name(needed.name): needed for needed in map(Requirement, lines)}


@pytest.fixture(scope="module")
def declared():
    """What pyproject.toml asks for, with every extra but the developers'."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = [lines for name, lines in project["optional-dependencies"].items() if name != "dev"]
    return by_name(line for lines in (project["dependencies"], *extras) for line in lines)


def test_every_library_that_the_package_imports_is_declared(declared):
    statement = re.compile(
        r"^ *(?:import (\w+)[\w.]*(?: as \w+)?(?:  #|$)|from (\w+)\S* import )", re.M
    )
    source = "\n".join(path.read_text("utf-8") for path in PACKAGE.rglob("*.py"))
    modules = {plain or named for plain, named in statement.findall(source)}
    modules -= {"metamargin", "triton", *sys.stdlib_module_names}  # torch brings its own Triton
    libraries = {canonicalize_name(LIBRARY_OF.get(module, module)) for module in modules}
    assert {"torch", "pillow-heif"} <= libraries
    assert libraries - declared.keys() == set()


def test_the_conda_environment_has_every_declared_library_that_jobs_need(declared):
    environment = yaml.safe_load((ROOT / "envs/metamargin.yaml").read_bytes())
    listed = by_name(environment["dependencies"][-1]["pip"])
    unneeded = ("snakemake", "onnx")
    assert listed.keys() == {name for name in declared if not name.startswith(unneeded)}
    for name, needed in listed.items():
        pins = [bound.version for bound in needed.specifier if bound.operator == "=="]
        if pins:
            assert pins[0] in declared[name].specifier, name
        else:
            assert needed == declared[name]
