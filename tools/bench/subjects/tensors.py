"""Sound functions of tensors, written as users write them."""

import torch
import torch.distributed as dist
from torch import Tensor
from torch.nn import functional


def gather(x: Tensor) -> Tensor:
    """The usual pad-and-trim gather, with the local gradient."""
    world = dist.get_world_size()
    counts = [torch.zeros(1, dtype=torch.int64) for _ in range(world)]
    dist.all_gather(counts, torch.tensor([len(x)]))
    rows = [int(count) for count in counts]
    padded = x.new_zeros((max(rows), *x.shape[1:]))
    padded[: len(x)] = x.detach()
    parts = [torch.empty_like(padded) for _ in range(world)]
    dist.all_gather(parts, padded)
    parts[dist.get_rank()] = x
    return torch.cat([part[:count] for part, count in zip(parts, rows, strict=True)])


def flattened(x: Tensor) -> Tensor:
    rows = gather(x.reshape(len(x), x.shape[1:].numel()))
    return rows.view(len(rows), *x.shape[1:])


def _copy(x: Tensor) -> Tensor:
    return x.detach().clone(memory_format=torch.contiguous_format)


def all_gather(x: Tensor) -> Tensor:
    out = x.new_empty(dist.get_world_size() * len(x))
    dist.all_gather_into_tensor(out, _copy(x))
    return out


def all_reduce(x: Tensor) -> Tensor:
    total = _copy(x)
    dist.all_reduce(total)
    return total


def reduce_scatter(x: Tensor) -> Tensor:
    out = x.new_empty(len(x) // dist.get_world_size())
    dist.reduce_scatter_tensor(out, _copy(x))
    return out


def all_to_all(x: Tensor) -> Tensor:
    out = x.new_empty(len(x))
    dist.all_to_all_single(out, _copy(x))
    return out


def contrastive(images: Tensor, texts: Tensor) -> Tensor:
    """Every rank computes the whole loss, and DDP's mean undoes the factor on its gradient."""
    logits = gather(images) @ gather(texts).T
    loss = functional.cross_entropy(logits, torch.arange(len(logits)))
    return loss.detach() + (loss - loss.detach()) * dist.get_world_size()


def cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    rows = all_reduce(torch.tensor(len(logits)))
    return functional.cross_entropy(logits, targets, reduction="sum") * dist.get_world_size() / rows
