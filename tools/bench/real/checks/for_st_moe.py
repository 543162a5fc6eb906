from typing import Any

from st_moe_pytorch.distributed import AllGather
from torch import Tensor


def gather(tensor: Tensor) -> Any:
    return AllGather()(tensor)[0]
