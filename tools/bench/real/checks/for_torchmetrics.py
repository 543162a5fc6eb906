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


@rc.given(x=rc.rows(2, dtype=torch.float32))
def test_pearson_on_any_rows(x: Tensor) -> None:
    if torch.distributed.get_world_size() == 1:
        rc.assume(len(x) > 1 and bool(x.std(0).min() > 0.1))
    metric = torchmetrics.PearsonCorrCoef()
    if len(x):
        metric.update(x[:, 0], x[:, 1])
    rc.same_as_one_process(metric.compute())


@rc.given(x=rc.rows(dtype=torch.float32))
def test_cat(x: Tensor) -> None:
    metric = torchmetrics.CatMetric()
    if len(x):
        metric.update(x)
    rc.same_as_one_process(metric.compute())


@rc.given(x=rc.rows(2, dtype=torch.float32, per_rank="nonempty"))
def test_arithmetic(x: Tensor) -> None:
    metric = torchmetrics.MeanSquaredError() + torchmetrics.MeanAbsoluteError()
    metric.update(x[:, 0], x[:, 1])
    rc.same_as_one_process(metric.compute())


class Outliers(torchmetrics.Metric):
    """A metric of the user's own, with a list as its state."""

    def __init__(self) -> None:
        super().__init__()
        self.add_state("found", default=[], dist_reduce_fx="cat")

    def update(self, x: Tensor) -> None:
        if (x.abs() > 5).any():
            self.found.append(x[x.abs() > 5])

    def compute(self) -> Tensor:
        return torch.tensor(sum(each.numel() for each in self.found))


@rc.given(x=rc.rows(dtype=torch.float32, per_rank="nonempty"))
def test_list_state(x: Tensor) -> None:
    metric = Outliers()
    metric.update(x)
    rc.same_as_one_process(metric.compute())


@rc.given(
    x=rc.rows(2, 1, 6, 6, dtype=torch.float32, low=0, high=1, per_rank="nonempty"),
    reduction=rc.sampled_from(["elementwise_mean", "sum", "none"]),
)
def test_ssim(x: Tensor, reduction: str) -> None:
    metric = torchmetrics.image.StructuralSimilarityIndexMeasure(
        sigma=0.5, data_range=1.0, reduction=reduction
    )
    metric.update(x[:, 0], x[:, 1])
    rc.same_as_one_process(metric.compute())


@rc.given(x=rc.rows(2, "outputs", dtype=torch.float32, per_rank="equal"), outputs=rc.integers(1, 3))
def test_pearson_outputs(x: Tensor, outputs: int) -> None:
    rc.assume(len(x) > 1 and bool(x.std(0).min() > 0.1))
    metric = torchmetrics.PearsonCorrCoef(num_outputs=outputs)
    metric.update(x[:, 0].squeeze(1), x[:, 1].squeeze(1))
    rc.same_as_one_process(metric.compute())
