"""The model of a row that needs no training: its head, and the name of the model that it scores."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from metamargin.errors import UserError
from metamargin.storage import tensorfiles
from metamargin.storage.integrity import weights_digest


class StoredHead(NamedTuple):
    """A method that needs no training, as a study used it."""

    #: The model whose features it scores.
    model: Path
    #: The method's "name", and a "plugin"'s text.
    head: dict[str, str]
    options: dict[str, Any]
    test_crop: bool | str | None
    #: The training classes' mean feature, if it takes that.
    centre: Tensor | None
    #: Those in which it read the class names, if it reads any.
    prompts: Sequence[str] = ()

    def save(self, path: Path) -> None:
        """Write it beside its model."""
        arrays = {} if self.centre is None else {"centre": self.centre.numpy(force=True)}
        record: dict[str, Any] = {"model": self.model.name, "weights": weights_digest(self.model)}
        record |= {"prompts": self.prompts} if self.prompts else {}
        tensorfiles.save(
            path,
            "head",
            arrays,
            record | {"head": self.head, "options": self.options, "test_crop": self.test_crop},
        )


def load(path: Path) -> StoredHead:
    """Read a head's file, and check that its model lies beside it."""
    arrays, record = tensorfiles.load(path, "head")
    model = path.with_name(record["model"])
    if not (model.is_file() and weights_digest(model) == record["weights"]):
        raise UserError(
            f"{path} holds only a head. Put the {model.name} that it was made with beside it, or "
            "run its study again."
        )
    centre = torch.from_numpy(arrays["centre"]) if arrays else None
    prompts = record.get("prompts", ())
    return StoredHead(
        model, record["head"], record["options"], record["test_crop"], centre, prompts
    )
