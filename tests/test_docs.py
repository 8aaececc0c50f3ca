"""The docs against the product. What they name is public, so neither may drift."""

import re
import shlex
from argparse import _SubParsersAction

import pytest
import yaml

from metamargin import __version__
from metamargin.catalogue import METHODS
from metamargin.cli import main, make_parser
from metamargin.outputs.tables import claims, comparisons, gains
from metamargin.planning import config, schema
from metamargin.report import summary
from metamargin.runtime.project import ROOT
from metamargin.storage.files import FORMAT_VERSIONS
from metamargin.theory.reports import rows as bounds
from tests.pages import read, section

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("[cd]*/*.md"), *ROOT.glob("results/*/README.md")]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda path: str(path.relative_to(ROOT)))


def first_cells(page, heading):
    """The first cell of each row of the tables under a heading."""
    return re.findall(r"^\| (`[^|]*)\|", section(page, heading), re.M)


def names_in(cells):
    return {name for cell in cells for name in re.findall(r"`([\w.]+)`", cell)}


def keys(node, prefix=""):
    for name, child in node["properties"].items():
        child = schema.resolve(child, schema.schema())
        if "properties" in child and name not in (
            "defaults",
            "plugins",
            "variants",
            "options",
            "search",
        ):
            yield from keys(child, f"{prefix}{name}.")
        else:
            yield prefix + name


@pytest.mark.parametrize(
    ("heading", "block"), [("Top level", None), ("A study", "study"), ("A dataset", "dataset")]
)
def test_the_documented_keys_are_the_schemas(heading, block):
    node = schema.schema()["$defs"][block] if block else schema.schema()
    assert names_in(first_cells("docs/configuration.md", heading)) == set(keys(node))


def test_the_documented_options_are_the_methods():
    declared = {f"options.{name}.{key}" for name in METHODS for key in METHODS[name].options}
    assert names_in(first_cells("docs/methods.md", "Options")) == declared


def test_the_keys_marked_for_overrides_are_the_schemas():
    marked = [cell for cell in first_cells("docs/configuration.md", "A study") if "°" in cell]
    assert names_in(marked) == set(keys(schema.schema()["$defs"]["method_settings"]))


CSV_FILES = {
    "summary": summary,
    "gains": gains,
    "comparisons": comparisons,
    "claims": claims,
    "bounds": bounds,
}


@pytest.mark.parametrize("name", CSV_FILES)
def test_the_documented_columns_are_those_written(name):
    written = set(CSV_FILES[name].COLUMNS)
    documented = names_in(first_cells("docs/results.md", f"{name}.csv"))
    if name == "claims":
        documented -= {"supported", "contradicted", "inconclusive"}
    if name == "bounds":  # the docs give the first and last of each series
        series = {each for each in written if re.search(r"^(train|test)_|_norm_\d", each)}
        documented |= series | {*summary.KEYS}
    assert documented == written


def test_every_format_is_listed_with_its_version():
    listed = re.findall(r"^\| `(\w+)` \| (\d+) \|", read("docs/architecture.md"), re.M)
    assert {name: int(version) for name, version in listed} == FORMAT_VERSIONS


def test_every_example_of_a_config_is_valid():
    blocks = [each for page in PAGES for each in re.findall(r"```yaml\n(.*?)```", read(page), re.S)]
    examples = [each for each in map(yaml.safe_load, blocks) if "set-resources" not in each]
    assert len(examples) > 5
    for example in examples:
        if "methods" in example:  # a study's keys alone
            example = {"studies": {"mine": example}}
        if "studies" not in example:
            example["studies"] = {"mine": {"datasets": [*example["datasets"]]}}
        config.load(example)


def test_every_command_is_documented_and_every_documented_one_parses():
    parser, text = make_parser(), "\n".join(map(read, PAGES))
    (commands,) = (each for each in parser._actions if isinstance(each, _SubParsersAction))
    mentioned = set(re.findall(r"(?:`|^ *)metamargin (\w+)", text, re.M))
    assert mentioned == commands.choices.keys() - {"job"}
    for line in re.findall(r"^ *metamargin (?!run)(.+)", text.replace("\\\n", ""), re.M):
        parser.parse_args(shlex.split(line, comments=True))


def test_the_help_of_run_is_its_own_and_fits_a_screen(capsys):
    with pytest.raises(SystemExit):
        main(["run", "demo", "--help"])
    lines = capsys.readouterr().out.splitlines()
    assert lines[0].startswith("usage: metamargin run") and len(lines) < 24


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", read(page)):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.+)", read(path), re.M)
            anchors = [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in titles]
            assert anchor in anchors


def test_the_citation_is_of_this_version():
    assert yaml.safe_load(read("CITATION.cff"))["version"] == __version__


def test_snakemakes_catalogue_finds_what_it_needs():
    usage = yaml.safe_load(read(".snakemake-workflow-catalog.yml"))["usage"]
    assert usage["software-stack-deployment"]["conda"] and "--configfile" in read(
        "config/README.md"
    )
