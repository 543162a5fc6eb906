"""The weights of the one process, each whole and by its name, in a file that later runs map."""

from __future__ import annotations

import collections
import json
import mmap

import torch

from ....base import tensors
from ..observers import digests
from .stash import Stash

_ALIGNMENT = 8


class Writer:
    def __init__(self, stash: Stash) -> None:
        self._stash = stash
        self._listed: dict[str, tuple[int, str, list[int], digests.Digest]] = {}
        self._written: dict[int, torch.Tensor] = {}  # Holding them keeps their ids apart.
        (stash.folder / "weights").write_bytes(bytes(_ALIGNMENT))  # An empty file cannot be mapped.

    def add(self, name: str, weight: torch.Tensor) -> None:
        values = digests.readable(weight)
        if name in self._listed or id(weight) in self._written or values is None:
            return
        data = tensors.read(values)
        with (self._stash.folder / "weights").open("ab") as file:
            self._listed[name] = (
                file.tell(),
                str(values.dtype).removeprefix("torch."),
                [*values.shape],
                digests.of_tensor(values),
            )
            file.writelines([data, bytes(-len(data) % _ALIGNMENT)])
        self._written[id(weight)] = weight

    def close(self) -> None:
        (self._stash.folder / "weights.json").write_text(json.dumps(self._listed))


class Wholes:
    def __init__(self, stash: Stash) -> None:
        self.values: dict[str, torch.Tensor] = {}
        self._names: dict[digests.Digest, list[str]] = collections.defaultdict(list)
        listed = json.loads((stash.folder / "weights.json").read_text())
        with (stash.folder / "weights").open("rb") as file:
            self._memory = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
        data = torch.frombuffer(self._memory, dtype=torch.uint8)
        for name, (start, dtype, shape, digest) in listed.items():
            size = (
                torch.Size(shape).numel()
                * torch.empty(0, dtype=tensors.DTYPES[dtype]).element_size()
            )
            self.values[name] = data[start : start + size].view(tensors.DTYPES[dtype]).view(shape)
            self._names[digest].append(name)
        # Copies of one layer cannot be told apart by their values.
        self.ambiguous = {name for names in self._names.values() if names[1:] for name in names}

    def release(self) -> None:
        """They take no memory until they are read again."""
        self._memory.madvise(mmap.MADV_DONTNEED)

    def name_of(self, values: torch.Tensor) -> str | None:
        names = self._names.get(digests.of_tensor(values), [])
        return names[0] if len(names) == 1 else None
