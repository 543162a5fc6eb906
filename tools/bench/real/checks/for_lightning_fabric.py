from typing import Any

from lightning_fabric.strategies import DDPStrategy
from torch import Tensor


def mean(tensor: Tensor, group: Any = None) -> Any:
    """What Fabric.all_reduce calls. Its docs say that it works in place, and returns the result."""
    return DDPStrategy().all_reduce(tensor, group, "mean")
