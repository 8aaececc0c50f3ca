"""A study of four runs, whose files the tests write by hand."""

from pathlib import Path

from metamargin.planning.planner import Planner
from metamargin.storage.files import write_text

CONFIG = """
studies:
  mine: {datasets: [glyphs], methods: [proto_net], shots: [5], rhos: [1, 2, 3], image_size: 16,
         train_episodes: 1000, validate_every: 250, device: cpu, bounds: {methods: []}}
"""
MINE = ("mine", "--configfile", "mine.yaml")


def planned():
    write_text(Path("mine.yaml"), CONFIG)
    return Planner({}, [Path("mine.yaml")]).study("mine")


def finish(evaluation):
    for path in (evaluation.training.path, evaluation.model, evaluation.path):
        write_text(Path(path), "")
