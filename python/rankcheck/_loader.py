"""The one way to the compiled module: `from rankcheck._loader import native`.

libtorch has no stable ABI. Under another torch the module fails with a missing symbol at best,
so the versions are compared before it is loaded.
"""

import importlib
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

import torch

__all__ = ["native"]

_REBUILD = (
    "With torch 2.14 or later installed, build it from rankcheck's source, with this Python:\n"
    "  python -m pip install --force-reinstall --no-deps --no-cache-dir .\n"
    "If you use ./run, then `./run --exec true` builds it."
)


def _release(version: str) -> str:
    """The CPU and CUDA builds of one release, such as 2.14.1+cpu, share an ABI."""
    return version.strip().partition("+")[0]


def _load() -> ModuleType:
    try:
        built = Path(__file__).with_name("_native_torch.txt").read_text().strip()
    except FileNotFoundError:
        raise ImportError(
            f"this needs rankcheck's native part, and only the checker is installed. {_REBUILD}"
        ) from None
    if _release(built) != _release(torch.__version__):
        raise ImportError(
            f"rankcheck was built against torch {built}, but this is torch {torch.__version__}. "
            + _REBUILD
        )
    try:
        return importlib.import_module("rankcheck._native")
    except ImportError as error:
        raise ImportError(
            f"rankcheck's compiled module does not load ({error}). {_REBUILD}"
        ) from error


if TYPE_CHECKING:
    from rankcheck import _native as native
else:
    native = _load()
