"""A run's settings, and where its files go."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from metamargin.catalogue import (
    CONV4,
    PRETRAINED,
    BackboneInfo,
    MethodInfo,
    backbone_info,
    method_info,
)
from metamargin.storage.files import SCRATCH
from metamargin.storage.naming import digest, slug

#: Larger checkpoints come less often, and a finished run keeps only one. MatchingNet's is 1.2 GB.
LARGE_CHECKPOINT_BYTES = 256 * 2**20
RUNS = "results/runs"
#: The learning curve, in a run's folder.
CURVE = "curve.csv"
CURVE_COLUMNS = ("step", "loss", "accuracy", "validation_accuracy", "seconds")


@dataclass(frozen=True)
class PretrainedWeights:
    """The job that downloads a backbone."""

    name: str

    @property
    def path(self) -> str:
        """The marker of a finished download."""
        return f"resources/backbones/{slug(self.name)}-{digest(name=self.name)}/complete"

    @property
    def weights(self) -> Path:
        """The file that holds them."""
        return Path(self.path).with_name("weights.safetensors")


@dataclass(frozen=True)
class Run:
    """Everything that affects the course of a training. The budget only says where it stops.

    A schedule that depends on the budget has it as `horizon`, or in `decay_at`.
    """

    #: The key of the dataset.
    data: str
    method: str
    loss: str
    rho: float | None
    seed: int
    image_size: int
    #: True stands for `resized_crop`.
    augment: bool | str
    learning_rate: float
    precision: str
    options: dict[str, Any] = field(default_factory=dict)
    # Of validation's episodes, and of training's unless `train_way` and its like say otherwise:
    way: int | None = None
    shot: int | None = None
    query: int | None = None
    validate_every: int | None = None
    validation_episodes: int | None = None
    # Of a method that pre-trains:
    batch_size: int | None = None
    # Each of these is None where it is not used:
    backbone: str | None = None
    frozen: bool | None = None
    #: The backbone's own input size holds, and `image_size` is only a guess at it.
    native_size: bool | None = None
    train_way: int | None = None
    halve_every: int | None = None
    #: False where evaluation takes the whole image, or "backbone" for a pretrained one's resizing.
    test_crop: bool | str | None = None
    #: The options of the loss and the backbone that are off their defaults.
    loss_options: dict[str, Any] | None = None
    backbone_options: dict[str, Any] | None = None
    #: The text of the user's "method", "loss", "backbone" or "transform".
    plugins: dict[str, str] | None = None
    train_shot: int | None = None
    train_query: int | None = None
    #: "sgd" or "adamw", in place of Adam.
    optimizer: str | None = None
    momentum: float | None = None
    weight_decay: float | None = None
    #: "step", with `decay_at` and `decay_factor`; or "cosine", which reaches 0 at `horizon`.
    schedule: str | None = None
    decay_at: list[int] | None = None
    decay_factor: float | None = None
    horizon: int | None = None
    warmup: int | None = None
    #: "last" for a method that trains on episodes, or "best" for one that pre-trains.
    checkpoint: str | None = None
    #: Where the weights start: the name of a "run" and its "budget", or a file's "sha256".
    init_from: dict[str, Any] | None = None
    #: What a reader knows those weights as. It is no part of the run's name.
    origin: str | None = field(default=None, compare=False)

    @property
    def pretrained(self) -> PretrainedWeights | None:
        """The download that its backbone needs, if any."""
        name = self.backbone or ""
        return PretrainedWeights(name) if name.startswith(PRETRAINED) else None

    @property
    def info(self) -> MethodInfo:
        """What its method declares."""
        info = method_info(self.method, (self.plugins or {}).get("method"))
        # Release 0.1 trained every plug-in on episodes, whatever its base class.
        episodic = self.shot and not self.batch_size
        return replace(info, pretrains=False) if info.pretrains and episodic else info

    @property
    def training_shape(self) -> tuple[int, int, int]:
        """The way, shot and queries of its training episodes. It must have some."""
        assert self.way and self.shot and self.query
        own = self.train_way, self.train_shot, self.train_query
        return own[0] or self.way, own[1] or self.shot, own[2] or self.query

    @property
    def backbone_info(self) -> BackboneInfo:
        """What its backbone declares."""
        return backbone_info(self.backbone or CONV4, (self.plugins or {}).get("backbone"))

    @property
    def name(self) -> str:
        """Its folder's name: the main settings, and a hash of them all."""
        shot = [f"{self.train_shot or self.shot}shot"] if self.shot else []
        rho = [f"rho{self.rho:g}"] if self.rho else []
        named = {key: self.options.get(key) for key in self.info.named_options}
        words = [key if value is True else value for key, value in named.items()]
        names = [slug(each) for each in (self.method, *words, self.backbone, self.loss) if each]
        key = digest(**vars(self) | {"origin": None})
        return "-".join([*names, *shot, *rho, f"seed{self.seed}", key])


def blur_warning(runs: Iterable[Run], images: Mapping[str, Any]) -> str | None:
    """Warn if a run would enlarge tiny crops of `images`, an entry of a split's facts."""
    side = min(images["source_side"], images["store_side"])
    if not any(run.augment is True and side <= run.image_size for run in runs):
        return None
    return (
        f"The images of {images['name']} have {side} pixels a side, no more than the network "
        "takes. `augment: true` enlarges crops of as little as 8% of an image, which blurs them "
        "and costs accuracy. Set `augment: enlarged_crop` or `augment: padded_crop`."
    )


def title_of(folder: Path) -> str:
    """Return what messages call a run. Nothing shorter tells all runs apart."""
    return folder.relative_to(RUNS).as_posix()


def model_file(folder: Path, budget: int) -> Path:
    """Return the path of a run's model at a budget."""
    return folder / f"model-{budget}.safetensors"


def kept_features(model: Path) -> Path:
    """Return the folder in which a model's features are kept until its study ends."""
    return SCRATCH / "features" / digest(model=model.as_posix())


def progress_file(folder: Path) -> Path:
    """Return where a training job notes the shares of its steps done at its start, and by now."""
    return SCRATCH / "progress" / digest(folder=folder.as_posix())


def checkpoint_files(folder: Path, first: int = 0, last: float = math.inf) -> dict[int, Path]:
    """Return a run's checkpoints by step, newest first."""
    named = {path.stem.partition("-")[2]: path for path in folder.glob("checkpoint-*.safetensors")}
    steps = sorted((int(step) for step in named if step.isdecimal()), reverse=True)
    return {step: named[str(step)] for step in steps if first <= step <= last}
