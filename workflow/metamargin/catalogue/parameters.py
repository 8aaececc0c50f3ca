"""The parameters of a function or a constructor, which are the options that a config can set."""

import ast
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from metamargin.catalogue import declarations


@dataclass(frozen=True)
class Parameters:
    """What a function takes by name. The default stands for one that could not be read."""

    names: tuple[str, ...] = ()
    #: Those without a default.
    required: tuple[str, ...] = ()
    #: The defaults that are literals.
    defaults: dict[str, Any] = field(default_factory=dict)
    #: Whether it may take other names too.
    open: bool = True

    @classmethod
    def of(cls, function: ast.FunctionDef, skip: int, supplied: Collection[str] = ()) -> Self:
        """Read a function, but for its first `skip` parameters and those that are `supplied`."""
        own = function.args
        positional = [argument.arg for argument in own.posonlyargs + own.args]
        optional = positional[len(positional) - len(own.defaults) :]
        optional += [a.arg for a, b in zip(own.kwonlyargs, own.kw_defaults, strict=True) if b]
        every = positional[skip:] + [argument.arg for argument in own.kwonlyargs]
        names = tuple(name for name in every if name not in supplied)
        defaults = declarations.defaults(function)
        return cls(
            names,
            tuple(name for name in names if name not in optional),
            {name: defaults[name] for name in names if name in defaults},
            own.kwarg is not None,
        )

    def identifying(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """Return the options that are off their defaults, with 1 as 1.0 beside a float default."""
        return {
            key: float(value) if (type(value), type(default)) == (int, float) else value
            for key, value in options.items()
            if value != (default := self.defaults.get(key, ...))
        }
