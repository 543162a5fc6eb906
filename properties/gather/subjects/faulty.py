"""Gathers with one fault each. catalogue.toml says what must find it."""

from typing import Any

import torch
import torch.distributed as dist
from pieces import Group, all_rows, equal_parts, joined, padded, summed, trimmed, uneven_parts
from torch import Tensor


def with_backward(rule: Any) -> Any:
    """A gather whose backward is `rule(upstream, rows, group)`."""

    class Gather(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, x: Tensor, group: Group = None) -> Tensor:
            parts = uneven_parts(x, group)
            ctx.rows, ctx.group = [len(part) for part in parts], group
            return torch.cat(parts)

        @staticmethod
        def backward(ctx: Any, *upstream: Tensor) -> Any:
            return rule(upstream[0], ctx.rows, ctx.group), None

    return Gather.apply


def own(whole: Tensor, rows: list[int], group: Group) -> Any:
    return whole.split(rows)[dist.get_rank(group)]


def gradient_cut(x: Tensor) -> Tensor:
    return x if dist.get_world_size() == 1 else torch.cat(uneven_parts(x))


no_reduction = with_backward(own)
reduces_though_local = with_backward(lambda g, rows, group: own(summed(g, group), rows, group))
slices_then_reduces = with_backward(lambda g, rows, group: summed(own(g, rows, group), group))
averages = with_backward(lambda g, rows, group: own(summed(g, group), rows, group) / len(rows))
offset_as_if_equal = with_backward(
    lambda g, rows, group: g.roll(-dist.get_rank(group) * rows[0], 0)[: rows[dist.get_rank(group)]]
)
reduces_in_float32 = with_backward(
    lambda g, rows, group: own(summed(g.float(), group).to(g.dtype), rows, group)
)


def _reduce_in_given_layout(g: Tensor, rows: list[int], group: Group) -> Any:
    total = g.clone()  # keeps a transposed layout, which other ranks may not have
    dist.all_reduce(total, group=group)
    return own(total, rows, group)


permuted_when_transposed = with_backward(_reduce_in_given_layout)


class ForgetsGroupInBackward(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, group: Group = None) -> Tensor:
        parts = uneven_parts(x, group)
        ctx.rows, ctx.group = [len(part) for part in parts], group
        return torch.cat(parts)

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> Any:
        return own(upstream[0], ctx.rows, ctx.group)


def group_rank_as_global(x: Tensor, group: Group = None) -> Tensor:
    parts = [x.new_empty((rows, *x.shape[1:])) for rows in all_rows(x, group)]
    parts[dist.get_rank(group)].copy_(x.detach())
    for root, part in enumerate(parts if len(parts) > 1 else []):
        dist.broadcast(part, root, group)
    return joined(parts, x, group)


def ignores_group(x: Tensor, group: Group = None) -> Tensor:
    return joined(uneven_parts(x), x)


def assumes_equal_rows(x: Tensor) -> Tensor:
    return joined(equal_parts(x), x)


def leaves_padding(x: Tensor) -> Tensor:
    return joined(equal_parts(padded(x, max(all_rows(x)))), x)


def trims_unless_it_has_the_mean(x: Tensor) -> Tensor:
    rows = all_rows(x)
    parts = equal_parts(padded(x, max(rows)))
    return joined(parts if len(x) * len(rows) == sum(rows) else trimmed(parts, rows), x)


def trims_unless_the_ends_agree(x: Tensor) -> Tensor:
    rows = all_rows(x)
    parts = equal_parts(padded(x, max(rows)))
    return joined(parts if rows[0] == rows[-1] else trimmed(parts, rows), x)


def empty_rank_skips(x: Tensor) -> Tensor:
    if len(x) == 0:
        return x
    return joined(uneven_parts(x), x)


def padding_changes_dtype(x: Tensor) -> Tensor:
    rows = all_rows(x)
    mine = x.detach()
    if len(x) < max(rows):
        # Adding a number to bools makes integers of them.
        mine = torch.cat([mine, x.new_zeros((max(rows) - len(x), *x.shape[1:])) + 0])
    return joined(trimmed(equal_parts(mine), rows), x)


def one_buffer(x: Tensor) -> list[Tensor]:
    parts = [x.new_empty(x.shape)] * dist.get_world_size()
    dist.all_gather(parts, x.detach().contiguous())
    return parts


def reads_view_as_contiguous(x: Tensor) -> Tensor:
    flat = x.detach().as_strided((x.numel(),), (1,))
    return joined(uneven_parts(flat.view(x.shape)), x)


def broadcasts_into_views(x: Tensor) -> Tensor:
    """Right on paper, but Gloo takes a strided buffer for a contiguous one."""
    both = x.new_zeros((dist.get_world_size(), *x.shape, 2))
    parts = list(both[..., 0])
    parts[dist.get_rank()].copy_(x.detach())
    for root, part in enumerate(parts):
        dist.broadcast(part, root)
    return joined(parts, x)


