"""easyfsl as its documentation uses it, on the plain Conv-4 and the recipe's transforms."""

import json
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import Sampler

from benchmarks.plain import loading
from benchmarks.plain.jobs import autocast
from benchmarks.plain.layers import conv4, conv4_maps
from benchmarks.protocol import FEATURES, LEARNING_RATE, QUERY, SHOT, WAY, Job, Setting

#: Each method's class in easyfsl, its backbone, its options and its loss.
METHODS = {
    "proto_net": ("PrototypicalNetworks", conv4, {}, F.cross_entropy),
    "matching_net": ("MatchingNetworks", conv4, {"feature_dimension": FEATURES}, F.nll_loss),
    "relation_net": ("RelationNetworks", conv4_maps, {"feature_dimension": 64}, F.cross_entropy),
}
DIFFERENCES = (
    "easyfsl's methods differ a little from ours. All normalise support and queries as separate "
    "batches. Its ProtoNet does not square distances. Its MatchingNet neither normalises queries "
    "nor scales cosines. Its relation module pads the first convolution, pools to 5×5 and 1×1, "
    "and ends in a sigmoid."
)


def train(name: str, setting: Setting) -> Job:
    model, data = _model(name, setting), _tasks(setting, "train")
    optimiser = torch.optim.Adam(model.parameters(), lr=LEARNING_RATE)
    criterion = METHODS[name][-1]

    def step() -> float:
        support, support_labels, queries, query_labels = next(data)
        optimiser.zero_grad()
        with autocast(setting):
            model.process_support_set(support, support_labels)
            loss = criterion(model(queries), query_labels)
        loss.backward()
        optimiser.step()
        return loss.item()

    return Job(step)


def evaluate(name: str, setting: Setting) -> Job:
    from easyfsl.utils import evaluate_on_one_task

    model, data = _model(name, setting).eval(), _tasks(setting, "test")

    def step() -> tuple[int, int]:
        with torch.no_grad(), autocast(setting):
            return evaluate_on_one_task(model, *next(data))

    return Job(step)


def _model(name: str, setting: Setting) -> nn.Module:
    from easyfsl import methods

    title, backbone, options, _ = METHODS[name]
    return getattr(methods, title)(backbone(), **options).to(setting.device)


def _tasks(setting: Setting, part: str) -> Iterator[list[Any]]:
    from easyfsl.datasets import EasySet
    from easyfsl.samplers import TaskSampler

    # EasySet is the faster of its two ways: WrapFewShotDataset decodes every image twice.
    roots = sorted(map(str, (setting.data / "images" / part).iterdir()))
    with TemporaryDirectory() as folder:
        specs = Path(folder, "specs.json")
        specs.write_text(json.dumps({"class_names": roots, "class_roots": roots}))
        dataset = EasySet(specs, transform=loading.transform(part))
    # easyfsl 1.5 gives Sampler a `data_source`, which recent versions of torch refuse.
    with patch.object(Sampler, "__init__", lambda *_, **__: None):
        sampler = TaskSampler(dataset, WAY, SHOT, QUERY, n_tasks=loading.ENDLESS)
    tasks = loading.load(
        dataset, setting, batch_sampler=sampler, collate_fn=sampler.episodic_collate_fn
    )
    return ([each.to(setting.device) for each in task[:4]] for task in tasks)
