"""A simulated rank's line to the hub, which all its threads share (see harness/sim/hub.h).

One thread at a time talks, for all that wait. Nothing here can see a wait for a future in C++, so a
thread of our own, the pump, talks for the futures once every other thread is blocked.
"""

from __future__ import annotations

import _thread
import contextlib
import threading
import time
from collections.abc import Callable, Sequence
from typing import NoReturn

import torch

from ..base import tensors, where
from ..base.channel import Channel, Message, pack
from . import buffers, slots, threads
from .buffers import Tensors

# Past this many calls that nobody waits for, the oldest are finished, so that memory stays flat.
_MAX_OPEN = 512
_PAUSE = 0.0005
# How long the pump gives threads that do not block; after that has run out once, hardly at all.
_PATIENCE, _SPENT_PATIENCE = 0.25, 0.002
# How many pauses other threads get to end their calls, once the subject has returned.
_LAST_PAUSES = 200
# How long a stalled script's daemon threads get to make a call.
_DAEMON_SECONDS = 1


class Abandoned(BaseException):
    """Unwinds a rank whose run is over. It is no Exception, so that subjects let it pass."""


class Posted:
    """One call, from when it is made until its outputs are filled."""

    def __init__(self, link: Link, call: Message, inputs: Tensors, outputs: Tensors) -> None:
        self._link = link
        self.number: int = call["id"]
        self.op: str = call["op"]
        self.inputs, self.outputs = inputs, outputs
        self.timeout: float | None = None
        self.snapshots: list[bytes] = []  # of the inputs, to see whether they change too soon
        self.before: list[bytes] = []  # what the outputs hold where a short result does not reach
        self.result: Message | None = None
        self.slot: slots.Slot | None = None
        self.is_done = False
        self.error = ""
        self.source = -1
        self.callbacks: list[Callable[[], None]] = []

    def wait(self) -> None:
        if not self.is_done:
            self._link.wait_until(lambda: self.result is not None, self.number)
            self._link.settle(self)
        if self.error:
            raise RuntimeError(self.error)

    def poll(self) -> bool:
        if self.result is None and not self.is_done:
            self._link.give_way(self.number)
        if self.result is not None:
            self.wait()
        return self.is_done

    def when_done(self, callback: Callable[[], None]) -> None:
        self._link.watch(self, callback)

    def drop(self) -> None:
        if self.result is None and not self.is_done:
            self._link.dropped.append(self.number)


