from typing import ClassVar

from torch import Tensor
from torch.distributed import ProcessGroup

# native/gather.cc
class Gradient:
    __members__: ClassVar[dict[str, Gradient]]

def all_gather_with_grad(tensor: Tensor, group: ProcessGroup, gradient: Gradient, /) -> Tensor: ...
def all_gather_no_grad(tensor: Tensor, group: ProcessGroup, /) -> Tensor: ...
