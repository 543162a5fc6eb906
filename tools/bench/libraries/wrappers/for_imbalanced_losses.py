from typing import Any

import rankcheck
from imbalanced_losses import SmoothAPLoss
from imbalanced_losses.distributed import all_gather_no_grad, all_gather_with_grad
from torch import Tensor


def smooth_ap(
    logits: Tensor, targets: Tensor, num_classes: int, gathers: bool | None = None
) -> Any:
    """As the package's README wires it. Unless `gathers` is false, the loss then gathers again."""
    loss = SmoothAPLoss(num_classes, gather_distributed=gathers)
    return loss(all_gather_with_grad(logits), all_gather_no_grad(targets))


def smooth_ap_scaled(logits: Tensor, targets: Tensor, num_classes: int) -> Any:
    loss = SmoothAPLoss(num_classes, gather_distributed=False)
    everything = rankcheck.all_gather_with_grad(logits, gradient="scaled")
    return loss(everything, rankcheck.all_gather_no_grad(targets))
