from collections.abc import Callable, Hashable, Iterator
from datetime import timedelta
from typing import Any, ClassVar

from torch import Tensor
from torch._C._distributed_c10d import Backend, Store
from torch.distributed import ProcessGroup
from typing_extensions import Buffer

# native/collectives.cc
def simulate(rank_tensors: list[Tensor], collective: str, op: str, /) -> list[Tensor]: ...
def make_shm(store: Store, rank: int, world: int, timeout: timedelta, /) -> Backend: ...

# native/gather.cc
class Gradient:
    __members__: ClassVar[dict[str, Gradient]]

def all_gather_with_grad(tensor: Tensor, group: ProcessGroup, gradient: Gradient, /) -> Tensor: ...
def all_gather_no_grad(tensor: Tensor, group: ProcessGroup, /) -> Tensor: ...

# native/groups.cc
class Groups:
    @staticmethod
    def of_int64(contiguous: Buffer, /) -> Groups: ...
    @staticmethod
    def of_uint32(contiguous: Buffer, /) -> Groups: ...
    @staticmethod
    def of_objects(labels: list[Any], to_key: Callable[[Any], Hashable], /) -> Groups: ...
    def numbers(self) -> bytes: ...

# native/samplers.cc
class Sampler:
    class Reader:
        def take(self) -> Iterator[Any]: ...

    def set_epoch(self, epoch: int, /) -> None: ...
    def state(self, consumed: int, /) -> dict[str, int]: ...
    def load_state(self, state: dict[str, int], /) -> None: ...
    def pass_size(self) -> int: ...
    def reader(self) -> Reader: ...

class DistributedSampler(Sampler):
    def __init__(
        self,
        samples: int,
        world: int,
        rank: int,
        shuffle: bool,
        seed: int,
        drop_last: bool,
        pad: bool,
        order: int,
        /,
    ) -> None: ...

class StratifiedBatchSampler(Sampler):
    def __init__(
        self,
        groups: Groups,
        batch_size: int,
        strategy: int,
        world: int,
        rank: int,
        seed: int,
        ignite_length: bool,
        /,
    ) -> None: ...
