"""One iteration of the SVM's solver in two kernels. `kernels.svm` has the method and its names."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from metamargin.kernels import svm
from metamargin.kernels.triton.launching import Pointer, Tile, Tiles, launch

FINAL_GAP, BOUNDARY = tl.constexpr(svm.FINAL_GAP), tl.constexpr(svm.BOUNDARY)


def step(quadratic: Tensor, offset: Tensor, slack: Tensor, dual: Tensor) -> tuple[Tensor, Tensor]:
    """Return the next s and z. Q is (episodes, n, n), and the others (episodes, way, n)."""
    quadratic, offset, slack, dual = map(Tensor.contiguous, (quadratic, offset, slack, dual))
    episodes, way, examples = slack.shape
    side, rows = triton.next_power_of_2(examples), triton.next_power_of_2(way)
    warps = 8 if side > 32 else 4
    inverses = slack.new_empty(episodes, way, examples, examples)
    descent, next_slack, next_dual = (torch.empty_like(slack) for _ in range(3))
    system = slack, dual, inverses, descent
    launch(_invert_blocks, (episodes, way), quadratic, offset, *system, examples, side, warps=warps)
    sizes = way, examples, rows, side
    launch(_iterate, (episodes,), *system, next_slack, next_dual, *sizes, warps=warps)
    return next_slack, next_dual


@triton.jit
def _invert_blocks(
    quadratics: Pointer,
    offsets: Pointer,
    slacks: Pointer,
    duals: Pointer,
    inverses: Pointer,
    descents: Pointer,
    examples: tl.constexpr,
    side: tl.constexpr,
) -> None:
    """For one class of one episode, write (Q + diag(z/s))⁻¹ and offset − Q·s."""
    episode = tl.program_id(0).to(tl.int64)
    block, index = episode * tl.num_programs(1) + tl.program_id(1), tl.arange(0, side)
    at, live = block * examples + index, index < examples
    slack, dual = tl.load(slacks + at, live, 1), tl.load(duals + at, live, 1)
    quadratic = _load_matrix(quadratics, episode, examples, side)
    descent = tl.load(offsets + at, live) - tl.sum(quadratic * slack[None, :], 1)
    tl.store(descents + at, descent, live)
    diagonal = tl.where(index[:, None] == index[None, :], (dual / slack)[None, :], 0)
    entries, inside = _matrix_at(block, examples, side)
    tl.store(inverses + entries, _invert(quadratic + diagonal, examples, side), inside)


@triton.jit
def _iterate(
    slacks: Pointer,
    duals: Pointer,
    inverses: Pointer,
    descents: Pointer,
    next_slacks: Pointer,
    next_duals: Pointer,
    way: tl.constexpr,
    examples: tl.constexpr,
    rows: tl.constexpr,
    side: tl.constexpr,
) -> None:
    """Take one episode's predictor and corrector steps. A tile is (classes, examples)."""
    first = tl.program_id(0).to(tl.int64) * way
    label, index = tl.arange(0, rows)[:, None], tl.arange(0, side)[None, :]
    at, live = (first + label) * examples + index, (label < way) & (index < examples)
    slack, dual = tl.load(slacks + at, live, 1), tl.load(duals + at, live, 0)
    descent, products = tl.load(descents + at, live, 0), slack * dual
    blocks, total = inverses + first * (examples * examples), tl.zeros((side, side), tl.float64)
    for block in range(way):
        total += _load_matrix(blocks, block, examples, side)
    coupling = _invert(total, examples, side)

    p = _solve(blocks, coupling, descent, way, examples) / slack
    reach = 1 / tl.maximum(_largest(-p, p + 1, live), 1)
    centre = tl.sum(products) / (way * examples) * (1 - reach) * (1 - reach) * (1 - reach)
    target = tl.maximum(centre, FINAL_GAP) + products * p * (p + 1)
    p = _solve(blocks, coupling, descent + target / slack, way, examples) / slack
    minus_q = p + 1 - target / tl.where(live, products, 1)
    length = BOUNDARY / tl.maximum(_largest(-p, minus_q, live), BOUNDARY)
    tl.store(next_slacks + at, slack + length * slack * p, live)
    tl.store(next_duals + at, dual - length * dual * minus_q, live)


@triton.jit
def _invert(matrix: Tile, examples: tl.constexpr, side: tl.constexpr) -> Tile:
    """Invert by the sweep operator, which needs no pivoting on a positive definite matrix."""
    index = tl.arange(0, side)
    for k in range(examples):
        in_row, in_column = index[:, None] == k, index[None, :] == k
        row = tl.sum(tl.where(in_row, matrix, 0), 0)
        reciprocal = 1 / tl.sum(tl.where(index == k, row, 0))
        edge = tl.where(index == k, -1, row) * reciprocal
        matrix -= row[:, None] * edge[None, :]
        matrix = tl.where(in_row, edge[None, :], tl.where(in_column, edge[:, None], matrix))
    return -matrix


@triton.jit
def _solve(
    blocks: Pointer, coupling: Tile, right: Tile, way: tl.constexpr, examples: tl.constexpr
) -> Tile:
    free = _times_blocks(blocks, right, way, examples)
    multiplier = tl.sum(coupling * tl.sum(free, 0)[None, :], 1)
    return free - _times_blocks(blocks, tl.zeros_like(free) + multiplier[None, :], way, examples)


@triton.jit
def _times_blocks(blocks: Pointer, values: Tile, way: tl.constexpr, examples: tl.constexpr) -> Tile:
    """Multiply each class's row by its own matrix."""
    label, result = tl.arange(0, values.shape[0])[:, None], tl.zeros_like(values)
    for block in range(way):
        row = tl.sum(tl.where(label == block, values, 0), 0)
        matrix = _load_matrix(blocks, block, examples, values.shape[1])
        result = tl.where(label == block, tl.sum(matrix * row[None, :], 1)[None, :], result)
    return result


@triton.jit
def _largest(one: Tile, other: Tile, live: Tile) -> Tile:
    return tl.max(tl.where(live, tl.maximum(one, other), 0))


@triton.jit
def _load_matrix(
    matrices: Pointer, which: Tile, examples: tl.constexpr, side: tl.constexpr
) -> Tile:
    entries, inside = _matrix_at(which, examples, side)
    return tl.load(matrices + entries, inside, 0)


@triton.jit
def _matrix_at(which: Tile, examples: tl.constexpr, side: tl.constexpr) -> Tiles:
    row, column = tl.arange(0, side)[:, None], tl.arange(0, side)[None, :]
    return (which * examples + row) * examples + column, (row < examples) & (column < examples)