def reads_before_wait(x: Tensor) -> Tensor:
    parts = [x.new_zeros(x.shape) for _ in range(dist.get_world_size())]
    work = dist.all_gather(parts, x.detach().contiguous(), async_op=True)
    result = joined(parts, x)
    work.wait()
    return result


def reuses_buffer_before_wait(x: Tensor) -> Tensor:
    parts = [x.new_zeros(x.shape) for _ in range(dist.get_world_size())]
    staging = x.detach().clone(memory_format=torch.contiguous_format)
    work = dist.all_gather(parts, staging, async_op=True)
    staging.zero_()
    work.wait()
    return joined(parts, x)


def different_reduce_ops(x: Tensor) -> Tensor:
    counts = torch.zeros(dist.get_world_size(), dtype=torch.int64)
    counts[dist.get_rank()] = len(x)
    dist.all_reduce(counts, dist.ReduceOp.MAX if dist.get_rank() else dist.ReduceOp.SUM)
    return joined(trimmed(equal_parts(padded(x, int(counts.max()))), counts.tolist()), x)


def own_rows_first(x: Tensor) -> Tensor:
    parts = uneven_parts(x)
    del parts[dist.get_rank()]
    return torch.cat([x, *parts])


def trims_zero_rows(x: Tensor) -> Tensor:
    parts = equal_parts(padded(x, max(all_rows(x))))
    return joined([part[part.unsqueeze(-1).flatten(1).ne(0).any(1)] for part in parts], x)


def adds_into_zeros(x: Tensor) -> Tensor:
    """Loses the sign of -0."""
    rows = all_rows(x)
    whole = x.new_zeros((sum(rows), *x.shape[1:]))
    whole.split(rows)[dist.get_rank()].copy_(x.detach())
    return joined(list(summed(whole).split(rows)), x)


def travels_as_float32(x: Tensor) -> Tensor:
    wire = x.float() if x.dtype == torch.int64 else x
    return joined([part.to(x.dtype) for part in uneven_parts(wire)], x)


def returns_float32(x: Tensor) -> Tensor:
    return joined(uneven_parts(x), x).to(torch.float32 if x.dtype == torch.float16 else x.dtype)


def counts_in_a_byte(x: Tensor) -> Tensor:
    rows = [int(count) for count in equal_parts(torch.tensor([len(x)]).to(torch.uint8))]
    return joined(trimmed(equal_parts(padded(x, max(all_rows(x)))), rows), x)


def clears_input(x: Tensor) -> Tensor:
    result = joined(uneven_parts(x), x)
    x.data.zero_()
    return result


_buffers: dict[Any, Tensor] = {}


def reuses_output(x: Tensor) -> Tensor:
    result = torch.cat(uneven_parts(x))
    return _buffers.setdefault((result.shape, result.dtype), result).copy_(result)


_rows: list[int] = []


def caches_row_counts(x: Tensor) -> Tensor:
    if not _rows:
        _rows.extend(all_rows(x))
    return joined(trimmed(equal_parts(padded(x, max(all_rows(x)))), _rows), x)


def keeps_gradient(x: Tensor) -> Tensor:
    return joined(uneven_parts(x), x)


copies_when_alone = keeps_gradient


def quiet_without_group(x: Tensor) -> Tensor:
    return joined(uneven_parts(x), x) if dist.is_initialized() else x


_last: list[Any] = [None]


def skips_repeated_input(x: Tensor) -> Tensor:
    seen, _last[0] = _last[0], x.detach().tolist()
    parts = uneven_parts(x)
    return joined([part * 0 for part in parts] if x.numel() and seen == _last[0] else parts, x)


def _reduce_where_it_lies(g: Tensor, rows: list[int], group: Group) -> Any:
    return own(g.copy_(summed(g, group)) if g.is_contiguous() else summed(g, group), rows, group)


sums_into_its_upstream = with_backward(_reduce_where_it_lies)


def evaluates_with_padding(x: Tensor) -> Tensor:
    return joined(uneven_parts(x), x) if torch.is_grad_enabled() else leaves_padding(x)


def asks_its_own_input(x: Tensor) -> Tensor:
    """Whether to check the ranks' dtypes is for all ranks to decide together."""
    if x.requires_grad:
        equal_parts(torch.tensor([x.element_size()]))
    return joined(uneven_parts(x), x)


def knows_of_two_ranks(x: Tensor) -> Tensor:
    first, *rest = uneven_parts(x)
    return torch.cat([first, *rest[:1]])


_COMPRESS_ABOVE = 50_000


def compresses_large_doubles(x: Tensor) -> Tensor:
    is_large = x.dtype == torch.float64 and max(all_rows(x)) > _COMPRESS_ABOVE
    return joined([part.to(x.dtype) for part in uneven_parts(x.float() if is_large else x)], x)
