import os
from typing import Any

import rankcheck as rc
import torch
from torch import Tensor

# Without this, importing lightly asks its makers' server for the latest version.
os.environ["LIGHTLY_DID_VERSION_CHECK"] = "True"

from lightly import loss
from lightly.utils import dist

gather = dist.gather


def barlow_twins(first: Tensor, second: Tensor) -> Any:
    return loss.BarlowTwinsLoss(gather_distributed=True)(first, second)


def sigreg(features: Tensor) -> Any:
    torch.manual_seed(0)  # It draws its directions at random.
    return loss.SIGReg(num_vectors=16, gather_distributed=True)(features)


def detcon(first: Tensor, second: Tensor, labels: Tensor) -> Any:
    """Each image has one region."""
    masks = labels[:, None]
    return loss.DetConSLoss(gather_distributed=True)(first[:, None], second[:, None], masks, masks)


@rc.given(x=rc.tensors("batch", 2, 3, dtype=torch.float32), batch=rc.integers(1, 8))
def test_ntxent_without_gather(x: Tensor, batch: int) -> None:
    """A rank's loss then depends on its own batch alone."""
    rc.same_as_one_process(loss.NTXentLoss()(x[:, 0], x[:, 1]))
