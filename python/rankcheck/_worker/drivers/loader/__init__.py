"""Binds a loader or an IterableDataset, and hands it to a training loop."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any

from torch.utils.data import DataLoader, IterableDataset

from ...base.channel import Message
from ...rank.place import Place
from .. import sampler
from ..sampler.loop import Loop
from . import shards
from .items import ItemError
from .loop import LoaderLoop, StreamLoader
from .workers import Workers

# Every rank would import these to start workers, or every worker to seed itself.
PRELOAD = (
    "multiprocessing.popen_fork",
    "multiprocessing.queues",
    "multiprocessing.synchronize",
    "numpy.random",
)
_WORKER_COUNTS = (
    "num_workers",
    "workers",
    "n_workers",
    "nworkers",
    "num_worker",
    "worker_count",
    "workers_per_gpu",
    "dataloader_num_workers",
)
_workers = functools.cache(Workers)  # made in the rank


def _is_bare(made: Any) -> bool:
    """Some loaders are IterableDatasets too, and start workers of their own."""
    if not isinstance(made, IterableDataset):
        return False
    held = [*getattr(made, "__dict__", {}).values()]
    held += [each for part in held if isinstance(part, list) for each in part[:8]]
    return not any(isinstance(each, DataLoader) for each in held)


class Driver(sampler.Driver):
    offers = {  # noqa: RUF012
        **sampler.Driver.offers,
        "shards": ("shards",),
        "files": ("files",),
        "num_workers": _WORKER_COUNTS,
    }
    may_wrap = False
    wrapper = "dataset, num_workers, batch_size, rank, world_size"

    def __init__(self, name: str, arguments: Message) -> None:
        super().__init__(name, arguments)
        self._given_workers = self.description["given"].get("num_workers")
        takes = self.description["takes"]
        self.description["takes_workers"] = "num_workers" in takes
        # A bare stream gets workers from us, and an epoch may go to a part of the loader.
        self.description["takes"] = sorted({*takes, "num_workers", "epoch"})
        self.description["given"].pop("epoch", None)

    def _require(self, bound: set[str]) -> None:
        if not bound & {"dataset", "size", "shards", "files"}:
            raise self._binding.misfit("it has no parameter named dataset, size, shards or files")

    def _data(self, task: Message, place: Place) -> Callable[[], Message]:
        whole, sizes, takes = super()._data(task, place), task["shard_sizes"], self._binding.takes
        files = shards.files(sizes, place.scratch) if "files" in takes else []
        return lambda: {
            **whole(),
            "shards": shards.lists(sizes) if "shards" in takes else None,
            "files": list(files),
        }

    def _loop(self, task: Message, place: Place) -> Loop:
        make, offered = self._maker(task, place), task["options"]["num_workers"]
        has_own = "num_workers" in self._binding.takes or self._given_workers is not None

        def make_loader(seed: int, epoch: int) -> Any:
            made = make(seed, epoch)
            if not (isinstance(made, Iterable) or hasattr(made, "__getitem__")):
                raise ItemError(f"it gives a {type(made).__name__}, which is not iterable")
            has_state = hasattr(made, "state_dict") and hasattr(made, "load_state_dict")
            if is_bare := _is_bare(made):
                made = StreamLoader(made, offered, task["persistent"])
                if has_state and offered:
                    words = "resuming with workers (check it in a loader that saves their states)"
                    result.setdefault("skipped", {})["workers"] = words
            count = getattr(made, "num_workers", None)
            result.setdefault("num_workers", count if type(count) is int else offered * has_own)
            is_indexed = isinstance(made, DataLoader) and not isinstance(
                made.dataset, IterableDataset
            )
            result["sort"] = {
                "is_bare": is_bare,
                "is_stream": not is_indexed,
                "has_state": has_state,
            }
            return made

        loop = LoaderLoop(make_loader, "epoch" in self._binding.takes, task, place, _workers())
        result = loop.result
        return loop

    def _drive(self, loop: Loop, task: Message) -> None:
        if isinstance(loop, LoaderLoop) and "state" in task:
            loop.resume_elsewhere()
        else:
            super()._drive(loop, task)

    def run(self, task: Message, place: Place) -> Message:
        _workers().key = task["key"]
        _workers().fetched()
        # Workers that are left would run into the next case, and so might the news of their end.
        place.is_spoilt = True
        try:
            result = super().run(task, place)
        except ItemError as error:
            if "is_studied" not in task:
                raise
            return {"misfit": f"the subject is no loader that can be checked: {error}"}
        place.is_spoilt = Workers.are_left()
        return result
