"""Launching a kernel: compiled on a GPU, interpreted on the CPU, and skipped on the meta device.

No kernel uses atomics, and no launch's grid depends on the card. Sums are taken in a fixed order,
so they repeat bit for bit. Nothing here waits for the device, so a CUDA graph can hold it.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.runtime import interpreter

#: Inside a kernel: the address of a contiguous tensor, and values in registers.
Pointer = Tile = tl.tensor
Tiles = tl.tuple


def launch(
    kernel: triton.JITFunction, grid: tuple[int, ...], *arguments: Any, warps: int = 8
) -> None:
    """Run a kernel over a grid of programs. The caller answers for its tensors' shapes."""
    tensors = [argument for argument in arguments if isinstance(argument, Tensor)]
    device = tensors[0].device
    if not all(tensor.device == device and tensor.is_contiguous() for tensor in tensors):
        raise ValueError("a Triton kernel takes only contiguous tensors on one device")
    run(kernel, grid, arguments, warps, device)


def run(
    kernel: triton.JITFunction,
    grid: tuple[int, ...],
    arguments: tuple[Any, ...],
    warps: int,
    device: torch.device,
) -> None:
    """Carry out a checked launch. Whatever counts or records launches replaces this function."""
    if device.type == "cuda":
        with torch.cuda.device(device):
            kernel[grid](*arguments, num_warps=warps)
    elif device.type == "cpu":
        _interpret(kernel, grid, arguments)


def _interpret(
    kernel: triton.JITFunction, grid: tuple[int, ...], arguments: tuple[Any, ...]
) -> None:
    """TRITON_INTERPRET acts only if set before Triton is imported, which PyTorch may do first.

    So the functions that a kernel calls, Triton's own among them, are interpreted just meanwhile.
    """
    patches = interpreter._patch_lang(tl.sum.fn)
    patches.set_attr(triton.JITFunction, "__call__", _call_interpreted)
    unchecked = interpreter.InterpreterOptions(sanitize_overflow=False)  # as a GPU, and faster
    patches.set_attr(interpreter.interpreter_builder, "options", unchecked)
    # Triton 3.6 reads a loop's bounds in a way that NumPy 2.4 refuses.
    patches.set_attr(tl.tensor, "__index__", lambda scalar: scalar.handle.data.item())
    patches.set_attr(interpreter, "_patch_lang_tensor", lambda *_: None)
    try:
        interpreter.InterpretedFunction(kernel.fn)[grid](*arguments)
    finally:
        patches.restore()


def _call_interpreted(function: triton.JITFunction, *arguments: Any, **keywords: Any) -> Any:
    return _rewritten(function.fn)(*arguments, **keywords)


@functools.cache
def _rewritten(function: Callable) -> Callable:
    return interpreter.InterpretedFunction(function).rewrite()
