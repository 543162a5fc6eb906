"""The store that simulated ranks share. Its data is in a file, and its waits are the hub's."""

from __future__ import annotations

import contextlib
import datetime
import time
from collections.abc import Callable
from typing import Any

import torch.distributed as dist

from .link import Link

_AT_ONCE = datetime.timedelta(milliseconds=1)


class SimStore(dist.Store):
    def __init__(self, path: str, link: Link) -> None:
        super().__init__()
        # It gets True before each write, and False after each read.
        self.tell: Callable[[bool], None] = lambda _: None
        self._file: Any = dist.FileStore(path, -1)
        self._link = link

    def _has(self, keys: list[str]) -> bool:
        if hasattr(self._file, "check"):
            return bool(self._file.check(keys))
        with contextlib.suppress(RuntimeError):  # Torch 2.0 can only wait.
            self._file.wait(keys, _AT_ONCE)
            return True
        return False

    def _write(self, method: Callable[..., Any], *args: Any) -> Any:
        self.tell(True)
        answer = method(*args)
        if answer is not None:
            self.tell(False)
        self._link.has_stored = True
        return answer

    def _read(self, method: Callable[..., Any], *args: Any) -> Any:
        """A rank may ask in a loop, and the others must be able to go on meanwhile."""
        self._link.give_way()
        answer = method(*args)
        self.tell(False)
        return answer

    def wait(self, keys: list[str], timeout: datetime.timedelta | None = None) -> None:
        if timeout is None:
            names = ", ".join(repr(key.rpartition("/")[2]) for key in keys[:3])
            self._link.wait_until(lambda: self._has(keys), f"the store, for {names}")
            self.tell(False)
            return
        deadline = time.monotonic() + timeout.total_seconds()
        while not self._read(self._has, keys) and time.monotonic() < deadline:
            time.sleep(_AT_ONCE.total_seconds())
        self._file.wait(keys, _AT_ONCE)

    def get(self, key: str) -> Any:
        self.wait([key])
        return self._file.get(key)

    def set(self, key: str, value: Any) -> None:
        self._write(self._file.set, key, value)

    def add(self, key: str, value: int) -> Any:
        return (self._write if value else self._read)(self._file.add, key, value)

    def compare_set(self, key: str, expected_value: Any, desired_value: Any) -> Any:
        self._link.give_way()
        return self._write(self._file.compare_set, key, expected_value, desired_value)

    def delete_key(self, key: str) -> Any:
        return self._write(self._file.delete_key, key)

    def check(self, keys: list[str]) -> Any:
        return self._read(self._has, keys)

    def num_keys(self) -> Any:
        return self._read(self._file.num_keys)

    def clone(self) -> SimStore:
        return self
