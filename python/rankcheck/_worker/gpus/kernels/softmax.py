"""Attention and its gradients, written plainly. Tensors are [batch, head, position, feature]."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor


def _wide(x: Tensor) -> Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32))


def _for_each_query_head(x: Tensor, query: Tensor) -> Tensor:
    return _wide(x).repeat_interleave(query.size(1) // x.size(1), 1)


@dataclass
class Attention:
    scale: float | None = None
    # How many keys a query sees on each side of its own place; all of them if it is negative.
    left: int = -1
    right: int = -1
    aligns_ends: bool = True  # if there are more keys than queries; or else their starts
    bias: Tensor | None = None
    dropout: float = 0.0
    seed: int = 0

    def _scale(self, query: Tensor) -> float:
        return query.size(-1) ** -0.5 if self.scale is None else self.scale

    def _scores(self, query: Tensor, key: Tensor) -> Tensor:
        scores = _wide(query) @ _for_each_query_head(key, query).mT * self._scale(query)
        queries, keys = scores.shape[-2:]
        own = torch.arange(queries)[:, None] + self.aligns_ends * (keys - queries)
        ahead = torch.arange(keys) - own
        if self.bias is not None:
            scores = scores + self.bias
        is_early = (ahead < -self.left) & (self.left >= 0)
        return scores.masked_fill(is_early | ((ahead > self.right) & (self.right >= 0)), -torch.inf)

    def _kept(self, weights: Tensor) -> Tensor | float:
        if not self.dropout:
            return 1.0
        draws = torch.rand(weights.shape, generator=torch.Generator().manual_seed(self.seed))
        return (draws >= self.dropout) / (1 - self.dropout)

    @staticmethod
    def _weights(scores: Tensor, log_sums: Tensor) -> Tensor:
        """A query that sees no key has none."""
        return (scores - log_sums[..., None]).exp().masked_fill(scores == -torch.inf, 0)

    def forward(self, query: Tensor, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        """The output, and the logarithm of each softmax's denominator."""
        scores = self._scores(query, key)
        weights = self._weights(scores, log_sums := scores.logsumexp(-1))
        output = (weights * self._kept(weights)) @ _for_each_query_head(value, query)
        return output.to(query.dtype), log_sums

    def backward(
        self, upstream: Tensor, inputs: list[Tensor], output: Tensor, log_sums: Tensor, own: Tensor
    ) -> list[Tensor]:
        """For the query, key, value and scores. `own` is the gradient of the `log_sums`.

        It goes by the output that it is given, which in ring attention covers other ranks' keys.
        """
        query, key, value = inputs
        upstream, weights = _wide(upstream), self._weights(self._scores(query, key), log_sums)
        kept = self._kept(weights)
        of_weights = upstream @ _for_each_query_head(value, query).mT * kept
        of_scores = weights * (of_weights - ((upstream * output).sum(-1) - own)[..., None])
        of_query = of_scores @ _for_each_query_head(key, query) * self._scale(query)
        of_key = of_scores.mT @ _wide(query) * self._scale(query)
        shared = (of_key, (weights * kept).mT @ upstream)
        summed = [each.unflatten(1, (key.size(1), -1)).sum(2) for each in shared]
        return [*(each.to(query.dtype) for each in (of_query, *summed)), of_scores]
