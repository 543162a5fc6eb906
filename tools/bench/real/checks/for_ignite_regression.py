import setuptools  # noqa: F401  It provides distutils, which these releases import.

# isort: split
import rankcheck as rc
import torch
from ignite.contrib.metrics.regression import R2Score
from torch import Tensor


@rc.given(x=rc.rows(2, dtype=torch.float32, per_rank="nonempty"))
def test_r2(x: Tensor) -> None:
    rc.assume(len(x) > 1 and bool(x[:, 1].std() > 0.1))
    metric = R2Score()
    metric.update((x[:, 0], x[:, 1]))
    rc.same_as_one_process(metric.compute())
