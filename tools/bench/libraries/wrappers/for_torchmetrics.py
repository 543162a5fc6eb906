"""torchmetrics' metrics, each held to one process. Run it with pytest."""

from collections.abc import Callable
from typing import Any

import pytest
import rankcheck as rc
import torch
import torch.distributed as dist
from torch import Tensor
from torchmetrics import aggregation, classification, clustering, regression

# How a metric's arguments are made from rows of three scores and of three labels.
Feed = Callable[[Tensor, Tensor], tuple[Tensor, ...]]
FAMILIES: list[tuple[Any, dict[str, Any], Feed, str]] = [
    (
        aggregation,
        {},
        lambda x, y: (x[:, 0],),
        "MaxMetric MeanMetric MinMetric SumMetric CatMetric",
    ),
    (
        classification,
        {},
        lambda x, y: (x[:, 0], y[:, 0] % 2),
        """BinaryAccuracy BinaryAUROC BinaryAveragePrecision BinaryCalibrationError BinaryCohenKappa
        BinaryConfusionMatrix BinaryF1Score BinaryHammingDistance BinaryHingeLoss BinaryJaccardIndex
        BinaryMatthewsCorrCoef BinaryPrecision BinaryRecall BinaryROC BinarySpecificity
        BinaryStatScores""",
    ),
    (
        classification,
        {"num_classes": 3},
        lambda x, y: (x, y[:, 0]),
        """MulticlassAccuracy MulticlassAUROC MulticlassConfusionMatrix MulticlassF1Score
        MulticlassPrecision MulticlassRecall""",
    ),
    (
        classification,
        {"num_labels": 3},
        lambda x, y: (x, y % 2),
        "MultilabelAccuracy MultilabelExactMatch MultilabelF1Score MultilabelCoverageError",
    ),
    (
        regression,
        {},
        lambda x, y: (x[:, 0], x[:, 1]),
        """ConcordanceCorrCoef ExplainedVariance KendallRankCorrCoef LogCoshError MeanAbsoluteError
        MeanAbsolutePercentageError MeanSquaredError MeanSquaredLogError PearsonCorrCoef R2Score
        SpearmanCorrCoef SymmetricMeanAbsolutePercentageError TweedieDevianceScore
        WeightedMeanAbsolutePercentageError""",
    ),
    (regression, {}, lambda x, y: (x, x.flip(1)), "CosineSimilarity KLDivergence"),
    (clustering, {}, lambda x, y: (y[:, 0], y[:, 1]), "RandScore"),
]
METRICS = {name: family[:3] for family in FAMILIES for name in family[3].split()}


@pytest.mark.parametrize("name", METRICS)
@rc.given(
    x=rc.rows(3, dtype=torch.float32, low=0.01, high=1),
    y=rc.rows(3, dtype=torch.int64, low=0, high=2),
)
def test_metric(x: Tensor, y: Tensor, name: str) -> None:
    module, options, feed = METRICS[name]
    rc.assume(name != "R2Score" or dist.get_world_size() > 1 or len(x) > 1)  # as its docs say
    metric = getattr(module, name)(**options)
    if len(x):
        metric.update(*feed(x, y))
    rc.same_as_one_process(metric.compute())
