"""The plain methods' training and evaluation, a step at a time."""

from itertools import count

import torch
from torch import Tensor

from benchmarks.plain import loading
from benchmarks.plain.methods import METHODS
from benchmarks.protocol import (
    FEATURES,
    IMAGE_SIZE,
    LEARNING_RATE,
    QUERY,
    SHOT,
    TRAINING_CLASSES,
    WAY,
    Job,
    Setting,
)


def autocast(setting: Setting) -> torch.autocast:
    return torch.autocast(setting.device, torch.bfloat16, setting.precision == "bfloat16")


def labels(each: int, device: str) -> Tensor:
    return torch.arange(WAY).repeat_interleave(each).to(device)


def train(name: str, setting: Setting) -> Job:
    pretrains = METHODS[name].pretrains
    model = METHODS[name](IMAGE_SIZE, TRAINING_CLASSES if pretrains else WAY).to(setting.device)
    optimiser = torch.optim.Adam(model.parameters(), lr=LEARNING_RATE)
    data = loading.batches(setting) if pretrains else loading.episodes(setting, "train")
    support_labels, query_labels = labels(SHOT, setting.device), labels(QUERY, setting.device)
    steps = count(1)

    def step() -> float:
        with autocast(setting):
            if pretrains:
                images, classes = next(data)
                loss = model.loss(model.classify(images), classes)
            else:
                support, queries = next(data)
                loss = model.loss(model(support, support_labels, queries), query_labels)
        (loss + model.auxiliary).backward()
        if next(steps) % model.episodes_per_update == 0:
            optimiser.step()
            optimiser.zero_grad()
        return loss.item()

    return Job(step)


def evaluate(name: str, setting: Setting) -> Job:
    model = METHODS[name](IMAGE_SIZE, WAY).to(setting.device).eval()
    data = loading.episodes(setting, "test")
    support_labels, query_labels = labels(SHOT, setting.device), labels(QUERY, setting.device)

    def step() -> float:
        support, queries = next(data)
        with torch.no_grad(), autocast(setting):
            scores = model(support, support_labels, queries)
        return (scores.argmax(1) == query_labels).float().mean().item()

    return Job(step)


def heads(name: str, setting: Setting) -> Job:
    model = METHODS[name](IMAGE_SIZE, WAY)
    support = torch.rand(WAY * SHOT, FEATURES, device=setting.device)
    queries = torch.rand(WAY * QUERY, FEATURES, device=setting.device)
    support_labels = labels(SHOT, setting.device)
    return Job(lambda: model.score(support, support_labels, queries))
