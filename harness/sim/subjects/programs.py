"""An all_reduce that first runs the PROGRAMS of a module beside it, and writes down their results.

Each gets its rank and the world size, and returns what it has computed.
"""

import functools
import importlib
import json
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor


def plain(value: Any) -> Any:
    """The order of a sum is the backend's own, so the last digits are left out."""
    if isinstance(value, Tensor):
        return (value.detach().double().round(decimals=6) + 0).tolist()
    return [plain(each) for each in value] if isinstance(value, (list, tuple)) else value


@functools.cache
def run_once(name: str, log: str) -> None:
    rank, world = dist.get_rank(), dist.get_world_size()
    programs = importlib.import_module(name).PROGRAMS
    results = {program.__name__: plain(program(rank, world)) for program in programs}
    Path(f"{log}-{world}-{rank}.json").write_text(json.dumps(results))


def subject(x: Tensor, name: str, log: str) -> Tensor:
    run_once(name, log)
    total = x.detach().clone(memory_format=torch.contiguous_format)
    dist.all_reduce(total)
    return total
