"""A trained model as a classifier of new images, from a few examples of each class."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from metamargin.backbones.texts import Texts, embed_names
from metamargin.catalogue import PRETRAINED
from metamargin.data import class_names
from metamargin.data.decode import Levels, decode, levels_of
from metamargin.errors import UserError
from metamargin.inference import assessment, classifier_file
from metamargin.inference.fitted import FittedClassifier, Prediction
from metamargin.inference.images import (
    FileName,
    Named,
    Picture,
    Pictures,
    Support,
    examples_in,
    listed,
    progress_bar,
    read,
)
from metamargin.inference.network import Decoded, Network
from metamargin.inference.opening import (
    NAMES_HEAD,
    MethodSpec,
    open_model,
    open_pretrained,
    with_head,
)
from metamargin.inference.page import write_page
from metamargin.storage.files import DamagedFile, check_suffix

if TYPE_CHECKING:
    from metamargin.inference.alignment import Alignment

log = logging.getLogger(__name__)

#: The side of an image in the picture of its alignment, before it is cropped.
SHOWN_SIDE = 256


class Classifier:
    """A trained model, ready to label new images. `metamargin.load` returns one."""

    def __init__(
        self,
        model: FileName,
        *,
        device: str = "cpu",
        trust_code: bool = False,
        method: MethodSpec | None = None,
        options: Mapping[str, Any] | None = None,
        backbone: str | None = None,
        image_size: int | None = None,
    ) -> None:
        self.path = Path(model).absolute()
        if classifier_file.is_classifier(self.path):
            raise UserError(
                f"{model} is a fitted classifier, which only labels images: `metamargin predict "
                f"{model} IMAGE`. It takes no support and no other method. For those, name a model."
            )
        if os.fspath(model).startswith(PRETRAINED) and not self.path.is_file():
            if backbone or image_size:
                raise UserError(f"{model} has its own backbone and image size, so give neither.")
            self.opened = open_pretrained(os.fspath(model), method, options)
        else:
            try:
                self.opened = open_model(
                    Path(model),
                    method,
                    options,
                    backbone=backbone,
                    image_size=image_size,
                    trust_code=trust_code,
                )
            except DamagedFile:
                raise UserError(
                    f"{model} is damaged, or is not a model file. summary.csv names each run's "
                    "`model`."
                ) from None
        #: The `torch.nn.Module` that embeds and scores.
        self.method = self.opened.method
        self._network = Network(self.opened, device)
        self.device = self._network.device

    def fit(self, support: Support, *, prompts: Sequence[str] = ()) -> FittedClassifier:
        """Return a classifier of the support's classes, which no longer needs their images.

        `support` is a folder or archive of class folders, or each class's examples by name.
        `prompts` are for a method that also reads the classes' names.
        """
        return self._fit(examples_in(support), prompts)

    def fit_names(self, classes: Sequence[str], *, prompts: Sequence[str] = ()) -> FittedClassifier:
        """Return a classifier from the classes' names alone. It takes an image–text model."""
        names = [] if isinstance(classes, str) else [str(name).strip() for name in classes]
        if len(names) < 2 or not all(names) or len({*names}) < len(names):
            raise UserError(f"classes: give two or more different names, not {classes!r:.80}.")
        texts = self.texts({name: name.replace("_", " ") for name in names}, prompts)
        opened = self.opened
        if not opened.info.names_only:
            trained = opened._replace(method=opened.under_head or opened.method)
            opened = with_head(trained, {"name": NAMES_HEAD}, {}, None, trust_code=False)
        network = Network(opened, str(self.device)).with_texts(texts)
        no_examples = torch.empty(0, opened.method.width)
        return FittedClassifier(network, dict.fromkeys(names, 0), no_examples, opened.levels)

    def texts(self, names: Mapping[str, str], prompts: Sequence[str] = ()) -> Texts:
        """Return the text features of classes, given each one's name in words."""
        prompts = [prompts] if isinstance(prompts, str) else prompts
        prompts = prompts or self.opened.prompts or class_names.USUAL_PROMPTS
        if problems := class_names.prompt_problems(prompts, "prompts"):
            raise UserError(problems[0])
        return embed_names(self.opened.run.backbone, names, prompts)

    def predict(
        self,
        support: Support,
        images: Pictures,
        *,
        probabilities: bool = False,
        unknown: bool = False,
    ) -> list[Prediction]:
        """Fit to the support, and return a prediction for each image."""
        return self.fit(support).predict(images, probabilities=probabilities, unknown=unknown)

    def assess(self, support: Support, *, page: FileName | None = None) -> assessment.Assessment:
        """Say how well `predict` will do with this support, and write an HTML `page` if asked."""
        if page:
            check_suffix("page", Path(page), ".html")
        classes = examples_in(support)
        fitted = self._fit(classes)
        wrong = assessment.mistakes(fitted.left_out_scores(), fitted.targets, fitted.classes)
        if self.method.transductive:
            log.warning(
                "This method is transductive, so the accuracy is that on a large batch whose "
                "classes are equally frequent. On others it can be much lower."
            )
        flat = fitted.features.flatten(1)
        if copies := len(flat) - len(flat.unique(dim=0)):
            log.warning(
                "Copies among the examples make the accuracy too high: %d. "
                "`metamargin inspect` lists them.",
                copies,
            )
        files = [name for examples in classes.values() for name, _ in examples]
        found = assessment.summarise(wrong, fitted.sizes, fitted.classes, files)
        if page:
            write_page(Path(page), found, wrong, classes, fitted.levels)
        return found

    def embed(self, images: Pictures) -> Tensor:
        """Return the images' features, on the CPU."""
        self._network.check_features("to give")
        return self._embed(*self._named(images)).cpu()

    def preprocess(self, images: Pictures) -> Tensor:
        """Return the images as the network's input, (n, 3, size, size), on the model's device."""
        return self._network.inputs(self._decoded(*self._named(images)))

    def align(self, support: Support, image: Picture) -> "Alignment":
        """Match an image's regions with those of the best example of its predicted class."""
        from metamargin.inference.alignment import Alignment  # which imports Matplotlib

        method: Any = self.method
        if not hasattr(method, "align"):
            raise UserError(
                f"{self.opened.info.title} does not match images region by region, "
                "so it has no alignment to show. SAML has."
            )
        classes, named = examples_in(support), read(image)
        fitted = self._fit(classes)
        levels = fitted.levels or levels_of([named])
        query = self._embed([named], levels)
        number = int(fitted.score(query).argmax())
        label, examples = fitted.classes[number], fitted.features[fitted.targets == number]
        with self._network.inference():
            one_class_each = torch.eye(len(examples)).to(query)
            best = int(self._network.score(examples, one_class_each, query).argmax())
            relations, weights = method.align(query[0], examples[best])
        return Alignment(
            label,
            [self._as_seen(shown, levels) for shown in (named, classes[label][best])],
            [regions.norm(dim=1).numpy(force=True) for regions in (query[0], examples[best])],
            relations.numpy(force=True),
            (weights * relations).numpy(force=True),
            getattr(method, "span", 1.0),
        )

    def _fit(
        self, classes: Mapping[str, Sequence[Named]], prompts: Sequence[str] = ()
    ) -> FittedClassifier:
        network = self._network
        self.opened.check_names(prompts)
        if self.method.uses_text:
            names = class_names.in_words(classes, {}, "Rename it.")
            network = network.with_texts(self.texts(names, prompts))
        named = [image for examples in classes.values() for image in examples]
        levels = self.opened.levels or levels_of(named)
        sizes = {name: len(examples) for name, examples in classes.items()}
        return FittedClassifier(network, sizes, self._embed(named, levels), levels)

    def _named(self, images: Pictures) -> tuple[list[Named], Levels | None]:
        if not (named := [*map(read, listed(images))]):
            raise UserError("There is no image to embed. Give at least one.")
        return named, self.opened.levels or levels_of(named)

    def _decoded(self, images: Sequence[Named], levels: Levels | None) -> Iterator[Decoded]:
        with progress_bar("Reading", len(images)) as bar:
            for image in images:
                yield self._network.decode(image, levels)
                bar.update()

    def _embed(self, images: Sequence[Named], levels: Levels | None) -> Tensor:
        with self._network.inference():
            return self._network.embed(self._decoded(images, levels))

    def _as_seen(self, image: Named, levels: Levels | None) -> np.ndarray:
        box = self._network.transform.for_evaluation(1)[0]
        start, _, end, _ = (box * SHOWN_SIDE).round().astype(int)
        pixels, _ = decode(image[1], image[0], SHOWN_SIDE, levels)
        return pixels[start:end, start:end]


def load(
    model: FileName, *, device: str = "cpu", trust_code: bool = False, **how: Any
) -> Classifier | FittedClassifier:
    """Return a classifier for new images, from a model file, or from "timm/NAME" or "hf/NAME".

    `method` and `options` give it another head. Weights from elsewhere need a `method`, and may
    need a `backbone` and an `image_size`. The file of a fitted classifier gives that classifier.
    """
    if classifier_file.is_classifier(Path(model)) and not any(how.values()):
        return FittedClassifier.open(Path(model), device=device, trust_code=trust_code)
    return Classifier(model, device=device, trust_code=trust_code, **how)
