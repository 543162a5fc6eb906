"""What a training loop does with a loader, where that is not what it does with a sampler."""

from __future__ import annotations

import copy
import inspect
import pickle
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from torch.utils.data import DataLoader

from ...base.channel import Message
from ...rank.place import Place
from ..sampler import passes
from ..sampler.loop import CannotError, Loop, Make
from . import items
from .workers import Sample, Workers

_RESUMES = 3


def _as_it_is(item: Any) -> Any:
    return item


def _needs_arguments(function: Any) -> bool:
    try:
        inspect.signature(function).bind()
    except ValueError:  # a compiled function with no signature
        return False
    except TypeError:
        return True
    return False


class StreamLoader(DataLoader[Any]):
    """The loader that a bare IterableDataset is put in."""

    def __init__(self, stream: Any, workers: int, is_persistent: bool) -> None:
        super().__init__(
            stream,
            batch_size=None,
            num_workers=workers,
            collate_fn=_as_it_is,
            persistent_workers=is_persistent and workers > 0,
        )

    def __getattr__(self, name: str) -> Any:
        """Workers advance their own copies, so with those the stream's state says nothing."""
        if name in ("state_dict", "load_state_dict") and not self.num_workers:
            return getattr(self.dataset, name)
        raise AttributeError(name)


class LoaderLoop(Loop):
    def __init__(
        self, make: Make, is_made_for_epoch: bool, task: Message, place: Place, workers: Workers
    ) -> None:
        super().__init__(make, is_made_for_epoch, task, place)
        self._workers = workers
        self._taken: Message = {}  # in the last part of a pass

    def _epoch_setter(self, sampler: Any) -> Callable[[int], None] | None:
        if own := super()._epoch_setter(sampler):
            return own
        held: list[Any] = [
            getattr(sampler, name, None) for name in ("sampler", "batch_sampler", "dataset")
        ]
        held.append(getattr(held[1], "sampler", None))
        told = {id(each): each for each in held if hasattr(each, "set_epoch")}

        def set_epoch(epoch: int) -> None:
            for each in told.values():
                each.set_epoch(epoch)

        return set_epoch if told else None

    def _length(self, sampler: Any) -> int | None:
        has_none = isinstance(sampler, StreamLoader) and not hasattr(sampler.dataset, "__len__")
        return None if has_none else super()._length(sampler)

    def _pass(self, running: Any, length: int | None = None) -> Message:
        samples: list[Sample] = []

        def ids_of(item: Any) -> Any:
            ids, noise = items.parts(item, self._task["key"])
            samples.extend(items.samples(ids, noise))
            return ids

        found = super()._pass(map(ids_of, passes.start(running)), length)
        if any(noise is not None for _, noise in samples):
            found["noise"] = [noise for _, noise in samples]
        if fetched := self._workers.fetched():
            queues = (fetched[repr(sample)] for sample in samples)
            found["workers"] = [queue.pop(0) if queue else -1 for queue in queues]
            count = max(self.result["num_workers"], max(found["workers"], default=-1) + 1)
            found["worker_count"] = self.result["num_workers"] = count
        return found

    def _take(self, sampler: Any, count: int) -> Iterator[Any]:
        running = passes.start(sampler)
        self._taken = self._pass(islice(running, count))
        return running

    def epochs(self, after_first: Callable[[], Message]) -> bool:
        has_ended = super().epochs(after_first)
        if self._can_save and not self._task["saves"]:
            self._can_save = False
            self._skip("state_dict", "resuming (resume=none)")
        return has_ended

    def _note_unsaved(self, sampler: Any, error: Exception) -> None:
        """A state_dict that needs arguments is meant for a loader of its own to call."""
        if not _needs_arguments(sampler.state_dict):
            self.result["unsaved"] = f"{type(error).__name__}: {error}"[:400]

    def _save(self, load_first: bool = False) -> None:
        super()._save(load_first)
        # An epoch may be too short to have a middle, and the very end is for `resume` to try.
        found = self.result["reloaded"][-1]
        found["is_at_end"] = not passes.count(found["due"])

    def resume(self) -> None:
        """Stops and resumes, and then twice more, one item later each time."""
        if not self._can_save:
            return
        # Without set_epoch, what follows the very end may well be the next epoch.
        tries_end = self.result["set_epoch"] and self._task["saves_at_end"]
        last = self._items if tries_end else max(0, self._items - 1)
        try:
            wanted = self._task["save_after" if "save_after" in self._task else "stop_after"]
            done, state = self._first_state(min(wanted, last))
        except CannotError as error:
            self._skip("state_dict", str(error))
            return
        before = self._taken["indices"]
        if self._task["sends_state"]:
            self.result["state"] = pickle.dumps(state).hex()
        found = self.result["resumed"] = []
        # A rank whose epoch is over goes on too, since its loader may communicate.
        for turn in range(_RESUMES):
            if turn:
                loader = self._loaded(state, self._epoch)
                running = self._take(loader, 1)
                state = copy.deepcopy(loader.state_dict())
                del running, loader
                done, before = done + 1, before + self._taken["indices"]
            loader = self._loaded(state, self._epoch)
            rest = self._read(loader)
            if done <= last or not turn:
                found.append({"after": done, "before": before, **rest})
            if not turn:
                self._go_on(loader)

    def resume_elsewhere(self) -> None:
        """From the state that a run on other ranks has saved."""
        state = pickle.loads(bytes.fromhex(self._task["state"]))
        self.result["rest"] = self._read(self._loaded(state, self._epoch))