class Link:
    def __init__(self, channel: Channel) -> None:
        # For a whole program's rank, what each call must also say.
        self.stamp: Callable[[], Message] | None = None
        self._stalled_since = 0.0
        self._channel = channel
        self._calls_made = 0
        self._lock = threading.Lock()
        self._turn = threading.Condition(self._lock)
        self._is_talking = False
        self._has_company = False  # whether a thread has ever had to wait for its turn
        self._awaited: list[int | str] = []  # a call or keys of the store, for each waiting thread
        self._open: dict[int, Posted] = {}
        self._pump: threading.Thread | None = None
        self._pump_is_idle = True
        self._patience = _PATIENCE
        self.begin(trace=False, poison=True)

    def begin(self, trace: bool, poison: bool) -> None:
        self._trace = trace
        self._poison = poison
        self._unsent: list[bytes] = []
        self._waited: list[int] = []
        self.dropped: list[int] = []
        self.has_stored = False
        self._watched: dict[int, Posted] = {}
        self._findings: Message = {}
        self._threads_at_start = self._other_threads()
        self._is_over = False

    def finish(self, ending: Message) -> Message:
        """Completes the message that ends a task."""
        if ending["type"] == "returned" and (self._watched or self._other_threads()):
            with contextlib.suppress(Abandoned):
                self._outlast_threads()
        with self._lock:
            self._is_over = True
            if self._has_company or self._is_talking:
                self._has_company = True
                self._turn.notify_all()
                self._turn.wait_for(lambda: not self._is_talking)
            if self._awaited:
                self._findings["retire"] = True
        if self._open:
            self._give_up()
        if "where" in self._findings or "unmodelled" in self._findings:
            ending = {"type": "abandoned"}
        return {**ending, **self._news(), **self._findings}

    def exit(self, ending: Message) -> Message:
        """Completes the message that ends a script, whose threads would die with it."""
        with self._lock:
            return {**ending, **self._news(), **self._findings}

    def _outlast_threads(self) -> None:
        while self._watched:
            with contextlib.suppress(RuntimeError):
                next(iter(self._watched.values())).wait()
        for _ in range(_LAST_PAUSES):
            has_new = self._other_threads() > self._threads_at_start
            if not self._awaited and (not has_new or self._are_others_blocked()):
                break
            self.give_way()
            time.sleep(_PAUSE)
        if self._awaited:
            self.unmodelled("a call on a thread that runs on after the subject has returned")
        if self._other_threads() and not self._are_others_blocked():
            self._findings["threads"] = True

    def unmodelled(self, what: str) -> NoReturn:
        self._findings["unmodelled"] = what
        self._is_over = True
        raise Abandoned

    def start(self, call: Message, inputs: Tensors, outputs: Tensors, is_async: bool) -> Posted:
        """Notes a call, which goes to the hub with the next message."""
        if self._is_over:
            raise Abandoned
        if len(self._open) >= _MAX_OPEN:
            self._make_room()
        if slot := slots.take([*inputs, *outputs]):
            slot.fill(call, inputs, outputs)
        else:
            for described, tensor in zip(call["in"], inputs, strict=True):
                described["bytes"] = tensors.read(tensor)
        timeout = call.pop("timeout", None)
        if self.stamp:
            call.update(self.stamp())
        if self._trace:
            call["where"] = where.here()
        with self._lock:
            number = call["id"] = self._calls_made
            self._calls_made += 1
            if self._waited:
                call["after"], self._waited = self._waited, []
            self._unsent.append(pack(call))
            posted = self._open[number] = Posted(self, call, inputs, outputs)
            posted.slot, posted.timeout = slot, timeout
            if call["op"] == "recv" and not slot:
                posted.before = buffers.contents(outputs)
            if is_async and self._poison:
                for tensor in outputs:
                    buffers.poison(tensor)
                if self._trace:
                    self._findings["poisoned"] = True
            if is_async:
                posted.snapshots = buffers.contents(inputs)
        return posted

    def _make_room(self) -> None:
        if len(self._unsent) >= _MAX_OPEN // 4:
            self.give_way(self._calls_made - 1)
        oldest = next(iter(self._open.values()))
        if oldest.result is not None:
            self.settle(oldest, was_awaited=False)

    def settle(self, posted: Posted, was_awaited: bool = True) -> None:
        """Fills the outputs of a call whose result has come, and runs its callbacks."""
        with self._lock, torch._C.DisableTorchFunction():
            if posted.is_done:
                return
            result = posted.result or {}
            posted.error, posted.source = result.get("error", ""), result.get("source", -1)
            if posted.snapshots and not posted.error:
                now = buffers.contents(posted.inputs)
                if any(new and new != old for new, old in zip(now, posted.snapshots, strict=True)):
                    self._findings["race"] = posted.op
            if posted.slot and "length" in result:
                posted.slot.empty(posted.outputs, result["length"], posted.op == "recv")
            if "bytes" in result:
                buffers.fill(posted.outputs, result["bytes"], posted.before)
            if was_awaited:
                self._waited.append(posted.number)
            callbacks = self._close(posted)
        for callback in callbacks:
            callback()

    def _close(self, posted: Posted) -> list[Callable[[], None]]:
        self._open.pop(posted.number, None)
        self._watched.pop(posted.number, None)
        if posted.slot:
            posted.slot.release()
        posted.is_done, posted.result = True, {}
        posted.inputs = posted.outputs = ()
        callbacks, posted.callbacks, posted.snapshots, posted.before = posted.callbacks, [], [], []
        return callbacks

    def _give_up(self) -> None:
        """Closes all calls. Their futures fail, which frees the threads that wait for them."""
        for posted in list(self._open.values()):
            if posted.slot and posted.result is None:
                self._findings["retire"] = True  # The hub may yet write to the slot.
            posted.error = "the run is over" if posted.callbacks else ""
            for callback in self._close(posted):
                with contextlib.suppress(BaseException):
                    callback()

    def wait_until(self, is_over: Callable[[], bool], awaited: int | str) -> None:
        """`awaited` is a call's number, or the words for a wait in the store."""
        self._awaited.append(awaited)
        try:
            has_stalled = False
            while self._take_turn(is_over):
                has_stalled = self._exchange(has_stalled)
                if has_stalled:
                    self._settle_futures()
        finally:
            self._awaited.remove(awaited)

    def give_way(self, awaited: int = -1) -> None:
        """Lets the other ranks get as far as they can, or until this call is done."""
        self._take_turn(lambda: False)
        if self._exchange(False, polled=[awaited]):
            self._settle_futures()

    def _take_turn(self, is_over: Callable[[], bool]) -> bool:
        """True if this thread must now call `_exchange`, and False once there is no need."""
        with self._lock:
            while not self._is_over:
                if is_over():
                    return False
                if not self._is_talking:
                    self._is_talking = True
                    return True
                self._has_company = True
                self._turn.wait()
        raise Abandoned

    def _other_threads(self) -> int:
        return _thread._count() - (self._pump is not None and self._pump_is_idle)

    def _are_others_blocked(self) -> bool:
        ignored = [self._pump.native_id] if self._pump and self._pump_is_idle else []
        # Progress bars and loggers keep threads that wake now and then, for ever.
        if self.stamp and time.monotonic() - self._stalled_since > _DAEMON_SECONDS:
            lasting = {each.native_id for each in threading.enumerate() if not each.daemon}
            ignored += threads.all_ids() - lasting
        return threads.others_are_blocked(ignored)

    def _news(self) -> Message:
        news: Message = {}
        if self._unsent:
            news["calls"], self._unsent = b"".join(self._unsent), []
        if self.dropped:
            news["dropped"], self.dropped = self.dropped, []
        if self.has_stored:
            news["stored"], self.has_stored = True, False
        return news

    def _exchange(self, has_stalled: bool, polled: Sequence[int] = ()) -> bool:
        """One message and its reply. True if the run has stalled."""
        try:
            # A look at the other threads is slow, and only a stalled run needs one.
            is_busy = bool(polled) or self._other_threads() > 0
            if not has_stalled:
                self._stalled_since = time.monotonic()
            if is_busy and has_stalled:
                time.sleep(_PAUSE)
                is_busy = not self._are_others_blocked()
            with self._lock:
                message = {"type": "wait", "ids": [*polled], **self._news()}
                for each in list(self._awaited):
                    if isinstance(each, str):
                        message["store"] = each
                    else:
                        message["ids"].append(each)
                if self._watched:
                    is_pump = threading.current_thread() is self._pump
                    message.setdefault("ids" if is_pump else "futures", []).extend(self._watched)
                    is_busy = is_busy or any(p.result is not None for p in self._watched.values())
                if is_busy:
                    message["busy"] = True
                if self.stamp and not polled:
                    waits = filter(None, map(self._open.get, message["ids"]))
                    if timeouts := [each.timeout for each in waits if each.timeout]:
                        message["patience"] = min(timeouts)
            self._channel.send(message)
            reply = self._channel.receive()
            if reply["type"] == "abandon":
                self._findings["where"] = where.here() or where.on_main_thread()
                self._is_over = True
            for result in reply.get("results", ()):
                if posted := self._open.get(result["id"]):
                    posted.result = result
        finally:
            with self._lock:
                self._is_talking = False
                if self._has_company:
                    self._turn.notify_all()
        if reply["type"] == "abandon":
            self._give_up()
            raise Abandoned
        return bool(reply["type"] == "stalled")

    def watch(self, posted: Posted, callback: Callable[[], None]) -> None:
        with self._lock:
            is_done = posted.is_done
            if not is_done:
                posted.callbacks.append(callback)
                self._watched[posted.number] = posted
                self._turn.notify_all()
        if is_done:
            callback()
        elif self._pump is None:
            self._has_company = True
            self._pump = threading.Thread(target=self._run_pump, name="rankcheck", daemon=True)
            self._pump.start()

    def _settle_futures(self) -> None:
        for posted in list(self._watched.values()):
            if posted.result is not None:
                self.settle(posted)

    def _needs_pump(self) -> bool:
        return bool(self._watched) and not self._is_talking and not self._is_over

    def _run_pump(self) -> None:
        while True:
            with self._lock:
                self._turn.wait_for(self._needs_pump)
            # A result that came sooner would hide a read before the wait.
            pause, deadline = _PAUSE / 8, time.monotonic() + self._patience
            while self._needs_pump() and not threads.others_are_blocked():
                if time.monotonic() > deadline:
                    self._patience = _SPENT_PATIENCE
                    break
                time.sleep(pause := min(2 * pause, 4 * _PAUSE))
            self._pump_is_idle = False
            with contextlib.suppress(Abandoned):
                self._pump_once()
            self._pump_is_idle = True

    def _pump_once(self) -> None:
        def has_work() -> bool:
            watched = self._watched.values()
            return not watched or any(posted.result is not None for posted in watched)

        has_stalled = False
        while self._take_turn(has_work):
            has_stalled = self._exchange(has_stalled)
        self._settle_futures()
