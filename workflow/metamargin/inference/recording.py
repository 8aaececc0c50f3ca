"""The part of a computation that depends on its input, with all the rest reduced to constants.

A method's `score` fits a head to the support, in thousands of steps, and then applies it to the
queries. Recorded as a function of the queries, only the last few steps are left.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from torch import Tensor
from torch.fx.node import map_aggregate
from torch.overrides import TorchFunctionMode


class _Variable:
    """Stands for a tensor that depends on the input. Holding the tensor keeps its `id` unique."""

    def __init__(self, recorded: Tensor) -> None:
        self.recorded = recorded


class _Call(NamedTuple):
    function: Callable[..., Any]
    arguments: Any
    results: list[_Variable]


class Recording(TorchFunctionMode):
    """Runs a function once, and can then repeat its calls to torch on an input of that shape."""

    def __init__(self, function: Callable[[Tensor], Tensor], example: Tensor) -> None:
        super().__init__()
        self._calls: list[_Call] = []
        self._variables: dict[int, _Variable] = {}
        self._input = self._variable(example)
        with self:
            result = function(example)
        if id(result) not in self._variables:
            raise ValueError("its scores are not computed from the image by torch alone")
        self._output = self._variables[id(result)]

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result, given = function(*args, **(kwargs or {})), (args, kwargs or {})
        if any(id(tensor) in self._variables for tensor in _tensors_in(given)):
            arguments = map_aggregate(given, self._variable_or_constant)
            results = [*map(self._variable, _tensors_in(result))]
            if results or result is None:  # None follows an assignment to a slice
                self._calls.append(_Call(function, arguments, results))
        return result

    def replay(self, tensor: Tensor) -> Tensor:
        """Return the function's result for another input."""
        values = {self._input: tensor}
        for function, arguments, results in self._calls:
            args, kwargs = map_aggregate(
                arguments, lambda value: values[value] if isinstance(value, _Variable) else value
            )
            values.update(zip(results, _tensors_in(function(*args, **kwargs)), strict=True))
        return values[self._output]

    def _variable_or_constant(self, value: Any) -> Any:
        return self._variables.get(id(value), value)

    def _variable(self, tensor: Tensor) -> _Variable:
        self._variables[id(tensor)] = _Variable(tensor)
        return self._variables[id(tensor)]


def _tensors_in(nested: Any) -> Sequence[Tensor]:
    if isinstance(nested, dict):
        nested = [*nested.values()]
    if isinstance(nested, list | tuple):
        return [tensor for part in nested for tensor in _tensors_in(part)]
    return [nested] if isinstance(nested, Tensor) else []
