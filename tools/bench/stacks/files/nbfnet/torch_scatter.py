"""Stands in for the sums of torch_scatter, which has to be compiled."""

from torch import Tensor


def scatter(values: Tensor, index: Tensor, dim: int, dim_size: int, reduce: str = "sum") -> Tensor:
    assert reduce == "sum"
    shape = list(values.shape)
    shape[dim] = dim_size
    return values.new_zeros(shape).index_add(dim, index, values)


scatter_add = scatter
