"""The life of one Python process of a script's run.

It is observed from its start, since only its joining a group shows whether it is a rank or a
launcher. harness/ranks/scripts/programs.h is the other side.
"""

from __future__ import annotations

import atexit
import contextlib
import functools
import os
import socket
import sys
import tempfile
import threading
import time
import weakref
import zlib
from collections.abc import Callable
from types import CodeType
from typing import Any, NoReturn

import torch
import torch.distributed as dist

from ... import libraries
from ...base import contained, node, patches, where
from ...base.channel import Channel, HostChannel, Message
from ...base.lines import Lines
from ...base.loading import LoadError
from ...c10d import calls
from ...c10d.link import Link
from ...c10d.store import SimStore
from ...gpus import adapters, limits, pretence, storages
from ...gpus.kernels import rows
from ...rank import groups, life, world
from . import events, failures, interventions, leftovers, main, meeting, plain_reads, process
from .observers import Observers
from .settings import Settings


def _tell_of_variable(call: Any, name: str | bytes, value: str | bytes) -> None:
    """One that the script sets, as from a .env file, may be a secret for the report to mask."""
    call()
    name, value = (os.fsencode(each).decode(errors="replace") for each in (name, value))
    events.signal({"type": "variable", "name": name, "value": value})


@functools.cache
def _tell_of_count() -> None:
    events.signal({"type": "counted"})


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()


def keep_operators() -> None:
    """Torch would take them all down at exit, which is a fifth of a short run."""
    for finalizer in list(getattr(weakref.finalize, "_registry", ())):
        if (held := finalizer.peek()) and isinstance(held[0], torch.library.Library):
            finalizer.detach()


def _run_exit_handlers() -> None:
    keep_operators()
    atexit._run_exitfuncs()


