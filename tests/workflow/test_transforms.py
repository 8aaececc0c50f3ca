"""The crops, through the whole workflow."""

import json

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.transforms.functional import normalize, to_tensor

import metamargin
from metamargin.data.episodes import Episodes
from metamargin.data.splits import Split
from metamargin.kernels.plain_images import IMAGENET_DEVIATION, IMAGENET_MEAN
from metamargin.models import saved
from metamargin.planning.planner import Planner
from tests.small import SHAPE
from tests.workflow.project import Project


@torch.no_grad()
@pytest.mark.slow
def test_whole_images_are_scored_and_small_ones_get_the_mild_crop(workdir):
    project = Project(workdir, image_size=24, test_crop=False)
    project.snakemake("results/mine/tables/table1.tex")
    assert "the enlarged crop" in (workdir / "results/mine/tables/table1.tex").read_text()

    (evaluation,) = Planner(project.config).study("mine").evaluations
    split_file, _, test_file = (workdir / each for each in evaluation.inputs)
    store = Split.open(split_file).subsets["test"].store.images
    episodes = Episodes.load(test_file).rows
    method, _ = saved.load(workdir / evaluation.model)
    whole = torch.stack([to_tensor(each) for each in store])
    whole, labels = normalize(whole, IMAGENET_MEAN, IMAGENET_DEVIATION), SHAPE.support_labels
    scores = [method(whole[rows], torch.tensor(labels)) for rows in SHAPE.flatten(episodes)]
    accuracies = [100 * np.mean(each.argmax(1).numpy() == SHAPE.query_labels) for each in scores]
    assert json.loads((workdir / evaluation.path).read_text())["accuracies"] == accuracies

    pictures = [[Image.fromarray(store[row]) for row in rows] for rows in episodes[0]]
    support = {str(number): each[: SHAPE.shot] for number, each in enumerate(pictures)}
    (found,) = metamargin.load(evaluation.model).predict(support, pictures[0][SHAPE.shot])
    assert [*found.scores.values()] == pytest.approx(scores[0][0].tolist(), abs=1e-3)
