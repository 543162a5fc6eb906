"""Notes which worker of a DataLoader fetched each sample."""

from __future__ import annotations

import bisect
import collections
import contextlib
import fcntl
import gc
import json
import multiprocessing
import os
import tempfile
from collections.abc import Callable
from typing import Any

from torch.utils.data import get_worker_info

from ...base import patches
from ...base.lines import Lines
from . import items

Sample = tuple[Any, str | None]


class Workers:
    """One for a rank. Its workers are forks, and append to a file that they inherit."""

    def __init__(self) -> None:
        self.key = "id"
        self._log, path = tempfile.mkstemp()
        os.unlink(path)
        fcntl.fcntl(self._log, fcntl.F_SETFL, os.O_APPEND)
        # The default until Python 3.14. Any other would import torch for every pass.
        if multiprocessing.get_start_method(allow_none=True) is None:
            multiprocessing.set_start_method("fork")
        for fetcher in ("_IterableDatasetFetcher", "_MapDatasetFetcher"):
            patches.observe(f"torch.utils.data._utils.fetch.{fetcher}.fetch", self._note)

    def _note(self, fetch: Callable[[], Any], *_: Any) -> None:
        if (worker := get_worker_info()) is None:
            return
        samples: list[Sample] = []
        try:
            item = fetch()
            with contextlib.suppress(Exception):  # The loader may yet give it another form.
                samples += items.samples(*items.parts(item, self.key))
        finally:
            news = Lines.current.news() if Lines.current else {}
            line = json.dumps([worker.id, samples, news], default=repr)
            os.write(self._log, f"{line}\n".encode())

    def fetched(self) -> dict[str, list[int]]:
        """The workers that have fetched each sample, by its repr, since this was last asked.

        They are in the order of their numbers, which a loader takes them in too.
        """
        found = collections.defaultdict[str, list[int]](list)
        text = os.pread(self._log, os.fstat(self._log).st_size, 0)
        os.ftruncate(self._log, 0)
        for line in text.split(b"\n")[:-1]:
            worker, samples, news = json.loads(line)
            for sample in samples:
                bisect.insort(found[repr(tuple(sample))], worker)
            if Lines.current:
                Lines.current.add(news)
        return found

    @staticmethod
    def are_left() -> bool:
        """Whether any outlive their loader."""
        if multiprocessing.active_children():
            gc.collect()
        return bool(multiprocessing.active_children())
