from typing import Any

from timm.utils import reduce_tensor
from torch import Tensor


def mean(tensor: Tensor, world_size: int) -> Any:
    return reduce_tensor(tensor, n=world_size)
