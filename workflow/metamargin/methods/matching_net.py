"""Matching networks with full context embeddings (Vinyals et al., 2016)."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from metamargin.kernels import Projection
from metamargin.losses import cross_entropy
from metamargin.methods.base import Method, Setup, unit


class MatchingNet(Method):
    """Attention over the support set, once LSTMs have put support and queries in its context.

    The scores are log-probabilities. They depend on the order of the support set.
    """

    title = "MatchingNet"
    within_theory = True
    cost = {"time": 9, "memory": 2.3, "head_mb": 275}
    episodes_at_once = 10

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        width = self.width
        self.support_lstm = nn.LSTM(width, width, batch_first=True, bidirectional=True)
        self.query_lstm = nn.LSTMCell(2 * width, width)
        if self.loss is cross_entropy:
            self.loss = F.nll_loss

    def score(self, support: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        support = self._support_in_context(support)
        queries = self._queries_in_context(queries, support)
        cosines = unit(queries) @ unit(support).mT
        return ((100 * cosines.relu()).softmax(2) @ labels + 1e-6).log()

    def _support_in_context(self, support: Tensor) -> Tensor:
        if support.is_cpu:  # where nn.LSTM rearranges all its weights on every call
            onward, reverse = self.support_lstm.all_weights
            forward = self._read_through(support, *onward)
            backward = self._read_through(support.flip(1), *reverse).flip(1)
        else:
            forward, backward = self.support_lstm(support)[0].chunk(2, dim=2)
        return support + forward + backward

    def _read_through(self, sequence: Tensor, *weights: Any) -> Tensor:
        """One direction of the support's LSTM."""
        input_weight, hidden_weight, input_bias, hidden_bias = weights
        inputs = self._projection(input_weight)(sequence) + input_bias + hidden_bias
        recur = self._projection(hidden_weight)
        cell = torch.zeros_like(sequence[:, 0])
        states: list[Tensor] = []
        for gates in inputs.unbind(1):
            hidden, cell = _lstm_step(gates, recur(states[-1]) if states else None, cell)
            states.append(hidden)
        return torch.stack(states, dim=1)

    def _queries_in_context(self, queries: Tensor, support: Tensor) -> Tensor:
        """Each query reads the support set by attention, once for every support example."""
        lstm = self.query_lstm
        # The cell's input is [query, attention @ support]. Both halves of its product with the
        # input weights can be formed once, ahead of the loop.
        from_query, from_read = map(self._projection, lstm.weight_ih.chunk(2, dim=1))
        query_gates = from_query(queries) + lstm.bias_ih + lstm.bias_hh
        read_gates = from_read(support)
        recur = self._projection(lstm.weight_hh)
        hidden, cell = queries, torch.zeros_like(queries)
        for _ in range(support.shape[1]):
            attention = (hidden @ support.mT).softmax(2)
            gates = query_gates.baddbmm(attention, read_gates)
            hidden, cell = _lstm_step(gates, recur(hidden), cell)
            hidden = hidden + queries
        return hidden

    def _projection(self, weight: Tensor) -> Projection:
        return Projection(weight, torch.bfloat16 if self.precision == "bfloat16" else weight.dtype)


def _lstm_step(gates: Tensor, recurrent: Tensor | None, cell: Tensor) -> tuple[Tensor, Tensor]:
    """Return the hidden and cell states. The gates are the sum of the first two arguments."""
    if not gates.is_cpu:
        assert recurrent is not None
        # The meta device, on which kernels are counted, refuses to go without biases.
        biases = [gates.new_empty(gates.shape[-1])] * 2 if gates.is_meta else []
        flat = (tensor.flatten(0, -2) for tensor in (gates, recurrent, cell))
        hidden, new_cell, _ = torch.ops.aten._thnn_fused_lstm_cell(*flat, *biases)
        return hidden.view_as(cell), new_cell.view_as(cell)
    gates = gates if recurrent is None else gates + recurrent
    input_gate, forget_gate, cell_gate, output_gate = gates.chunk(4, dim=-1)
    cell = forget_gate.sigmoid() * cell + input_gate.sigmoid() * cell_gate.tanh()
    return output_gate.sigmoid() * cell.tanh(), cell
