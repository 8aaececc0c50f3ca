"""A run's settings, and where its files go."""

import math
from dataclasses import dataclass, field, fields, replace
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
from metamargin.catalogue.plugin_text import took_one_episode
from metamargin.storage.files import SCRATCH
from metamargin.storage.naming import digest, slug

#: Larger checkpoints come less often, and a finished run keeps only one. MatchingNet's is 1.2 GB.
LARGE_CHECKPOINT_BYTES = 256 * 2**20
RUNS = "results/runs"
#: Where the features of pretrained backbones are kept, for all studies.
SHARED_FEATURES = Path("resources/features")
#: The learning curve, in a run's folder.
CURVE = "curve.csv"
#: In the folder of a run that starts from another, a hash of the weights that it started from.
START = "start.sha256"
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


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The settings of training. A field takes the config's key of its name, if that is set.

    A field at its default is no part of a run's name, so a new one renames no run. The budget only
    says where training stops, unless the schedule has it as `horizon` or in `decay_at`.
    """

    image_size: int
    #: True stands for `resized_crop`. `crop` resolves "auto" from the images' size.
    augment: bool | str
    learning_rate: float
    precision: str
    # Of validation's episodes, and of training's unless `train_way` and its like say otherwise:
    way: int | None = None
    shot: int | None = None
    query: int | None = None
    train_way: int | None = None
    train_shot: int | None = None
    train_query: int | None = None
    validate_every: int | None = None
    validation_episodes: int | None = None
    #: Of a method that pre-trains.
    batch_size: int | None = None
    frozen: bool | None = None
    #: The backbone's own input size holds, and `image_size` is only a guess at it.
    native_size: bool | None = None
    #: False where evaluation takes the whole image, or "backbone" for a pretrained one's resizing.
    test_crop: bool | str | None = None
    #: "sgd" or "adamw", in place of Adam.
    optimizer: str | None = None
    momentum: float | None = None
    weight_decay: float | None = None
    halve_every: int | None = None
    #: "step", with `decay_at` and `decay_factor`; or "cosine", which reaches 0 at `horizon`.
    schedule: str | None = None
    decay_at: list[int] | None = None
    decay_factor: float | None = None
    horizon: int | None = None
    warmup: int | None = None
    #: "last" for a method that trains on episodes, or "best" for one that pre-trains.
    checkpoint: str | None = None

    def crop(self, source_side: int, store_side: int) -> bool | str:
        """Return what `augment` means for training images of these sizes, in pixels.

        The resized crop takes as little as 8% of an image, which blurs one that is small already.
        """
        if self.augment != "auto":
            return "resized_crop" if self.augment is True else self.augment
        return "resized_crop" if min(source_side, store_side) > self.image_size else "enlarged_crop"


@dataclass(frozen=True)
class Run(Recipe):
    """Everything that affects the course of a training: a recipe, and what is trained by it."""

    #: The key of the dataset.
    data: str
    method: str
    loss: str
    rho: float | None
    seed: int
    options: dict[str, Any] = field(default_factory=dict)
    #: None for Conv-4.
    backbone: str | None = None
    #: The options of the loss and the backbone that are off their defaults.
    loss_options: dict[str, Any] | None = None
    backbone_options: dict[str, Any] | None = None
    #: The text of the user's "method", "loss", "backbone" or "transform".
    plugins: dict[str, str] | None = None
    #: Values that are hashed into its name in place of its own, to find an existing folder.
    name_overrides: dict[str, Any] | None = field(default=None, compare=False)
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
        source = (self.plugins or {}).get("method")
        info = method_info(self.method, source)
        # Release 0.1 trained every plug-in on episodes, one at a time, whatever its base class.
        if source and took_one_episode(source):
            info = replace(info, episodes_per_update=1)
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
        names = [slug(part) for part in (self.method, *words, self.backbone, self.loss) if part]
        used = (x.name for x in fields(self) if x.compare and getattr(self, x.name) != x.default)
        settings = {name: getattr(self, name) for name in used}
        key = digest(**settings | (self.name_overrides or {}))
        return "-".join([*names, *shot, *rho, f"seed{self.seed}", key])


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
