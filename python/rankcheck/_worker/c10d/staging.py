"""Plain tensors that stand in, during a call, for those whose bytes cannot simply be read."""

from __future__ import annotations

from collections.abc import Callable

import torch

PutBack = Callable[[], None]


def is_plain(tensor: torch.Tensor) -> bool:
    return (
        type(tensor).__torch_dispatch__ is torch.Tensor.__torch_dispatch__
        and tensor.layout is torch.strided
        and not tensor.is_complex()
    )


def _stage_sparse(tensor: torch.Tensor) -> tuple[torch.Tensor, PutBack]:
    """Its values, dense, and then a count of the ranks that have each entry."""
    own = tensor.detach().coalesce()
    present = torch.zeros(own.shape[: own.sparse_dim()], dtype=own.dtype)
    present[tuple(own.indices())] = 1
    plain = torch.cat([own.to_dense().flatten(), present.flatten()])

    def put_back() -> None:
        values, counts = plain.split([own.numel(), present.numel()])
        indices = counts.view(present.shape).nonzero().T
        entries = values.view(own.shape)[tuple(indices)]
        with torch.no_grad():
            tensor.copy_(torch.sparse_coo_tensor(indices, entries, own.shape).coalesce())

    return plain, put_back


def stage(tensor: torch.Tensor) -> tuple[torch.Tensor, PutBack | None]:
    """The stand-in, and what gives the tensor its result if the two share no memory."""
    if tensor.layout is not torch.strided:
        return _stage_sparse(tensor)
    if type(tensor).__torch_dispatch__ is torch.Tensor.__torch_dispatch__:
        return torch.view_as_real(tensor.detach()) if tensor.is_complex() else tensor, None
    # A subclass that wraps other tensors has no memory of its own.
    with torch.no_grad():
        plain = torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu").copy_(tensor)

    def put_back() -> None:
        with torch.no_grad():
            tensor.copy_(plain)

    return stage(plain)[0], put_back
