"""JPEG files through torchvision's transforms and a DataLoader."""

import random
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from torch import Tensor
from torch.utils.data import DataLoader, Dataset, RandomSampler
from torchvision import transforms
from torchvision.datasets import ImageFolder

from benchmarks.protocol import BATCH_SIZE, IMAGE_SIZE, QUERY, SHOT, WAY, Setting

#: More steps than any benchmark takes, so that no loader has to restart its workers.
ENDLESS = 10**6


def transform(part: str) -> transforms.Compose:
    if part == "train":
        steps = [
            transforms.RandomResizedCrop(IMAGE_SIZE),
            transforms.ColorJitter(0.4, 0.4, 0.4),
            transforms.RandomHorizontalFlip(),
        ]
    else:
        steps = [transforms.Resize([int(1.15 * IMAGE_SIZE)] * 2), transforms.CenterCrop(IMAGE_SIZE)]
    normalise = transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    return transforms.Compose([*steps, transforms.ToTensor(), normalise])


def workers(setting: Setting) -> int:
    """On a CPU the workers take their time from the network. A GPU waits for them."""
    return min(16, setting.threads) if setting.device == "cuda" else max(1, setting.threads // 2)


def load(dataset: Dataset, setting: Setting, **options: Any) -> Iterator[Any]:
    loader = DataLoader(
        dataset,
        num_workers=workers(setting),
        pin_memory=setting.device == "cuda",
        **options,
    )
    return iter(loader)


def batches(setting: Setting) -> Iterator[tuple[Tensor, Tensor]]:
    dataset = _folder(setting, "train")
    sampler = RandomSampler(dataset, num_samples=ENDLESS * BATCH_SIZE)
    for batch in load(dataset, setting, batch_size=BATCH_SIZE, sampler=sampler):
        yield tuple(each.to(setting.device, non_blocking=True) for each in batch)


def episodes(setting: Setting, part: str) -> Iterator[tuple[Tensor, Tensor]]:
    """Support and query images, each ordered class by class."""
    dataset = _folder(setting, part)
    for images, _ in load(dataset, setting, batch_sampler=_draw(dataset.targets)):
        images = images.to(setting.device, non_blocking=True).unflatten(0, (WAY, -1))
        yield images[:, :SHOT].flatten(0, 1), images[:, SHOT:].flatten(0, 1)


def _folder(setting: Setting, part: str) -> ImageFolder:
    return ImageFolder(setting.data / "images" / part, transform(part))


def _draw(targets: list[int]) -> Iterator[list[int]]:
    classes = defaultdict(list)
    for index, target in enumerate(targets):
        classes[target].append(index)
    while True:
        chosen = random.sample(list(classes.values()), WAY)
        yield [index for members in chosen for index in random.sample(members, SHOT + QUERY)]
