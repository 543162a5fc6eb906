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
    "assume": "_given",
    "booleans": "_inputs",
    "check": "_check",
    "floats": "_inputs",
    "given": "_given",
    "integers": "_inputs",
    "rows": "_inputs",
    "same_as_one_process": "_given",
    "same_on_all_ranks": "_given",
    "sampled_from": "_inputs",
    "settings": "_given",
    "simulate": "_simulate",
    "tensors": "_inputs",
}

if TYPE_CHECKING:
    from rankcheck._check import check as check
    from rankcheck._gather import all_gather_no_grad as all_gather_no_grad
    from rankcheck._gather import all_gather_with_grad as all_gather_with_grad
    from rankcheck._given import assume as assume
    from rankcheck._given import given as given
    from rankcheck._given import same_as_one_process as same_as_one_process
    from rankcheck._given import same_on_all_ranks as same_on_all_ranks
    from rankcheck._given import settings as settings
    from rankcheck._inputs import booleans as booleans
    from rankcheck._inputs import floats as floats
    from rankcheck._inputs import integers as integers
    from rankcheck._inputs import rows as rows
    from rankcheck._inputs import sampled_from as sampled_from
    from rankcheck._inputs import tensors as tensors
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
