import rankcheck as rc
import torch
import torchmetrics
from torch import Tensor


@rc.given(x=rc.rows(2, dtype=torch.float32, per_rank="equal"))
def test_pearson(x: Tensor) -> None:
    rc.assume(len(x) > 1 and bool(x.std(0).min() > 0.1))
    metric = torchmetrics.PearsonCorrCoef()
    metric.update(x[:, 0], x[:, 1])
    rc.same_as_one_process(metric.compute())
