"""A working directory in which the real workflow runs."""

import csv
import os
import re
import shutil
import subprocess
import sys
from collections import Counter

import yaml

from metamargin.runtime.project import ROOT
from tests.small import SHAPE, write_class_folders

TINY = {
    "datasets": ["photos"],
    "methods": ["proto_net"],
    "losses": ["multi_margin"],
    "shots": [SHAPE.shot],
    "rhos": [1],
    "way": SHAPE.way,
    "query": SHAPE.query,
    "image_size": 22,
    "train_episodes": 6,
    "pretrain_epochs": 2,
    "validate_every": 2,
    "validation_episodes": 3,
    "test_episodes": 20,
    "device": "cpu",
    "bounds": {"methods": []},
}


class Project:
    def __init__(self, folder, **settings):
        self.folder = folder
        if not (folder / "my photos").exists():
            write_class_folders(folder / "my photos")
        self.config = {"datasets": {"photos": {"source": "my photos"}}, "studies": {"mine": TINY}}
        self.set(**settings)

    def set(self, **settings):
        self.config["studies"]["mine"] = self.config["studies"]["mine"] | settings
        (self.folder / "mine.yaml").write_text(yaml.safe_dump(self.config))

    def use_as_module(self, repository):
        """Write a workflow that imports ours from git. Its target is `few_shot_mine`."""
        config = {"theirs": 1, "ours": self.config}
        (self.folder / "config.yaml").write_text(yaml.safe_dump(config))
        (self.folder / "Snakefile").write_text(
            'configfile: "config.yaml"\n'
            "module metamargin:\n"
            f'    snakefile: gitfile("{repository}", "workflow/Snakefile", tag="v1")\n'
            '    config: config["ours"]\n'
            "use rule * from metamargin as few_shot_*\n"
        )

    def command(self, *arguments):
        snakemake = [sys.executable, "-m", "snakemake", *map(str, arguments)]
        return [*snakemake, "-s", ROOT / "Snakefile", "-c", "2", "--configfile", "mine.yaml"]

    def snakemake(self, *arguments, succeeds=True, **environment):
        return run(self.command(*arguments), self.folder, succeeds, **environment)

    def planned(self, *arguments):
        """How many jobs of each rule a run would start."""
        return Counter(rules_in(self.snakemake(*arguments, "-n")))

    def rows(self, name="mine/summary.csv"):
        with (self.folder / "results" / name).open(encoding="utf-8") as file:
            return list(csv.DictReader(file))


def commit_working_tree(folder):
    """Make a git repository of the project as it is now, with the tag v1."""
    for name in ("workflow", "envs", "profiles"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("Snakefile", "config.yaml", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for words in (["init"], ["add", "."], ["commit", "-m", "Release"], ["tag", "v1"]):
        run([*git, *words], folder)
    return folder


def rules_in(output):
    """The rule of each job that Snakemake announced, in order."""
    return re.findall(r"^(?:local)?rule (\S+):", output, re.M)


def run(command, folder, succeeds=True, **environment):
    done = subprocess.run(
        command,
        cwd=folder,
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=1200,
    )
    assert (done.returncode == 0) == succeeds, done.stdout
    return done.stdout
