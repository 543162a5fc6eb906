"""Extensions that are built from their sources, or downloaded, as they are loaded."""

from __future__ import annotations

import inspect
from typing import Any

from ...base import patches, table
from . import rows


def _build(real: Any, /, *args: Any, **kwargs: Any) -> Any:
    """What is built for CUDA could not run, and would take minutes to build."""
    given = inspect.signature(real).bind(*args, **kwargs).arguments
    sources = given.get("sources", [])
    sources = [sources] if isinstance(sources, str) else sources
    is_for_cuda = given.get("with_cuda") or given.get("cuda_sources")
    if is_for_cuda or any(str(each).endswith((".cu", ".cuh")) for each in sources):
        return rows.Absent(given["name"])
    return real(*args, **kwargs)


def keep_layers(model: Any, *_: Any, **__: Any) -> Any:
    """In the place of what swaps a model's layers for downloaded kernels."""
    return model


def install() -> None:
    for name in ("load", "load_inline"):
        patches.wrap(f"{table.EXTENSIONS}.{name}", _build)


def has_none(*_: Any, **__: Any) -> bool:
    """A script that asks for a kernel to download has something to fall back on."""
    return False
