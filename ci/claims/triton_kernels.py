"""Triton's kernels, in which an annotation is a type of Triton's own."""

import contextlib
from typing import Any

import torch

from . import claim, on_gpu

with contextlib.suppress(ImportError):
    import triton
    import triton.language as tl
    from triton.language.extra import libdevice

    @triton.jit
    def squashed(x):
        return libdevice.tanh(x.to(tl.float32))

    @triton.autotune([triton.Config({"WIDTH": width}) for width in (16, 32)], key=[])
    @triton.jit
    def scale_rows(source, target, length, WIDTH: tl.constexpr):
        columns = tl.arange(0, WIDTH)
        places = tl.program_id(0) * length + columns
        row = tl.load(source + places, mask=columns < length, other=0.0)
        tl.store(target + places, squashed(row * row - row) * row.sum(), mask=columns < length)


def _agrees(dtype: torch.dtype) -> bool:
    source = on_gpu(3, 10, dtype=dtype)
    scale_rows[(3,)](source, target := torch.empty_like(source), 10)
    wide = source.float()
    plain = (wide * wide - wide).tanh() * wide.sum(1, keepdim=True)
    return bool((target - plain).norm() < 0.03 * plain.norm())


@claim([True, True], since="2.6", package="triton")
def a_tuned_kernel_in_float32_and_bfloat16() -> Any:
    return [_agrees(torch.float32), _agrees(torch.bfloat16)]


@claim(ValueError, since="2.6", package="triton")
def a_kernel_takes_no_cpu_tensor() -> Any:
    scale_rows[(1,)](torch.ones(10), on_gpu(10), 10)
