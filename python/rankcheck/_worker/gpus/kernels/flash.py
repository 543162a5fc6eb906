"""The functions of FlashAttention's interface, on torch's operator of that name."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor


def _attend(
    inputs: tuple[Any, ...],
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: tuple[int, int] = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
) -> Any:
    if softcap or alibi_slopes is not None:
        raise NotImplementedError("it has no softcap and no ALiBi")
    sides = zip(("window_size_left", "window_size_right"), window_size, strict=True)
    window = {name: size for name, size in sides if size >= 0}
    output, log_sums, *_ = torch.ops.aten._flash_attention_forward(
        *inputs, dropout_p, causal, False, scale=softmax_scale, **window
    )
    return (output, log_sums, None) if return_attn_probs else output


def dense(q: Tensor, k: Tensor, v: Tensor, *args: Any, **kwargs: Any) -> Any:
    return _attend((q, k, v, None, None, q.size(1), k.size(1)), *args, **kwargs)


def dense_kv(q: Tensor, kv: Tensor, *args: Any, **kwargs: Any) -> Any:
    return dense(q, *kv.unbind(2), *args, **kwargs)


def dense_qkv(qkv: Tensor, *args: Any, **kwargs: Any) -> Any:
    return dense(*qkv.unbind(2), *args, **kwargs)


def varlen(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    *args: Any,
    **kwargs: Any,
) -> Any:
    longest = int(max_seqlen_q), int(max_seqlen_k)
    return _attend((q, k, v, cu_seqlens_q, cu_seqlens_k, *longest), *args, **kwargs)


def varlen_kv(q: Tensor, kv: Tensor, *args: Any, **kwargs: Any) -> Any:
    k, v = kv.unbind(1)
    return varlen(q, k, v, *args, **kwargs)


def varlen_qkv(qkv: Tensor, cu_seqlens: Tensor, max_seqlen: int, *args: Any, **kwargs: Any) -> Any:
    q, k, v = qkv.unbind(1)
    return varlen(q, k, v, cu_seqlens, cu_seqlens, max_seqlen, max_seqlen, *args, **kwargs)