class Program:
    def __init__(self, join: Message, settings: Settings) -> None:
        self._settings = settings
        self._connect(join)
        self._is_fork = False
        self._forks = 0
        self._place = (join["rank"], join["world"]) if "rank" in join else None
        self._has_joined = False
        self._has_exited = False
        self._caught: BaseException | None = None  # by multiprocessing
        self._new_line = -1, ""  # the first since the rank's last call, with its number of calls
        self._last_step = os.open(f"{join['folder']}/last-step", os.O_RDONLY | os.O_CREAT)
        os.register_at_fork(before=self._count_fork, after_in_child=self._seed_fork)

        libraries.take_back_patches()
        tempfile.tempdir = join["tmp"] if os.environ.get("TMPDIR") == join["tmp"] else None
        # A launcher may name any of a node's GPUs.
        gpus = max(join["gpus"], *(gpu + 1 for gpu in node.named_gpus()), 0)
        node.settle(join.get("rank", 0) % gpus, gpus)
        node.set_current(0)
        node.on_count = _tell_of_count
        if not join["is_helper"]:  # Nobody launches what a script does when it finds no GPU.
            pretence.on_look.append(lambda: pretence.ask(device="cuda"))
        limits.tell_of_news(events.signal)
        pretence.tell = lambda load: self._need({"load": load})
        patches.on_loss = self._tell_of_loss
        for loss in patches.lost.items():
            self._tell_of_loss(*loss)
        world.current = world.World(find_others=self._find_others)
        life.seed_generators(join["seed"])
        process.count_restarts(join["restarts"])

        storages.on_stray_load.append(self._tell_of_stray_load)
        patches.observe("os.putenv", _tell_of_variable)
        patches.wrap("multiprocessing.process.BaseProcess._bootstrap", self._run_child)
        patches.wrap("runpy._run_code", self._run_code)
        journal = None if join["is_helper"] else join["journal"]  # That is its rank's to read.
        self._observers = Observers(join["trace"], journal, join["tmp"])
        plain_reads.install()
        leftovers.install(join["seed"])
        self._observers.training.steps.after.append(self._end_at_last_step)
        if not join["trace"]:
            self._observers.training.forwards.before.append(self._stop_watching)
        self._arm(join["interventions"])
        libraries.begin(join["libraries"], self._tell_of_libraries)
        self._lines = Lines([], self._note_line)

    def _connect(self, join: Message) -> None:
        self._join = join
        life.show_stack_when_asked(join)
        self._channel = Channel.of_rank(join)
        self._link = Link(self._channel)
        self._link.begin(join["trace"], join["poison"])
        self._link.stamp = lambda: {"events": events.sent, "node": join["node"]}
        events.begin(self._channel)

    def _arm(self, own: list[Message]) -> None:
        interventions.arm(own, self._observers, self._join["folder"], self._cut)

    def _count_fork(self) -> None:
        self._forks += 1

    def _seed_fork(self) -> None:
        seed = zlib.crc32(f"{self._join['seed']} {self._forks}".encode())
        if "torch" in libraries.generators_unused:
            torch.default_generator.manual_seed(seed)
        if "numpy" in libraries.generators_unused and "numpy.random" in sys.modules:
            sys.modules["numpy.random"].seed(seed)

    def _be_heard(self) -> None:
        """A fork is no process of the run until it has something to ask, as a rank has."""
        if events.is_rank():
            return
        caller = socket.socket(socket.AF_UNIX)
        caller.connect(self._join["door"])
        door = HostChannel(caller.detach())
        name = f"{self._join['name']}/fork {self._forks}"
        door.send({"type": "forked", "name": name, "node": self._join["node"], "pid": os.getpid()})
        join = door.receive()
        requests, output, answers, leash = door.descriptors
        door.close()
        contained.take_seat(join["seat"])
        process.copy_output_to(output)
        self._connect({**join, "pipes": (requests, answers), "leash": leash})
        self._is_fork, self._place, self._has_joined = True, None, False
        self._observers.files.journal.follow(join["journal"])
        self._arm(join["interventions"])

    def _need(self, what: Message) -> NoReturn:
        self._be_heard()
        self._channel.send_and_stop({"type": "needs", **what})

    def _tell_of_libraries(self, message: Message) -> None:
        if message["type"] == "unfit":
            self._be_heard()
            self._channel.send_and_stop(message)
        events.signal(message)

    def _find_others(self, asked: Message) -> None:
        self._be_heard()
        request = meeting.request(asked, self._place)
        if self._has_joined:
            return
        if request["world"] > 1:
            try:
                self._settings.require_found()
            except LoadError as error:
                self._channel.send_and_stop({"type": "refused", "message": str(error)})
        self._channel.send({**request, "where": where.here()})
        answer = self._channel.receive()
        if answer["type"] == "apart":
            raise ValueError(answer["message"])
        own = world.current
        own.rank, own.size, own.backend = (
            request["rank"],
            request["world"],
            answer.get("backend", "gloo"),
        )
        own.joined.clear()
        groups.maker.link = self._link if own.backend == "sim" else None
        if own.backend == "sim":
            own.store = SimStore(answer["store"], self._link)
            own.store.tell = self._tell_of_store
        else:
            own.store = dist.FileStore(answer["store"], -1)
            own.store.set_timeout(world.TIMEOUT)
        if answer["type"] == "admitted":
            self._take_place(answer)

    def _take_place(self, admission: Message) -> None:
        self._place, self._has_joined = (world.current.rank, world.current.size), True
        node.own = world.current.rank % admission["local_world"] % max(1, len(node.visible()))
        groups.maker.times_out = admission["times_out"]
        # It goes on from where the process that was this rank before has ended.
        events.sent += admission["events"]
        self._observers.training.steps.taken += admission["steps"]
        self._arm(admission["interventions"])
        events.tell("group")

    def _tell_of_loss(self, topic: str, cause: str) -> None:
        events.signal({"type": "blind", "topic": topic, "message": cause})

    def _tell_of_store(self, wrote: bool) -> None:
        if wrote:
            self._observers.files.give_sign()
        events.tell("store", False, wrote=wrote, time=time.monotonic())

    def _tell_of_stray_load(self) -> None:
        storages.on_stray_load.clear()
        events.tell("stray load", where=where.here())

    def _note_line(self, line: str) -> None:
        if self._new_line[0] != calls.made:
            self._new_line = calls.made, line
        self._observers.files.begin_line(line)

    def _stop_watching(self) -> None:
        if self._observers.training.steps.taken > 0:
            pretence.stop_watching()

    def _end_at_last_step(self, number: int) -> None:
        in_time, is_whole, _ = os.pread(self._last_step, 32, 0).partition(b"\n")
        if self._place and (
            number == self._join["max_steps"] or (is_whole and number >= int(in_time))
        ):
            self._cut()

    def _cut(self) -> None:
        self._tell_of_end(None, {"type": "returned", "cut": True, "where": ""})

    def _prepare(self, code: CodeType, is_main: bool = True) -> CodeType:
        if code.co_filename.startswith("<"):
            return code
        where.own(code.co_filename)
        # Of a spawned child's main file, only the parent has run the top level to its end.
        self._lines.counts_top_level = is_main
        return self._settings.applied_to(code)

    def _run_code(
        self,
        real: Any,
        code: Any,
        scope: Any,
        given: Any = None,
        name: Any = None,
        *a: Any,
        **k: Any,
    ) -> Any:
        if name in ("__main__", "__mp_main__"):
            code = self._prepare(code, name == "__main__")
        return real(code, scope, given, name, *a, **k)

    def _run_child(self, real: Callable[..., int], child: Any, *args: Any, **kwargs: Any) -> int:
        """Multiprocessing turns a child's error into text and an exit code."""
        run = child.run

        def run_and_note() -> None:
            try:
                run()
            except BaseException as error:
                self._caught = error
                raise

        child.run = run_and_note
        code = real(child, *args, **kwargs)
        if self._is_fork and events.is_rank():
            self._end(SystemExit(code))
        return code

    def _tell_of_end(self, error: BaseException | None, message: Message) -> None:
        """Returns once the process may exit. Until then its threads go on."""
        _flush()
        self._observers.end()
        events.tell(
            "ended",
            has_called=world.current.has_called(),
            compiled=bool(adapters.compiled),
            has_come_to_end=not (error or self._has_exited or self._caught or "cut" in message),
            used_wrong_gpu=isinstance(error, node.DeviceError),
        )
        patches.audit()
        facts = {
            "where": self._new_line[1] * (self._new_line[0] == calls.made),
            "lines": self._lines.news(),
            "steps": self._observers.training.steps.taken,
        }
        self._channel.send(self._link.exit({**facts, **message}))
        os.read(self._join["leash"], 1)

    def _end(self, raised: BaseException | None) -> NoReturn:
        error = failures.cause_of(raised)
        error = error and failures.cause_of(self._caught or error)
        if events.is_rank():
            is_ours = "rank" in self._join and not self._has_joined
            if error and is_ours and (scheduler := failures.scheduler_wanted(error)):
                self._need({"scheduler": scheduler})
            if error is None:
                vars(sys.modules["__main__"]).clear()  # which closes its files
            self._observers.files.give_sign()
            self._observers.catch_up()
            if error is None:
                self._observers.training.end()
            ending = failures.describe(error, self._has_joined) if error else {"type": "returned"}
            self._tell_of_end(error, ending)
        code = failures.exit_code(raised)
        if error and events.is_rank() and not self._is_fork:
            _run_exit_handlers()
        _flush()
        os._exit(code)

    def run(self, start: main.Start) -> NoReturn:
        try:
            rows.add_users()
        except LoadError as error:
            self._channel.send_and_stop({"type": "refused", "message": str(error)})
        try:
            with pretence.watching():
                try:
                    main.run(start, self._prepare)
                except SystemExit as exit:
                    self._has_exited = True
                    if failures.cause_of(exit):
                        raise
                # As when an interpreter ends.
                threading._shutdown()  # type: ignore[attr-defined]
                _run_exit_handlers()
        except BaseException as error:
            self._end(error)
        self._end(None)
