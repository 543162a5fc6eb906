"""CUDA's autocast, whose lists of operators differ from the CPU's.

Torch keeps the state, as for a real GPU. Its own kernels for autocast leave CPU tensors alone, so
ours take their place, and a call on a pretended GPU is sent through them. The lists are those of
ATen/autocast_mode.h.
"""

from __future__ import annotations

import contextlib
import functools
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch._C import DispatchKey

from ..base import node
from .operators import library, named_arguments, tensors_in

_LOWER = """_convolution conv1d conv2d conv3d conv_tbc conv_transpose1d conv_transpose2d
conv_transpose3d convolution prelu addmm addmv addr matmul einsum mm mv linalg_vecdot linear addbmm
baddbmm bmm chain_matmul linalg_multi_dot _thnn_fused_lstm_cell _thnn_fused_gru_cell lstm_cell
gru_cell rnn_tanh_cell rnn_relu_cell _scaled_dot_product_flash_attention
scaled_dot_product_attention cudnn_convolution cudnn_convolution_transpose _cudnn_rnn miopen_rnn"""
_FLOAT32 = """acos asin cosh erfinv exp expm1 log log10 log2 log1p reciprocal rsqrt sinh tan pow
softplus layer_norm native_layer_norm rms_norm group_norm frobenius_norm nuclear_norm norm
cosine_similarity poisson_nll_loss cosine_embedding_loss nll_loss nll_loss2d hinge_embedding_loss
kl_div l1_loss smooth_l1_loss huber_loss mse_loss margin_ranking_loss multilabel_margin_loss
soft_margin_loss triplet_margin_loss multi_margin_loss binary_cross_entropy_with_logits dist pdist
cdist renorm logsumexp upsample_nearest1d upsample_nearest2d upsample_nearest3d upsample_linear1d
_upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d upsample_bilinear2d
_upsample_bilinear2d_aa upsample_trilinear3d upsample_bicubic2d _upsample_bicubic2d_aa
linalg_matrix_sqrth"""
_FLOAT32_UNLESS_TOLD = """prod softmax log_softmax cumprod cumsum sum linalg_vector_norm
linalg_matrix_norm"""
_WIDEST = (
    "addcdiv addcmul atan2 bilinear cross dot vdot grid_sampler index_put tensordot scatter_add"
)
# On a GPU these end in cuDNN's kernel, which is in the first list.
_RECURRENT = "lstm gru rnn_tanh rnn_relu"

is_on_anywhere: Callable[[], bool] = torch._C._is_any_autocast_enabled
_is_excluded = torch._C._dispatch_tls_is_dispatch_key_excluded
_exclude = torch._C._dispatch_tls_set_dispatch_key_excluded


def _lower_dtype() -> torch.dtype:
    if hasattr(torch, "get_autocast_dtype"):
        return torch.get_autocast_dtype("cuda")
    return torch.get_autocast_gpu_dtype()


def _is_eligible(tensor: Tensor) -> bool:
    with torch._C.DisableTorchFunction():
        is_float = tensor.is_floating_point() and tensor.dtype is not torch.float64
    return is_float and node.device_of(tensor) != node.CPU


def _cast(value: Any, dtype: torch.dtype) -> Any:
    if isinstance(value, list | tuple):
        return [_cast(each, dtype) for each in value]
    return value.to(dtype) if isinstance(value, Tensor) and _is_eligible(value) else value


def lowered(inputs: list[Any]) -> Any:
    """For a stand-in whose kernel is in the first list, and that no kernel of ours here sees."""
    return _cast(inputs, _lower_dtype()) if torch.is_autocast_enabled() else inputs


@contextlib.contextmanager
def without(key: Any = DispatchKey.AutocastCUDA) -> Iterator[None]:
    before = _is_excluded(key)
    _exclude(key, True)
    try:
        yield
    finally:
        _exclude(key, before)


def _kernel(op: Any, listed: str, /, *args: Any, **kwargs: Any) -> Any:
    with without():
        if listed is _FLOAT32_UNLESS_TOLD:
            if not _is_eligible(args[0]) or named_arguments(op, args, kwargs)["dtype"] is not None:
                return op(*args, **kwargs)
            names = [each.name for each in op._schema.arguments]
            return op(*args[: names.index("dtype")], **{**kwargs, "dtype": torch.float32})
        if listed is _WIDEST:
            dtypes = {each.dtype for each in tensors_in(args) if _is_eligible(each)}
            dtype = _lower_dtype() if dtypes == {_lower_dtype()} else torch.float32
        else:
            dtype = torch.float32 if listed is _FLOAT32 else _lower_dtype()
        return op(*_cast(args, dtype), **kwargs)


def overloads() -> Iterator[tuple[Any, str]]:
    """Those that this torch casts on a GPU, each with its list."""
    for listed in _LOWER, _FLOAT32, _FLOAT32_UNLESS_TOLD, _WIDEST, _RECURRENT:
        for packet in filter(None, (getattr(torch.ops.aten, n, None) for n in listed.split())):
            for op in (getattr(packet, each) for each in packet.overloads()):
                if torch._C._dispatch_has_kernel(op.name()) and (
                    listed is _RECURRENT
                    or torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), "AutocastCUDA")
                ):
                    yield op, listed


@functools.cache
def _replace_kernels() -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that a kernel is replaced
        for op, listed in overloads():
            library("aten").impl(op, functools.partial(_kernel, op, listed), "AutocastCUDA")


@contextlib.contextmanager
def as_on(device: int) -> Iterator[None]:
    """Within, only the autocast of this device's sort has an effect."""
    if device == node.CPU:
        yield
    elif _is_excluded(DispatchKey.AutocastCUDA):
        with without(DispatchKey.AutocastCPU):
            yield
    else:
        _replace_kernels()
        with without(DispatchKey.AutocastCPU), _included(DispatchKey.AutocastCUDA):
            yield


def _included(key: Any) -> Any:
    if not hasattr(torch._C, "_IncludeDispatchKeyGuard"):  # Torch 2.0 can only use the CPU's lists.
        return torch.autocast("cpu", enabled=_lower_dtype() is torch.bfloat16)
    return torch._C._IncludeDispatchKeyGuard(key)
