"""Find out whether distributed-training code is right.

Importing this package does not import torch: the pytest plugin loads it in every pytest run.
"""

import importlib
from typing import TYPE_CHECKING

# Each public name, and the module that is imported on its first use.
_HOMES = {
    "DistributedSampler": "_samplers",
    "StratifiedBatchSampler": "_samplers",
    "all_gather_no_grad": "_gather",
    "all_gather_with_grad": "_gather",
    "check": "_check",
    "simulate": "_simulate",
}

if TYPE_CHECKING:
    from rankcheck._check import check as check
    from rankcheck._gather import all_gather_no_grad as all_gather_no_grad
    from rankcheck._gather import all_gather_with_grad as all_gather_with_grad
    from rankcheck._samplers import DistributedSampler as DistributedSampler
    from rankcheck._samplers import StratifiedBatchSampler as StratifiedBatchSampler
    from rankcheck._simulate import simulate as simulate
else:
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
        globals()[name] = value
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *_HOMES})
