"""Each stand-in gives what plain arithmetic gives, and so do its gradients."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from . import claim, on_gpu

aten = torch.ops.aten


def agree(kernel: Callable[..., Tensor], plain: Callable[..., Tensor], *inputs: Tensor) -> bool:
    """`plain` gets float32. The errors that are allowed are those of bfloat16."""
    results, upstream = [], None
    for function, given in (kernel, inputs), (plain, [each.float() for each in inputs]):
        given = [each.detach().requires_grad_() for each in given]
        output = function(*given).float()
        upstream = torch.randn_like(output) if upstream is None else upstream
        results.append([output, *torch.autograd.grad(output, given, upstream)])
    return all((a - b).norm() < 0.03 * b.norm() for a, b in zip(*results, strict=True))


def attention(q: Tensor, k: Tensor, v: Tensor, bias: Any = 0, sees: Any = None) -> Tensor:
    k, v = (each.repeat_interleave(q.size(1) // k.size(1), 1) for each in (k, v))
    scores = q @ k.mT / q.size(-1) ** 0.5 + bias
    if sees is not None:
        rows, columns = (torch.arange(size, device=q.device) for size in scores.shape[-2:])
        scores = scores.masked_fill(~sees(rows[:, None], columns), -torch.inf)
    return scores.softmax(-1) @ v


causal = functools.partial(attention, sees=lambda row, column: row >= column)


def qkv(queries: int = 16, keys: int = 16, key_heads: int = 4) -> list[Tensor]:
    shapes = (4, queries), (key_heads, keys), (key_heads, keys)
    return [on_gpu(2, *shape, 32, dtype=torch.bfloat16) for shape in shapes]


@claim([True] * 3, since="2.5")
def attention_under_each_backend() -> Any:
    from torch.nn.attention import SDPBackend, sdpa_kernel

    def kernel(name: str, *inputs: Tensor) -> Tensor:
        with sdpa_kernel(getattr(SDPBackend, f"{name}_ATTENTION")):
            return F.scaled_dot_product_attention(*inputs, is_causal=True)

    names = ("FLASH", "EFFICIENT", "CUDNN")
    return [agree(functools.partial(kernel, name), causal, *qkv()) for name in names]


@claim(True, since="2.5")
def flash_shares_key_heads_and_aligns_the_ends() -> bool:
    return agree(
        lambda *x: aten._scaled_dot_product_flash_attention(*x, 0.0, True)[0],
        functools.partial(attention, sees=lambda row, column: row + 8 >= column),
        *qkv(8, 16, 2),
    )


@claim(True, since="2.5")
def efficient_attention_takes_a_bias_and_aligns_the_starts() -> bool:
    return agree(
        lambda *x: aten._scaled_dot_product_efficient_attention(*x, True, 0.0, True)[0],
        causal,
        *qkv(8, 16),
        on_gpu(2, 4, 8, 16, dtype=torch.bfloat16),
    )


@claim(True, since="2.5")
def cudnn_attention() -> bool:
    op = aten._scaled_dot_product_cudnn_attention
    return agree(lambda *x: op(*x, None, True, 0.0, True)[0], causal, *qkv())


@claim(True, since="2.5")
def flash_drops_the_same_weights_in_its_backward() -> bool:
    q, k, v = qkv()
    output = aten._scaled_dot_product_flash_attention(q, k, v.requires_grad_(), 0.5)[0]
    output.backward(output.detach())
    # The output is linear in v, with the weights that were kept.
    through_gradient, direct = (v.float() * v.grad).sum(), output.float().square().sum()
    is_dropped = (output - attention(q, k, v)).norm() > 0.3 * output.norm()
    return bool(is_dropped and (through_gradient / direct - 1).abs() < 0.03)


@claim(True, since="2.11")
def varlen_attention_with_a_window() -> bool:
    from torch.nn.attention.varlen import varlen_attn

    ends = [0, 5, 16]
    given = torch.tensor(ends, dtype=torch.int32, device="cuda")

    def plain(*inputs: Tensor) -> Tensor:
        sees = lambda row, column: (row >= column) & (row - column <= 3)  # noqa: E731
        parts = (
            [x[None, a:b].transpose(1, 2) for x in inputs] for a, b in itertools.pairwise(ends)
        )
        return torch.cat([attention(*each, sees=sees)[0].transpose(0, 1) for each in parts])

    def kernel(q: Tensor, k: Tensor, v: Tensor) -> Any:
        return varlen_attn(q, k, v, given, given, 11, 11, window_size=(3, 0))

    return agree(kernel, plain, *(each[0].transpose(0, 1).contiguous() for each in qkv()))


@claim([True] * 2, since="2.6")
def attention_on_jagged_tensors() -> Any:
    ends = torch.tensor([0, 5, 16], device="cuda")

    def kernel(*inputs: Tensor) -> Tensor:
        jagged = (torch.nested.nested_tensor_from_jagged(x, ends).transpose(1, 2) for x in inputs)
        return F.scaled_dot_product_attention(*jagged, is_causal=True).transpose(1, 2).values()

    def plain(*inputs: Tensor) -> Tensor:
        sees = lambda row, column: (row >= column) & ((row < 5) == (column < 5))  # noqa: E731
        return attention(*(x.transpose(0, 1)[None] for x in inputs), sees=sees)[0].transpose(0, 1)

    dtypes = torch.bfloat16, torch.float32
    return [agree(kernel, plain, *(on_gpu(16, 4, 32, dtype=x) for _ in "qkv")) for x in dtypes]


@claim(True, since="2.6")
def flex_attention_with_a_mask_and_a_bias() -> bool:
    from torch.nn.attention import flex_attention as flex

    slopes = on_gpu(4)
    mask = flex.create_block_mask(lambda b, h, row, column: row >= column, None, None, 16, 16)
    kernel = functools.partial(
        torch.compile(flex.flex_attention),
        score_mod=lambda score, b, head, row, column: score + slopes[head] * column / 8,
        block_mask=mask,
    )
    bias = slopes[:, None, None] * torch.arange(16, device="cuda") / 8
    return agree(kernel, functools.partial(causal, bias=bias), *qkv())


@claim([True] * 3, since="2.8")
def products_into_float32() -> Any:
    a, b = (on_gpu(2, 16, 16, dtype=torch.bfloat16) for _ in range(2))
    start, wide = on_gpu(16, 16), a.float() @ b.float()
    pairs = (
        (torch.mm(a[0], b[0], out_dtype=torch.float32), wide[0]),
        (torch.bmm(a, b, out_dtype=torch.float32), wide),
        (torch.addmm(start, a[0], b[0], out_dtype=torch.float32, beta=2), 2 * start + wide[0]),
    )
    return [own.allclose(plain, atol=1e-4) for own, plain in pairs]


@claim([True] * 2)
def fused_adam() -> Any:
    def trained(sort: Any, **options: Any) -> Tensor:
        weight = torch.linspace(-1, 1, 8, device="cuda").requires_grad_()
        optimizer = sort([weight], 0.1, weight_decay=0.1, **options)
        for _ in range(3):
            weight.grad = weight.detach().cos()
            optimizer.step()
        return weight

    sorts = torch.optim.Adam, torch.optim.AdamW
    return [trained(each, fused=True).allclose(trained(each), atol=1e-5) for each in sorts]


@claim(True, since="2.1")
def the_kernels_of_sync_batch_norm() -> bool:
    class Synced(torch.autograd.Function):
        @staticmethod
        def forward(context: Any, x: Tensor, weight: Tensor) -> Tensor:
            halves = zip(*(torch.batch_norm_stats(half, 1e-5) for half in x.chunk(2)), strict=True)
            means, invstds = map(torch.stack, halves)
            counts = torch.full([2], x[:, 0].numel() / 2, device=x.device)
            stats = torch.batch_norm_gather_stats_with_counts(
                x, means, invstds, None, None, 0.1, 1e-5, counts
            )
            context.save_for_backward(x, *stats, weight, counts.int())
            return torch.batch_norm_elemt(x, weight, None, *stats, 1e-5)

        @staticmethod
        def backward(context: Any, upstream: Tensor) -> Any:
            *saved, counts = context.saved_tensors
            *sums, of_weight, _ = aten.batch_norm_backward_reduce(
                upstream, *saved, True, True, True
            )
            return aten.batch_norm_backward_elemt(upstream, *saved, *sums, counts), of_weight

    def plain(x: Tensor, weight: Tensor) -> Tensor:
        return F.batch_norm(x, None, None, weight, training=True)

    return agree(Synced.apply, plain, on_gpu(4, 3, 2), on_gpu(3))


@claim([True] * 2, since="2.9")
def the_backward_of_the_fused_rms_norm() -> Any:
    x, weight, upstream = (
        on_gpu(3, 8, requires_grad=True),
        on_gpu(8, requires_grad=True),
        on_gpu(3, 8),
    )
    rstd = (x.square().mean(-1, keepdim=True) + 1e-5).rsqrt()
    plain = torch.autograd.grad(x * rstd * weight, (x, weight), upstream)
    with torch.no_grad():
        own = aten._fused_rms_norm_backward(upstream, x, [8], rstd, weight, [True, True])
    return [a.allclose(b, atol=1e-4) for a, b in zip(own, plain, strict=True)]


@claim([0, 1, 2])
def a_histogram_of_integers() -> Any:
    return torch.tensor([1, 2, 2], device="cuda").histc(3, 0, 3).tolist()


@claim(2.0, since="2.4")
def an_operator_with_a_kernel_in_python_for_cuda_alone() -> Any:
    @torch.library.custom_op("claims::twice", mutates_args=(), device_types="cuda")
    def twice(x: Tensor) -> Tensor:
        return x + torch.ones(1, device="cuda")

    return twice(torch.ones(1, device="cuda")).item()
