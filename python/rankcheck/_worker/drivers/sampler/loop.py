"""Takes a sampler through what training loops do with one: epochs, breaks, peeks and resumes.

Every rank makes the same calls, except for a peek.
"""

from __future__ import annotations

import copy
import pickle
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import Any

from ...base.channel import Message
from ...rank.place import Place
from ...rank.world import calls_made
from . import passes
from .inner import Inner

# Makes a sampler for a seed and an epoch, and does not call its set_epoch.
Make = Callable[[int, int], Any]


class CannotError(Exception):
    """The subject cannot take a step. The message names the step and why, for the report."""


class Loop:
    def __init__(self, make: Make, is_made_for_epoch: bool, task: Message, place: Place) -> None:
        self._make, self._task, self._place = make, task, place
        self._is_made_for_epoch = is_made_for_epoch
        self._seed, (self._epoch, *_) = (task["instances"][0][key] for key in ("seed", "epochs"))
        self._has_length: bool | None = None
        self._sampler: Any = None  # the one that takes the steps
        self._step = ""
        # What the first pass shows.
        self._items = 0
        self._communicates = self._can_save = False
        self.has_begun = False  # whether it has yielded anything
        self.result: Message = {"passes": []}

    def _skip(self, name: str, words: str) -> None:
        self.result.setdefault("skipped", {})[name] = words

    def _epoch_setter(self, sampler: Any) -> Callable[[int], None] | None:
        return getattr(sampler, "set_epoch", None)

    def _pass(self, running: Any, length: int | None = None) -> Message:
        return passes.read(running, self._task["limit"], length)

    def _take(self, sampler: Any, count: int) -> Iterator[Any]:
        """The running pass, which a loader would hold too."""
        running = passes.start(sampler)
        for _ in islice(running, count):
            pass
        return running

    def _at(self, epoch: int, sampler: Any = None, seed: int | None = None) -> Any:
        """`sampler`, or a new one, ready for this epoch."""
        is_spent = self._is_made_for_epoch or isinstance(sampler, Iterator)
        if sampler is None or (is_spent and not self._epoch_setter(sampler)):
            sampler = self._make(self._seed if seed is None else seed, epoch)
        if set_epoch := self._epoch_setter(sampler):
            set_epoch(epoch)
        return sampler

    def _length(self, sampler: Any) -> int | None:
        """One that raises from the start is no length, as for a DataLoader over a stream."""
        if self._has_length is False or not hasattr(sampler, "__len__"):
            return None
        try:
            length = len(sampler)
        except Exception as error:
            if self._has_length:
                raise
            self._has_length = False
            self._skip("len", f"its len(), which raises {type(error).__name__}")
            return None
        self._has_length = True
        return length

    def _read(self, sampler: Any) -> Message:
        return self._pass(sampler)

    def _whole(self, sampler: Any) -> Message:
        return self._pass(sampler, self._length(sampler))

    def _first_pass(self, sampler: Any) -> Message:
        length = self._length(sampler)
        before = calls_made()
        items = passes.start(sampler)
        head = list(islice(items, 1))
        self.has_begun = True
        found = self._pass(chain(head, items), length)
        self._communicates = calls_made() > before
        self._items = passes.count(found)
        return found

    def epochs(self, after_first: Callable[[], Message]) -> bool:
        """Runs the task's instances through their epochs. False if a pass did not end."""
        found = self.result["passes"]
        for instance in self._task["instances"]:
            sampler = None
            for epoch in instance["epochs"]:
                sampler = self._at(epoch, sampler, instance["seed"])
                has_epochs = self._is_made_for_epoch or bool(self._epoch_setter(sampler))
                one = self._whole(sampler) if found else self._first_pass(sampler)
                if Inner.last_epoch is not None:
                    one["inner_epoch"] = int(Inner.last_epoch)
                found.append({"seed": instance["seed"], "epoch": epoch if has_epochs else 0, **one})
                if len(found) == 1:
                    self.result.update(after_first(), set_epoch=has_epochs)
                if one["cut"]:
                    return False
                if not has_epochs:
                    break
        self._can_save = all(hasattr(sampler, f"{v}state_dict") for v in ("", "load_"))
        return True

    def _loaded(self, state: Any, epoch: int) -> Any:
        sampler = self._at(epoch)
        sampler.load_state_dict(copy.deepcopy(state))
        return sampler

    def _first_state(self, items: int) -> tuple[int, Any]:
        """A state after so many items, or else after one. It is absent if it raises both ways."""
        for taken in (items, 0 if items else 1):
            sampler = self._at(self._epoch)
            running = self._take(sampler, taken)
            try:
                state = copy.deepcopy(sampler.state_dict())
            except Exception as error:
                failure = error
                continue
            finally:
                del running
            if taken < items:
                raise failure
            return min(taken, self._items), state
        self._can_save = False
        self._note_unsaved(sampler, failure)
        raise CannotError(f"resuming (its state_dict raises {type(failure).__name__})")

    def _note_unsaved(self, sampler: Any, error: Exception) -> None:
        """A sampler may leave its state to the loader that it is made for."""

    def resume(self) -> None:
        """Stops and resumes, and then again one item later."""
        if not self._can_save:
            return
        try:
            done, state = self._first_state(min(self._task["stop_after"], max(0, self._items - 1)))
        except CannotError as error:
            self._skip("state_dict", str(error))
            return
        found = self.result["resumed"] = [
            {"after": done, **self._read(self._loaded(state, self._epoch))}
        ]
        sampler = self._loaded(state, self._epoch)
        running = self._take(sampler, 1)
        finished = self._loaded(copy.deepcopy(sampler.state_dict()), self._epoch)
        del running
        rest = self._read(finished)
        if done + 1 < self._items:
            found.append({"after": done + 1, **rest})
        self._go_on(finished)

    def _go_on(self, resumed: Any) -> None:
        """With the next epoch, after the rest of a resumed one."""
        later = self._task["instances"][0]["epochs"][1:]
        set_epoch = self._epoch_setter(resumed)
        if later and set_epoch and "ends_after_resume" not in self._task:
            set_epoch(later[0])
            self.result["samples_after_resumed"] = len(self._read(resumed)["indices"])

    def step(self, name: str) -> None:
        """One more step for the instance that takes them all."""
        self._step = name
        try:
            getattr(self, "_" + name.replace("-", "_"))()
        except CannotError as error:
            self._skip(name, str(error))

    def _next_epoch(self) -> Any:
        self._epoch += self._sampler is not None
        self._sampler = self._at(self._epoch, self._sampler)
        return self._sampler

    def _judge(self, sampler: Any, is_ordered: bool = True) -> Message:
        """A whole pass, which is held to every property."""
        epoch = self._epoch if self.result["set_epoch"] else 0
        found = {"epoch": epoch, "ordered": is_ordered, **self._whole(sampler)}
        self.result.setdefault("stepped", {}).setdefault(self._step, []).append(found)
        return found

    def _part_way(self, sampler: Any) -> Iterator[Any]:
        """After at least one item, and where it can be, before the last."""
        return self._take(sampler, max(1, min(self._task.get("stop_after", 1), self._items - 1)))

    def _look(self, sampler: Any) -> None:
        if self._place.rank == 0 or self._communicates:
            self._take(sampler, 1)

    def _reusable(self) -> Any:
        sampler = self._next_epoch()
        if isinstance(sampler, Iterator) and not self._epoch_setter(sampler):
            raise CannotError("a second pass (it returns an iterator)")
        return sampler

    def _second_pass(self) -> None:
        self._judge(self._reusable())
        self._judge(self._sampler, is_ordered=False)

    def _break(self) -> None:
        self._part_way(self._next_epoch())
        self._judge(self._next_epoch())

    def _peek(self) -> None:
        self._look(self._next_epoch())
        self._judge(self._next_epoch())

    def _late_peek(self) -> None:
        self._look(self._reusable())
        self._judge(self._sampler, is_ordered=False)

    def _before_set_epoch(self) -> None:
        sampler = self._make(self._seed, self._epoch)
        try:
            self._judge(sampler, is_ordered=False)
        except Exception as error:
            raise CannotError(
                f"a pass before set_epoch (it raises {type(error).__name__})"
            ) from None
        self._sampler = sampler

    def _pickle(self) -> None:
        original = self._next_epoch()
        try:
            self._sampler = pickle.loads(pickle.dumps(original))
        except Exception:
            raise CannotError("a pickled copy (it does not pickle)") from None
        copied = {"got": self._judge(self._sampler), "due": self._read(original)}
        self.result.setdefault("copied", []).append(copied)

    def _used(self) -> None:
        """Runs an epoch, so that a state is saved on an instance that has a past."""
        if not self._can_save:
            words = self.result.get("skipped", {}).get("state_dict")
            raise CannotError(words or "resuming (it has no state_dict)")
        self._read(self._next_epoch())

    def _compare(self, resumed: Callable[[], Any], rest: Any) -> None:
        """`rest` is what the sampler that was saved goes on to yield."""
        found = {"step": self._step, "due": self._read(rest), "got": self._read(resumed())}
        self.result.setdefault("reloaded", []).append(found)

    def _loaded_first(self, state: Any) -> Any:
        sampler = self._make(self._seed, self._epoch)
        sampler.load_state_dict(copy.deepcopy(state))
        if set_epoch := self._epoch_setter(sampler):
            set_epoch(self._epoch)
        return sampler

    def _save(self, load_first: bool = False) -> None:
        self._used()
        running = self._part_way(self._next_epoch())
        state = copy.deepcopy(self._sampler.state_dict())
        self._compare(
            lambda: self._loaded_first(state) if load_first else self._loaded(state, self._epoch),
            running,
        )

    def _load_first(self) -> None:
        self._save(load_first=True)

    def _save_between(self) -> None:
        self._used()
        state = copy.deepcopy(self._next_epoch().state_dict())
        self._compare(lambda: self._loaded(state, self._epoch), self._sampler)

    def _save_at_end(self) -> None:
        self._used()
        state = copy.deepcopy(self._sampler.state_dict())
        self._compare(lambda: self._loaded_first(state), self._next_epoch())
