"""The kernels of SyncBatchNorm, which torch has only for GPUs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


def _rows(x: Tensor) -> Tensor:
    """A column for each channel, in at least float32."""
    return x.movedim(1, -1).flatten(0, -2).to(torch.promote_types(x.dtype, torch.float32))


def _like(rows: Tensor, x: Tensor) -> Tensor:
    return rows.view(x.movedim(1, -1).shape).movedim(-1, 1).to(x.dtype).contiguous()


def _stats(x: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    variance, mean = torch.var_mean(_rows(x), 0, unbiased=False)
    return mean, (variance + eps).rsqrt()


def _gather_stats(
    x: Tensor,
    means: Tensor,
    invstds: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    momentum: float,
    eps: float,
    counts: Tensor,
) -> tuple[Tensor, Tensor]:
    total = counts.to(means.dtype).sum()
    shares = counts.to(means.dtype) / total
    mean = shares @ means
    variance = shares @ (invstds**-2 - eps + (means - mean) ** 2)
    for running, now in ((running_mean, mean), (running_var, variance * total / (total - 1))):
        if running is not None:
            running.data.lerp_(now.to(running.dtype), momentum)
    return mean, (variance + eps).rsqrt()


def _normalised(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, mean: Tensor, invstd: Tensor, eps: float
) -> Tensor:
    rows = (_rows(x) - mean) * invstd * (1 if weight is None else weight)
    return _like(rows + (0 if bias is None else bias), x)


def _backward_sums(
    upstream: Tensor, x: Tensor, mean: Tensor, invstd: Tensor, weight: Tensor | None, *_: bool
) -> tuple[Tensor, ...]:
    plain, centred = _rows(upstream).sum(0), (_rows(upstream) * (_rows(x) - mean)).sum(0)
    dtype = plain.dtype if weight is None else weight.dtype
    return plain, centred, (centred * invstd).to(dtype), plain.to(dtype, copy=True)


def _backward(
    upstream: Tensor,
    x: Tensor,
    mean: Tensor,
    invstd: Tensor,
    weight: Tensor | None,
    plain: Tensor,
    centred: Tensor,
    counts: Tensor,
) -> Tensor:
    rows = _rows(upstream) - (plain + (_rows(x) - mean) * invstd**2 * centred) / counts.sum()
    return _like(rows * invstd * (1 if weight is None else weight), x)


KERNELS: dict[Any, Callable[..., Any]] = {
    torch.batch_norm_stats: _stats,
    torch.batch_norm_gather_stats_with_counts: _gather_stats,
    torch.batch_norm_elemt: _normalised,
    torch.batch_norm_backward_reduce: _backward_sums,
    torch.batch_norm_backward_elemt: _backward,
}
