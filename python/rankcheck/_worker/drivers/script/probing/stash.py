"""The folder in which one run of a check leaves batches and weights for the next.

Only ranks read it.
"""

from __future__ import annotations

import contextlib
import io
import os
import pickle
from pathlib import Path
from typing import Any

import torch

from ....base import tensors
from ..observers import digests


def _tensor(data: bytes, dtype: torch.dtype, shape: tuple[int, ...], is_cuda: bool) -> torch.Tensor:
    tensor = tensors.make(data, dtype, shape) if data else torch.empty(shape, dtype=dtype)
    return tensor.cuda() if is_cuda else tensor


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """Torch would save all of a data set for one row of it, and the number of its GPU."""
        if type(value) is not torch.Tensor or value.layout is not torch.strided:
            return NotImplemented
        with digests.unseen():
            data = tensors.read(value) if value.numel() else b""
        return _tensor, (data, value.dtype, tuple(value.shape), value.is_cuda)


class Stash:
    def __init__(self, runs_folder: str) -> None:
        self.folder = Path(runs_folder).with_name("stash")
        os.makedirs(self.folder, exist_ok=True)

    def get(self, name: str) -> bytes | None:
        with contextlib.suppress(FileNotFoundError):
            return (self.folder / name).read_bytes()
        return None

    def keep(self, name: str, value: Any) -> None:
        """Of several processes, such as a loader's workers, the first to come decides."""
        if not (self.folder / name).exists():
            _Pickler(data := io.BytesIO()).dump(value)
            (draft := self.folder / f"{name}.{os.getpid()}").write_bytes(data.getvalue())
            with contextlib.suppress(FileExistsError):
                os.link(draft, self.folder / name)
