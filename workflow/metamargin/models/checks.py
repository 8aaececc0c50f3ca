"""Checking what a run's plug-ins return, and reporting their exceptions by name and line."""

import linecache
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import wraps
from typing import Any

import torch
from torch import Tensor, nn

from metamargin.catalogue import CONV4
from metamargin.errors import Diverged, UserError
from metamargin.methods.base import Method
from metamargin.models import guards, plugins
from metamargin.run import Run


class Checks:
    """Wraps the plug-ins of one built method. Shapes are checked always, and values once."""

    def __init__(self, run: Run, outputs: int) -> None:
        self.sources, self.outputs = run.plugins or {}, outputs
        names = {"method": run.method, "loss": run.loss, "backbone": run.backbone or CONV4}
        self.names = {x: f"{x} plug-in '{names.get(x, run.augment)}'" for x in self.sources}
        self.info = run.info if "method" in self.sources else None
        self._seen: set[str] = set()

    @contextmanager
    def blame(self, *suspects: str) -> Iterator[None]:
        """Turn an exception into one message, with the plug-in and the line that raised it.

        If no line of a plug-in was running, the message names the `suspects`, or else all kinds.
        """
        try:
            yield
        except (UserError, MemoryError, torch.OutOfMemoryError):
            raise
        except (Exception, SystemExit) as error:
            if not self.sources:
                raise
            raise UserError(self._describe(error, suspects)) from error

    def method(self, plain: type[Method]) -> type[Method]:
        """Return a subclass of a method that is checked and guarded, or itself with no plug-ins."""
        if not self.sources:
            return plain
        if missing := sorted(plain.__abstractmethods__):
            raise UserError(f"The {self.names['method']} must define `{missing[0]}`.")
        checks: dict[str, Any] = {"score": self._score, "classify": self._classify}
        checks |= {"embed": self._embed, "forward": self._forward}
        members: dict[str, Any] = {"__module__": plain.__module__, "_checks": self}
        for name, check in checks.items():
            members[name] = self._checked(getattr(plain, name), check)
        title = f"the {' or the '.join(self.names.values())}"
        checked = type(plain.__name__, (plain,), members)
        return guards.guarded(checked, title, self.info)

    def loss(self, plain: Callable[..., Tensor]) -> Callable[..., Tensor]:
        """Return a loss whose calls are checked."""
        if "loss" not in self.sources:
            return plain
        if isinstance(plain, nn.Module):
            plain.forward = self._checked(plain.forward, self._loss, "loss")
            return plain
        return self._checked(plain, self._loss, "loss")

    def backbone(self, module: object) -> nn.Module:
        """Return a plug-in's backbone, with its output checked."""
        if not isinstance(module, nn.Module):
            raise self._misfit("backbone", "`backbone()`", module, "a torch.nn.Module")
        module.register_forward_hook(self._backbone)
        return module

    def _checked(self, call: Callable[..., Any], check: Callable[..., None], *kinds: str) -> Any:
        @wraps(call)
        def checked(*arguments: Any, **keywords: Any) -> Any:
            with self.blame(*kinds):
                result = call(*arguments, **keywords)
            if len(arguments) >= check.__code__.co_argcount - 2:  # not if passed by name
                check(result, *arguments)
            return result

        return checked

    def _score(
        self, found: Any, method: Method, support: Tensor, labels: Tensor, queries: Tensor, *_: Any
    ) -> None:
        shape = (*queries.shape[:2], labels.shape[1])
        self._scores("`score`", found, shape, "(episodes, n_queries, way)")

    def _forward(self, found: Any, method: Method, images: Tensor, labels: Tensor, *_: Any) -> None:
        shape = (len(images) - len(labels), labels.shape[1])
        self._scores("`forward`", found, shape, "(n_queries, way)")

    def _classify(self, found: Any, method: Method, images: Tensor, *_: Any) -> None:
        shape = (len(images), self.outputs)
        self._scores("`classify`", found, shape, "(n, setup.outputs)")

    def _scores(self, call: str, found: Any, shape: tuple[int, ...], meaning: str) -> None:
        if "method" in self.sources:
            if not _is_floats(found) or found.shape != shape:
                raise self._misfit("method", call, found, f"floats of shape {shape}: {meaning}")
            self._finite_at_first("method", "scores", found)

    def _embed(self, found: Any, method: Method, images: Tensor, *_: Any) -> None:
        if not isinstance(found, Tensor) or found.shape[:1] != images.shape[:1]:
            raise self._misfit("method", "`embed`", found, f"floats of shape ({len(images)}, ...)")
        if "backbone" in self.sources:
            self._finite_at_first("backbone", "features", found)

    def _loss(self, found: Any, scores: Tensor, *_: Any) -> None:
        if not _is_floats(found) or found.numel() != 1:
            wanted = f"a tensor of shape (): the mean over scores of shape {tuple(scores.shape)}"
            raise self._misfit("loss", "it", found, wanted)
        if torch.is_grad_enabled() and scores.requires_grad and not found.requires_grad:
            raise UserError(
                f"The {self.names['loss']} returned a value that has no gradient. Compute it "
                "with torch, and without `detach`, `item`, `argmax` or a new `torch.tensor`."
            )
        if "loss" not in self._seen and scores.isfinite().all():
            self._finite_at_first("loss", "values", found)

    def _backbone(self, module: nn.Module, inputs: tuple[Any, ...], found: Any) -> None:
        if inputs and isinstance(inputs[0], Tensor):
            count = len(inputs[0])
            if not _is_floats(found) or found.ndim < 2 or len(found) != count:
                wanted = f"floats of shape ({count}, width) or ({count}, channels, side, side)"
                raise self._misfit("backbone", "its module", found, wanted)

    def _finite_at_first(self, kind: str, what: str, found: Tensor) -> None:
        """Later on, such values are the training's divergence, and looking would stall a GPU."""
        if kind not in self._seen:
            self._seen.add(kind)
            if not found.isfinite().all():
                raise Diverged(
                    f"The {self.names[kind]} gave {what} that are not finite at its first call. "
                    "Look for a division by zero, or the root or logarithm of a number below it."
                )

    def _misfit(self, kind: str, call: str, found: object, wanted: str) -> UserError:
        given = "None" if found is None else f"a {type(found).__name__}"
        if isinstance(found, Tensor):
            given = f"{str(found.dtype).removeprefix('torch.')} of shape {tuple(found.shape)}"
        return UserError(f"In the {self.names[kind]}, {call} returned {given}, not {wanted}.")

    def _describe(self, error: BaseException, suspects: tuple[str, ...]) -> str:
        reason = f"{type(error).__name__}: {error}"
        if isinstance(error, ModuleNotFoundError | FileNotFoundError):
            reason += "\nList a file of your own under the plug-in's `depends_on`."
        for frame, number in reversed([*traceback.walk_tb(error.__traceback__)]):
            file = frame.f_code.co_filename
            for kind, source in self.sources.items():
                if (name := plugins.name_of_file(source, file)) is not None:
                    place = f"line {number}" + (f" of {name}" if name else "")
                    line = linecache.getline(file, number).strip()
                    return f"The {self.names[kind]} failed at {place}, `{line}`: {reason}"
        kinds = [kind for kind in suspects if kind in self.names] or self.names
        return f"The {' or the '.join(self.names[kind] for kind in kinds)} failed: {reason}"


def _is_floats(value: object) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point()


def backward(method: Method, loss: Tensor) -> None:
    """Compute a loss's gradients. A plug-in's change to a tensor in place fails only here."""
    checks = getattr(method, "_checks", None)
    with checks.blame() if isinstance(checks, Checks) else nullcontext():
        loss.backward()
