"""Ten sound tests, each of a statistic over all ranks' rows."""

import pytest
import rankcheck as rc
import torch
import torch.distributed as dist
from torch import Tensor


def total(x: Tensor) -> Tensor:
    summed = x.sum(0)
    dist.all_reduce(summed)
    return summed


@pytest.mark.parametrize("power", range(1, 6))
@rc.given(x=rc.rows(3))
def test_moment(x: Tensor, power: int) -> None:
    rc.same_as_one_process(total(x**power) / total(torch.ones_like(x)))


@pytest.mark.parametrize("classes", range(2, 7))
@rc.given(guesses=rc.rows(dtype=torch.int64, low=0), labels=rc.rows(dtype=torch.int64, low=0))
def test_hits(guesses: Tensor, labels: Tensor, classes: int) -> None:
    rc.same_as_one_process(total(guesses % classes == labels % classes))
