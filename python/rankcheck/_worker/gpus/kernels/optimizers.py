"""Fused optimizers and the loss scaler's kernels. A newer torch has its own for the CPU."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor


def _adam(tensors: Sequence[Tensor], step: Any, is_decoupled: bool, **given: Any) -> None:
    """Of a parameter, its gradient, both moments and perhaps the second's peak.

    With a `step` of infinity there is no correction of the bias.
    """
    lr, beta1, beta2, decay = (given[name] for name in ("lr", "beta1", "beta2", "weight_decay"))
    wide = [each.to(torch.promote_types(each.dtype, torch.float32), copy=True) for each in tensors]
    weight, gradient, first, second, *peak = wide
    if given.get("maximize"):
        gradient = -gradient
    if is_decoupled:
        weight *= 1 - lr * decay
    else:
        gradient = gradient + decay * weight
    first.lerp_(gradient, 1 - beta1)
    second.lerp_(gradient.square(), 1 - beta2)
    spread = peak[0].copy_(peak[0].maximum(second)) if peak else second
    weight -= lr * first / (1 - beta1**step) / ((spread / (1 - beta2**step)).sqrt() + given["eps"])
    for tensor, new in zip(tensors, wide, strict=True):
        tensor.copy_(new)


def _fused_adam(is_decoupled: bool, /, **given: Any) -> None:
    if given["found_inf"] is not None and given["found_inf"]:
        return
    for gradient in given["grads"] if given["grad_scale"] is not None else ():
        gradient /= given["grad_scale"]
    names = ["self", "grads", "exp_avgs", "exp_avg_sqs", *["max_exp_avg_sqs"] * given["amsgrad"]]
    for step, *tensors in zip(given["state_steps"], *(given[name] for name in names), strict=True):
        _adam(tensors, step.item(), is_decoupled, **given)


def multi_tensor_adam(_chunk: int, _flag: Tensor, lists: Any, *numbers: Any) -> None:
    """As Apex has it, and the libraries that have taken it from there."""
    names = ("lr", "beta1", "beta2", "eps", "step", "is_decoupled", "corrects", "weight_decay")
    given = dict(zip(names, numbers, strict=True))
    given["step"] = given["step"] if given["corrects"] else torch.inf
    with torch.no_grad():
        for gradient, weight, first, second in zip(*lists, strict=True):
            _adam([weight, gradient, first, second], **given)


def adam_extension(*args: Any, **kwargs: Any) -> Any:
    """For a function that would build and load an extension with that kernel."""
    return types.SimpleNamespace(multi_tensor_adam=multi_tensor_adam)


def _unscale(found_inf: Tensor, inv_scale: Tensor, **given: Any) -> None:
    for gradient in given["self"]:
        found_inf.masked_fill_(~gradient.isfinite().all(), 1)
        gradient.mul_(inv_scale.item())


def _update_scale(growth_tracker: Tensor, found_inf: Tensor, **given: Any) -> Any:
    scale = given["self"]
    if found_inf:
        growth_tracker.zero_()
        scale *= given["scale_backoff_factor"]
    elif growth_tracker.add_(1) == given["growth_interval"]:
        growth_tracker.zero_()
        scale *= given["scale_growth_factor"]
    return scale


OPERATORS: dict[str, Callable[..., Any]] = {
    "_fused_adam_": functools.partial(_fused_adam, False),
    "_fused_adamw_": functools.partial(_fused_adam, True),
    "_amp_foreach_non_finite_check_and_unscale_": _unscale,
    "_amp_update_scale_": _update_scale,
}
