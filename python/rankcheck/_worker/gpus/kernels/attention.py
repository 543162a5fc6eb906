"""Torch's operators for flash, efficient and cuDNN attention, with and without packed sequences."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.backends import cuda as backends

from ...base import node, patches
from .. import autocast, mode, places
from .softmax import Attention

Named = dict[str, Any]

_SDPA = torch.nn.functional.scaled_dot_product_attention


def _given(named: Named, *names: str) -> Any:
    return next((named[name] for name in names if named.get(name) is not None), None)


@dataclass
class _Part:
    """The whole batch, or one of the sequences that are packed in it."""

    attention: Attention
    queries: slice | None = None
    keys: slice | None = None
    has_heads_first: bool = True

    def of(self, x: Tensor, rows: slice | None) -> Tensor:
        """A view, as Attention takes it."""
        if rows is not None:
            return x[None, rows].transpose(1, 2)
        return x if self.has_heads_first else x.transpose(1, 2)

    def inputs(self, tensors: list[Tensor]) -> list[Tensor]:
        return [*map(self.of, tensors, (self.queries, self.keys, self.keys))]

    def sums(self, x: Tensor, query: Tensor) -> Tensor:
        if self.queries is not None:
            return x[None, :, self.queries]
        return x.flatten(2)[:, :, : self.of(query, None).size(2)]


@dataclass
class _Kernel:
    """One forward operator and its backward. They differ in their layouts and in what they give."""

    has_heads_first: bool
    aligns_ends: bool
    gives: str  # after the output and the logarithms of the sums
    sums_multiple: int = 1

    def _parts(self, named: Named, seed: int) -> Iterator[_Part]:
        if _given(named, "block_table", "alibi_slopes") is not None:
            raise NotImplementedError("it has no paged keys and no ALiBi")
        left, right = (_given(named, f"window_size_{side}") for side in ("left", "right"))
        attention = Attention(
            named.get("scale"),
            -1 if left is None else left,
            0 if named["is_causal"] else -1 if right is None else right,
            self.aligns_ends,
            named.get("attn_bias"),
            named.get("dropout_p", 0.0),
            seed,
        )
        if named["query"].dim() == 4:
            yield _Part(attention, has_heads_first=self.has_heads_first)
            return
        ends = (itertools.pairwise(named[f"cum_seq_{each}"].tolist()) for each in "qk")
        for index, (queries, (start, end)) in enumerate(zip(*ends, strict=True)):
            end = end if named.get("seqused_k") is None else start + int(named["seqused_k"][index])
            if queries[0] < queries[1]:
                yield _Part(
                    replace(attention, seed=seed + index), slice(*queries), slice(start, end)
                )

    def forward(self, **named: Any) -> tuple[Any, ...]:
        query, key, value = inputs = [named[name] for name in ("query", "key", "value")]
        seed = int(torch.randint(1 << 62, ())) if named.get("dropout_p") else 0
        is_like = query.size(-1) == value.size(-1)
        output = torch.zeros_like(
            query if is_like else query[..., :1] * value.new_ones(value.size(-1))
        )
        *heads, length, _ = query.shape if self.has_heads_first else query.transpose(-2, -3).shape
        sums = torch.zeros(*heads, length + -length % self.sums_multiple, dtype=torch.float32)
        for part in self._parts(named, seed):
            own, log_sums = part.attention.forward(*part.inputs(inputs))
            part.of(output, part.queries).copy_(own)
            part.sums(sums, query).copy_(log_sums)
        rest = {
            "ends": None,
            "queries": named.get("max_q", length),
            "keys": named.get("max_k", key.size(-2)),
            "seed": torch.tensor(seed),
            "state": torch.tensor([seed, 0]).view(getattr(torch, "uint64", torch.int64)),
            "offset": torch.tensor(0),
            "mask": query.new_empty(0),
        }
        return output, sums, *(rest[name] for name in self.gives.split())

    def backward(self, **named: Any) -> tuple[Any, ...]:
        inputs = [named[name] for name in ("query", "key", "value")]
        upstream, sums = _given(named, "grad_out", "grad_out_"), named["logsumexp"]
        of_sums = _given(named, "grad_logsumexp")
        of_sums = torch.zeros_like(sums) if of_sums is None else of_sums
        state = _given(named, "rng_state", "philox_seed")
        seed = state.flatten().tolist()[0] if named["dropout_p"] else 0
        gradients, of_scores = [*map(torch.zeros_like, inputs)], None
        for part in self._parts(named, seed):
            *own, of_scores = part.attention.backward(
                part.of(upstream, part.queries),
                part.inputs(inputs),
                part.of(named["out"], part.queries),
                part.sums(sums, inputs[0]),
                part.sums(of_sums, inputs[0]),
            )
            for whole, gradient in zip(part.inputs(gradients), own, strict=True):
                whole.copy_(gradient)
        if "grad_input_mask" not in named:
            return tuple(gradients)
        needs_bias = of_scores is not None and named["grad_input_mask"][3]
        return *gradients, of_scores.to(upstream.dtype) if needs_bias else None  # type: ignore[union-attr]


def _in_flashs_terms(method: str, /, **named: Any) -> tuple[Any, ...]:
    """For the efficient kernel, which keeps packed sequences in a batch of one."""
    kernel = _Kernel(False, named["custom_mask_type"] == 2, "seed offset queries keys")
    if _given(named, "bias", "seqlen_k", "window_size") is not None:
        raise NotImplementedError("it has no bias, no window and no padded keys")
    is_packed = named["cu_seqlens_q"] is not None
    named["is_causal"] = named["custom_mask_type"] > 0
    for side in "qk" if is_packed else ():
        named[f"cum_seq_{side}"] = named[f"cu_seqlens_{side}"]
        named[f"max_{side}"] = named[f"max_seqlen_{side}"]
    for name in {"query", "key", "value", "out", "grad_out_"} & named.keys() if is_packed else ():
        named[name] = named[name][0]
    results = getattr(kernel, method)(**named)
    count = 1 if method == "forward" else 3
    batched = [each[None].clone() if is_packed else each for each in results[:count]]
    return *batched, *(results[count:] or [None])


_SIZES = "ends ends queries keys"
_KERNELS = {
    "_scaled_dot_product_flash_attention": _Kernel(True, True, f"{_SIZES} state offset mask"),
    "_scaled_dot_product_cudnn_attention": _Kernel(True, False, f"{_SIZES} seed offset mask"),
    "_scaled_dot_product_efficient_attention": _Kernel(True, False, "seed offset", 32),
    "_flash_attention_forward": _Kernel(False, True, "state offset mask"),
    "_cudnn_attention_forward": _Kernel(False, False, f"{_SIZES} seed offset mask"),
}
OPERATORS: dict[str, Callable[..., Any]] = {
    **{name: each.forward for name, each in _KERNELS.items()},
    **{f"{name.removesuffix('_forward')}_backward": x.backward for name, x in _KERNELS.items()},
    **{
        f"_efficient_attention_{method}": functools.partial(_in_flashs_terms, method)
        for method in ("forward", "backward")
    },
}


def _by_gpu_operator(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    aten, inputs = torch.ops.aten, autocast.lowered([query, key, value])
    if attn_mask is None and inputs[0].element_size() == 2 and backends.flash_sdp_enabled():
        return aten._scaled_dot_product_flash_attention(*inputs, dropout_p, is_causal, scale=scale)[
            0
        ]
    if attn_mask is not None:
        bias = torch.where(attn_mask, 0, -torch.inf) if attn_mask.dtype is torch.bool else attn_mask
        attn_mask = bias.to(inputs[0].dtype).expand(*query.shape[:-1], key.size(-2))
    sort = "efficient" if backends.mem_efficient_sdp_enabled() else "cudnn"
    op = getattr(aten, f"_scaled_dot_product_{sort}_attention")
    return op(*inputs, attn_mask, True, dropout_p, is_causal, scale=scale)[0]


def _choose(func: Any, args: mode.Args, kwargs: mode.Named) -> Any:
    """A subclass has its rules, as for context parallelism, only for the GPU's operators."""
    query = args[0] if args else kwargs["query"]
    is_wrapped = hasattr(query, "__tensor_flatten__") and not query.is_nested and query.dim() == 4
    if not is_wrapped or places.shown(query) == node.CPU:
        return mode.compute(func, args, kwargs, draws=True)
    with mode.resumed():
        return _by_gpu_operator(*args, **kwargs)


def _can_use_flash(given: Any, debug: bool = False) -> bool:
    fits = given.query.element_size() == 2 and given.attn_mask is None
    return bool(given.query.is_cuda and fits and backends.flash_sdp_enabled())


def _can_use_efficient(given: Any, debug: bool = False) -> bool:
    return bool(given.query.is_cuda and backends.mem_efficient_sdp_enabled())


def install() -> None:
    mode.handlers[_SDPA] = _choose
    # The CPU falls back on this one for whichever kernel the subject has chosen.
    is_wanted = {"math": True}
    patches.put(
        "torch._C",
        {
            "_is_flash_attention_available": lambda: True,
            "_can_use_flash_attention": _can_use_flash,
            "_can_use_mem_efficient_attention": _can_use_efficient,
            "_can_use_cudnn_attention": lambda given, debug=False: False,
            "_set_sdp_use_math": functools.partial(is_wanted.__setitem__, "math"),
            "_get_math_sdp_enabled": functools.partial(is_wanted.get, "math"),
        },
    )
