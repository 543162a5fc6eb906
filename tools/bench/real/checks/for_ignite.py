from typing import Any

import rankcheck as rc
import torch
from ignite.contrib.metrics import RocCurve
from ignite.metrics import Accuracy, EpochMetric
from torch import Tensor

STEPS = rc.sampled_from(["uc", "uuc", "ucc", "ucuc", "ucruc"])


def run(metric: Any, predictions: Tensor, targets: Tensor, steps: str) -> None:
    """Updates, computes and resets, as the letters of `steps` say."""
    for index, step in enumerate(steps):
        if step == "u":
            metric.update((predictions + index % 3 * predictions.roll(1, -1), targets))
        elif step == "r":
            metric.reset()
        else:
            rc.same_as_one_process(metric.compute())


@rc.given(
    x=rc.rows(3, per_rank="nonempty"),
    y=rc.rows(dtype=torch.int64, low=0, high=2, per_rank="nonempty"),
    steps=STEPS,
)
def test_accuracy(x: Tensor, y: Tensor, steps: str) -> None:
    run(Accuracy(), x, y, steps)


@rc.given(x=rc.rows(2, per_rank="equal"), y=rc.rows(2, per_rank="equal"), steps=STEPS)
def test_epoch_metric(x: Tensor, y: Tensor, steps: str) -> None:
    run(EpochMetric(lambda a, b: (a - b).abs().median().item()), x, y, steps)


@rc.given(
    x=rc.rows(dtype=torch.float32, low=0, high=1, per_rank="equal"),
    y=rc.rows(dtype=torch.int64, low=0, high=1, per_rank="equal"),
)
def test_roc_curve(x: Tensor, y: Tensor) -> None:
    metric = RocCurve()
    metric.update((x, y))
    rc.same_as_one_process(metric.compute())
