"""Matching networks with full context embeddings (Vinyals et al., 2016)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from metamargin.losses import cross_entropy
from metamargin.models.backbones import Conv4
from metamargin.models.method import Method, Setup


class MatchingNet(Method):
    """Attention over the support set, once LSTMs have put support and queries in its context.

    The scores are log-probabilities. They depend on the order of the support set.
    """

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.backbone = backbone = Conv4(setup.image_size)
        width = backbone.features
        self.support_lstm = nn.LSTM(width, width, batch_first=True, bidirectional=True)
        self.query_lstm = nn.LSTMCell(2 * width, width)
        if self.loss is cross_entropy:
            self.loss = F.nll_loss

    def score(self, support: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        support = self._support_in_context(support.flatten(2))
        queries = self._queries_in_context(queries.flatten(2), support)
        cosines = _unit(queries) @ _unit(support).mT
        return ((100 * cosines.relu()).softmax(2) @ labels + 1e-6).log()

    def _support_in_context(self, support: Tensor) -> Tensor:
        forward, backward = self.support_lstm(support)[0].chunk(2, dim=2)
        return support + forward + backward

    def _queries_in_context(self, queries: Tensor, support: Tensor) -> Tensor:
        """Each query reads the support set by attention, once for every support example."""
        lstm = self.query_lstm
        # The cell's input is [query, attention @ support]. Both halves of its product with the
        # input weights can be formed once, ahead of the loop.
        query_weight, read_weight = lstm.weight_ih.chunk(2, dim=1)
        query_gates = F.linear(queries, query_weight, lstm.bias_ih + lstm.bias_hh)
        read_gates = F.linear(support, read_weight)
        hidden, cell = queries, torch.zeros_like(queries)
        for _ in range(support.shape[1]):
            attention = (hidden @ support.mT).softmax(2)
            gates = query_gates.baddbmm(attention, read_gates) + F.linear(hidden, lstm.weight_hh)
            admit, forget, candidate, emit = gates.chunk(4, dim=2)
            cell = forget.sigmoid() * cell + admit.sigmoid() * candidate.tanh()
            hidden = emit.sigmoid() * cell.tanh() + queries
        return hidden


def _unit(features: Tensor) -> Tensor:
    return features / (features.norm(dim=2, keepdim=True) + 1e-5)
