"""Runs a whole script as a rank. Its observers tell the harness what they see, as it happens.

properties/script/events.h describes the events.
"""

from __future__ import annotations

import atexit
import contextlib
import os
import sys
import threading
import time
import traceback
from typing import Any, NoReturn

from ...base import node, patches, where
from ...base.channel import Message
from ...base.lines import Lines
from ...c10d import calls
from ...c10d.store import SimStore
from ...gpus import adapters, pretence
from ...rank import life, world
from ...rank.place import Place
from . import events, interventions, main
from .observers import Observers
from .spawning import Spawning

PRELOAD = ("torch._dynamo", "numpy.random")


class Driver:
    def __init__(self, name: str, arguments: Message) -> None:
        self._name = name
        where.own(main.find(name))
        where.prefers_users = True
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
        adapters.compile_eagerly()
        self.subject = None
        self.description = {"adapts": True}

    def run(self, task: Message, place: Place) -> None:
        _Script(self._name, task["spawns"], place).run()


def _tell_of_variable(call: Any, name: str | bytes, value: str | bytes) -> None:
    """One that the script sets, as from a .env file, may be a secret for the report to mask."""
    call()
    name, value = (os.fsencode(each).decode(errors="replace") for each in (name, value))
    events.signal({"type": "variable", "name": name, "value": value})


def _exit_as_python(error: BaseException | None) -> NoReturn:
    """For a fork that the script has made, and that has run to the script's end."""
    code = error.code if isinstance(error, SystemExit) else error
    if not isinstance(code, int | None):
        traceback.print_exception(error)
    sys.stdout.flush()
    os._exit(code or 0 if isinstance(code, int | None) else 1)


class _Script:
    def __init__(self, name: str, spawns: Message | None, place: Place) -> None:
        assert place.launch
        self._name, self._spawns, self._place, self._launch = name, spawns, place, place.launch
        for stream in (sys.stdout, sys.stderr):
            stream.reconfigure(line_buffering=True)  # type: ignore[union-attr]
        self._spawning = Spawning(place, spawns)
        self._new_line = -1, ""  # the first since the rank's last call, with its number of calls
        place.last_line = lambda: self._new_line[1] * (self._new_line[0] == calls.made)

        events.begin(place.channel)
        own_node = place.rank // node.count
        place.link.stamp = lambda: {"events": events.sent, "node": own_node}
        world.current.on_join = lambda: events.tell("group")
        if isinstance(store := world.current.store, SimStore):
            store.tell = self._tell_of_store
        adapters.on_stray_load.append(self._tell_of_stray_load)
        patches.observe("os.putenv", _tell_of_variable)
        self._observers = Observers(place.is_tracing, self._launch["journal"])
        self._observers.training.steps.after.append(self._end_at_last_step)
        interventions.arm(self._launch["interventions"], self._observers, place.folder)
        Lines([], self._note_line)

    def _tell_of_store(self, wrote: bool) -> None:
        if wrote:
            self._observers.files.give_sign()
        events.tell("store", False, wrote=wrote, time=time.monotonic())

    def _tell_of_stray_load(self) -> None:
        adapters.on_stray_load.clear()
        events.tell("stray load", where=where.here())

    def _note_line(self, line: str) -> None:
        if self._new_line[0] != calls.made:
            self._new_line = calls.made, line
        self._observers.files.begin_line(line)

    def _end_at_last_step(self, number: int) -> None:
        if number == self._launch["max_steps"]:
            self._tell_of_end(None)
            life.end_program(self._place, {"type": "returned", "cut": True, "where": ""})

    def _tell_of_end(self, error: BaseException | None) -> None:
        with contextlib.suppress(Exception):
            sys.stdout.flush()
        has_called = world.current.has_called()
        events.tell(
            "ended",
            has_called=has_called,
            is_alone=self._spawns is not None and self._place.rank == 0 and not has_called,
            looked_for_gpu=bool(pretence.looks) and not node.is_pretending,
            compiled=bool(adapters.compiled),
            used_wrong_gpu=isinstance(error, node.DeviceError),
        )

    def _play_its_part(self) -> None:
        if self._spawns is not None and self._place.rank > 0:
            return self._spawning.serve()
        try:
            main.run(self._name, self._launch["arguments"])
        except SystemExit as exit:
            if exit.code not in (None, 0):
                raise
        if self._spawns is not None and events.is_rank():
            self._spawning.dismiss()

    def _leave(self, error: BaseException | None) -> None:
        if not events.is_rank():
            _exit_as_python(error)
        # A script that has looked for a GPU, and ends before any collective, wanted one.
        if pretence.looks and not world.current.has_called():
            pretence.ask(device="cuda")
        if error is None:
            sys.modules["__main__"].__dict__.clear()  # which closes its files
        self._observers.files.give_sign()
        if error is None:
            self._observers.training.end()
        self._tell_of_end(error)

    def run(self) -> None:
        try:
            with pretence.watching():
                self._play_its_part()
                # As when an interpreter ends.
                threading._shutdown()  # type: ignore[attr-defined]
                atexit._run_exitfuncs()
        except BaseException as error:
            self._leave(error)
            raise
        self._leave(None)
