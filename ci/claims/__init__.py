"""What the pretence claims of one process on a GPU. ci/on-gpu holds a real one to the same.

A claim is a function, with the value that is due from it or the name of the error that is.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import torch

LEFT_OUT = "left out"


@dataclass
class Claim:
    run: Callable[[], Any]
    due: Any
    gpus: int
    since: str  # the first torch that has what it uses
    package: str

    def outcome(self) -> str:
        lacks_package = bool(self.package) and find_spec(self.package) is None
        if torch.cuda.device_count() < self.gpus or torch.__version__ < self.since or lacks_package:
            return LEFT_OUT
        torch.cuda.set_device(0)
        torch.manual_seed(0)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return str(self.run())
        except Exception as error:
            sorts = (RuntimeError, TypeError, ValueError)
            sort = next((each for each in sorts if isinstance(error, each)), type(error))
            return sort.__name__ if sort is self.due else f"{sort.__name__}: {error}"[:300]

    def outcome_due(self) -> str:
        return self.due.__name__ if isinstance(self.due, type) else str(self.due)


CLAIMS: dict[str, Claim] = {}


def claim(due: Any, gpus: int = 1, since: str = "2.0", package: str = "") -> Callable[[Any], Any]:
    def add(run: Callable[[], Any]) -> None:
        CLAIMS[run.__name__] = Claim(run, due, gpus, since, package)

    return add


def on_gpu(*shape: int, **options: Any) -> torch.Tensor:
    return torch.randn(shape, device="cuda", **options)


def load() -> dict[str, Claim]:
    from . import devices, graphs, kernels, numbers, triton_kernels  # noqa: F401

    return CLAIMS
