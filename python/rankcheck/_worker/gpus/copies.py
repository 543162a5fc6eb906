"""The compiled functions under torch.cuda.comm, with which one process uses several GPUs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..base import patches


def _broadcast_coalesced(tensors: Sequence[Tensor], gpus: Sequence[int], *_: Any) -> Any:
    return [[each.detach().cuda(gpu) for each in tensors] for gpu in gpus]


def _scatter(tensor: Tensor, gpus: Sequence[int], sizes: Any, dim: int, *_: Any) -> Any:
    chunks = tensor.chunk(len(gpus), dim) if sizes is None else tensor.split(list(sizes), dim)
    return [chunk.cuda(gpu) for chunk, gpu in zip(chunks, gpus, strict=False)]


def _gather(tensors: Sequence[Tensor], dim: int, gpu: int) -> Tensor:
    return torch.cat([each.cpu() if gpu < 0 else each.cuda(gpu) for each in tensors], dim)


def install() -> None:
    patches.put(
        "torch._C",
        {
            "_broadcast": lambda tensor, gpus: [tensor.cuda(gpu) for gpu in gpus],
            "_broadcast_coalesced": _broadcast_coalesced,
            "_scatter": _scatter,
            "_gather": _gather,
        },
    )
    # Torch then adds up the tensors of one process by itself.
    patches.put("torch.cuda.nccl", {"is_available": lambda tensors: False})
