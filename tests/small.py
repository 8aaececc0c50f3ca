"""A dataset and runs small enough to train in a blink."""

from itertools import product

import numpy as np
import torch
from PIL import Image

from metamargin.catalogue import LOSSES, METHODS, TRAINED, loss_info, method_info
from metamargin.data.episodes import Episodes, EpisodeSpec
from metamargin.data.layout import FOLDERS
from metamargin.data.splits import Images, write_split
from metamargin.data.store import write_arrays
from metamargin.run import Run, model_file
from metamargin.storage import tensorfiles
from metamargin.training.loop import Trainer

CPU = torch.device("cpu")
HEADS = [name for name in METHODS if name not in TRAINED]
#: Those that work on any backbone.
WITHOUT_TEXT = [name for name in METHODS if not METHODS[name].uses_text]
PAIRS = list(product(TRAINED, LOSSES))
SHAPE = EpisodeSpec(way=3, shot=2, query=2)
PARTS = {f"class{i:02d}": ("train", "train", "validation", "test")[i % 4] for i in range(16)}


def pictures(name, seed=0, count=8, side=24):
    """Noise around a coarse pattern that belongs to the class."""
    random = np.random.default_rng([seed, *name.encode()])
    pattern = random.uniform(70, 180, (4, 4, 3)).repeat(side // 4, 0).repeat(side // 4, 1)
    return (pattern + random.normal(0, 90, (count, side, side, 3))).clip(0, 255).astype(np.uint8)


def write_small_split(folder, test_seed=0):
    classes = {name: pictures(name, test_seed * (part == "test")) for name, part in PARTS.items()}
    write_arrays(folder / "store", classes, PARTS)
    write_split(folder / "split.json", [Images("small", FOLDERS, str(folder / "store"))])
    return folder / "split.json"


def write_class_folders(folder):
    for name, part in PARTS.items():
        (folder / part / name).mkdir(parents=True)
        for number, pixels in enumerate(pictures(name)):
            Image.fromarray(pixels).save(folder / part / name / f"{number}.png")
    return folder


def small_run(method="proto_net", loss="cross_entropy", **changes):
    plugins = changes.get("plugins", {})
    info = method_info(method, plugins.get("method"))
    fields = {
        "seed": 0,
        "image_size": max(22, info.smallest_image),
        "augment": True,
        "learning_rate": 1e-3,
    }
    has_rho = loss_info(loss, plugins.get("loss")).has_rho
    fields |= {"precision": "float32", "rho": 1.0 if has_rho else None}
    if info.pretrains:
        fields["batch_size"] = 24
    else:
        fields |= {**vars(SHAPE), "validate_every": 2, "validation_episodes": 3}
    return Run("small", method, loss, **fields | changes)


def trainer(run, folder, split, device=CPU, **settings):
    validation = None
    if run.way:
        shape = EpisodeSpec(run.way, run.shot, run.query)
        validation = Episodes.draw(split, "validation", shape, run.validation_episodes)
    return Trainer(run, folder, split, validation, device, **settings)


def outcome(folder, budget):
    """A model's weights and learning curve, without its timings."""
    arrays, record = tensorfiles.load(model_file(folder, budget), "model")
    curve = [point | {"seconds": None} for point in record["curve"]]
    return {name: array.tobytes() for name, array in arrays.items()}, curve, record["chosen_step"]
