from typing import Any

from pytorch_metric_learning import losses, miners
from torch import Tensor

try:
    from pytorch_metric_learning import distributed
except ImportError:  # Before version 3.
    from pytorch_metric_learning.utils import distributed

contrastive = distributed.DistributedLossWrapper(losses.ContrastiveLoss())


def mined(embeddings: Tensor, labels: Tensor) -> Any:
    miner = distributed.DistributedMinerWrapper(miners.MultiSimilarityMiner())
    return contrastive(embeddings, labels, miner(embeddings, labels))
