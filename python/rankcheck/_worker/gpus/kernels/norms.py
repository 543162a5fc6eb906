"""The kernels of SyncBatchNorm, and the backward of the fused RMS norm."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


def _rows(x: Tensor) -> Tensor:
    """A column for each channel, in at least float32."""
    return x.movedim(1, -1).flatten(0, -2).to(torch.promote_types(x.dtype, torch.float32))


def _like(rows: Tensor, x: Tensor) -> Tensor:
    """It is no view, since an operation in place may follow."""
    return torch.empty_like(x).copy_(rows.view(x.movedim(1, -1).shape).movedim(-1, 1))


def _stats(input: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    variance, mean = torch.var_mean(_rows(input), 0, unbiased=False)
    return mean, (variance + eps).rsqrt()


def _gather_stats(
    mean: Tensor, invstd: Tensor, momentum: float, eps: float, **given: Any
) -> tuple[Tensor, Tensor]:
    counts = given["counts"] if "counts" in given else torch.full([len(mean)], given["count"])
    total = counts.to(mean.dtype).sum()
    shares = counts.to(mean.dtype) / total
    whole = shares @ mean
    variance = shares @ (invstd**-2 - eps + (mean - whole) ** 2)
    for name, now in (("running_mean", whole), ("running_var", variance * total / (total - 1))):
        if given[name] is not None:
            given[name].data.lerp_(now.to(given[name].dtype), momentum)
    return whole, (variance + eps).rsqrt()


def _normalised(
    input: Tensor, weight: Any, bias: Any, mean: Tensor, invstd: Tensor, eps: float
) -> Tensor:
    rows = (_rows(input) - mean) * invstd * (1 if weight is None else weight)
    return _like(rows + (0 if bias is None else bias), input)


def _backward_sums(
    grad_out: Tensor, input: Tensor, mean: Tensor, invstd: Tensor, weight: Any, **_: bool
) -> tuple[Tensor, ...]:
    plain, centred = _rows(grad_out).sum(0), (_rows(grad_out) * (_rows(input) - mean)).sum(0)
    dtype = plain.dtype if weight is None else weight.dtype
    return plain, centred, (centred * invstd).to(dtype), plain.to(dtype, copy=True)


def _backward(
    grad_out: Tensor, input: Tensor, mean: Tensor, invstd: Tensor, weight: Any, **sums: Tensor
) -> Tensor:
    plain, centred, count = sums.values()  # Their names have changed between versions.
    rows = _rows(grad_out) - (plain + (_rows(input) - mean) * invstd**2 * centred) / count.sum()
    return _like(rows * invstd * (1 if weight is None else weight), input)


def _rms_backward(
    grad_out: Tensor, input: Tensor, normalized_shape: list[int], rstd: Tensor, **given: Any
) -> tuple[Tensor, Tensor | None]:
    dims, weight = [*range(-len(normalized_shape), 0)], given["weight"]
    normed = input * rstd
    upstream = grad_out.to(normed.dtype) * (1 if weight is None else weight)
    of_input = rstd * (upstream - normed * (upstream * normed).mean(dims, keepdim=True))
    of_weight = (grad_out * normed).reshape(-1, *normalized_shape).sum(0)
    return of_input.to(input.dtype), None if weight is None else of_weight.to(weight.dtype)


OPERATORS: dict[str, Callable[..., Any]] = {
    "batch_norm_stats": _stats,
    "batch_norm_gather_stats": _gather_stats,
    "batch_norm_gather_stats_with_counts": _gather_stats,
    "batch_norm_elemt": _normalised,
    "batch_norm_backward_reduce": _backward_sums,
    "batch_norm_backward_elemt": _backward,
    "_fused_rms_norm_backward": _rms_backward,
}
