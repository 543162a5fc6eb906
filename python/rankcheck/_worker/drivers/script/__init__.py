"""Starts a script on one rank, as torchrun would, and tells how it ended."""

from __future__ import annotations

import atexit
import contextlib
import faulthandler
import gc
import importlib.machinery
import importlib.util
import os
import runpy
import sys
import tempfile
import threading
import time
import zlib
from typing import Any, NoReturn

from ...base import imports, node, where
from ...base.channel import Channel, Message
from ...base.lines import Lines
from ...base.loading import LoadError, suggest
from ...c10d import calls
from ...c10d.link import Link
from ...gpus import adapters, pretence
from ...rank import groups
from ...rank import life as rank
from . import events
from .group import Group
from .observers.files import Files
from .observers.loaders import Loaders
from .observers.training import Training
from .spawning import Spawning

_load: Message = {}


def _is_module(name: str) -> bool:
    return not os.path.isfile(name) and not name.endswith(".py") and os.sep not in name


def _find(name: str) -> str:
    """The script's file. Nothing of the user's is imported, not even a module's package."""
    if not _is_module(name):
        if os.path.isfile(name):
            return name
        folder, file = os.path.split(name)
        siblings = os.listdir(folder or ".") if os.path.isdir(folder or ".") else []
        raise LoadError(f"there is no file {name}{suggest(file, siblings)}")
    folders = None
    for part in [*name.split("."), "__main__"]:
        spec = importlib.machinery.PathFinder.find_spec(part, folders)
        if spec is None and folders is None and part.isidentifier():
            spec = importlib.util.find_spec(part)
        if spec is None:
            break
        if spec.submodule_search_locations is None:
            return spec.origin or ""
        folders = list(spec.submodule_search_locations)
    raise LoadError(f"there is no such file, and {sys.executable} has no module '{name}' to run")


def prepare(request: Message) -> Message:
    """In the host. Returns the script's description."""
    where.own(_find(request["subject"]))
    where.prefers_users = True
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    adapters.compile_eagerly()
    gc.disable()
    for module in ("torch._dynamo", "numpy.random"):
        imports.preload(module)
    gc.enable()
    return adapt(request)


def adapt(load: Message) -> Message:
    _load.update(load)
    # NCCL needs GPUs.
    pretence.begin({**load, "device": load["device"] or "cuda" * ("nccl" in load["backend"])})
    groups.follow_pretence()
    return {
        "pretended": pretence.describe(),
        **{key: load.get(key) for key in ("spawns", "steps")},
    }


def _launch_variables(join: Message) -> dict[str, Any]:
    own, world, local = join["rank"], join["world"], join["local_world"]
    return {
        **{"RANK": own, "LOCAL_RANK": own % local, "GROUP_RANK": own // local, "ROLE_RANK": own},
        **{"WORLD_SIZE": world, "LOCAL_WORLD_SIZE": local, "GROUP_WORLD_SIZE": world // local},
        **{"ROLE_WORLD_SIZE": world, "ROLE_NAME": "default", "MASTER_ADDR": "127.0.0.1"},
        "MASTER_PORT": 20000 + zlib.crc32(join["folder"].encode()) % 10000,
        **{"TORCHELASTIC_RESTART_COUNT": 0, "TORCHELASTIC_MAX_RESTARTS": 0},
        **{"TORCHELASTIC_RUN_ID": "none", "TORCHELASTIC_USE_AGENT_STORE": False},
    }


def _tell_of_variable(real: Any, name: str | bytes, value: str | bytes) -> None:
    """One that the script sets, as from a .env file, may be a secret for the report to mask."""
    real(name, value)
    name, value = (os.fsencode(each).decode(errors="replace") for each in (name, value))
    events.signal({"type": "variable", "name": name, "value": value})


def _run_as_main() -> None:
    name = _load["subject"]
    sys.argv[:] = [name, *_load["argv"]]
    if _is_module(name):
        runpy.run_module(name, run_name="__main__", alter_sys=True)
        return
    sys.path[0] = os.path.dirname(os.path.realpath(name))
    main = sys.modules["__main__"] = type(sys)("__main__")
    main.__file__ = path = os.path.abspath(name)
    exec(
        importlib.machinery.SourceFileLoader("__main__", path).get_code("__main__") or "",
        vars(main),
    )


class _Rank:
    def __init__(self, join: Message, channel: Channel) -> None:
        self._join, self._channel = join, channel
        own, local = join["rank"], join["local_world"]
        self._spawns = _load.get("spawns")
        for name, value in _launch_variables(join).items():
            os.environ[name] = str(value)
            if self._spawns is not None:
                del os.environ[name]
        os.environ["TMPDIR"] = tempfile.tempdir = join["tmp"]
        for stream in (sys.stdout, sys.stderr):
            stream.reconfigure(line_buffering=True)  # type: ignore[union-attr]
        node.settle(own % local, local)
        node.set_current(0)
        events.begin(channel)
        events.around(os, "putenv")(_tell_of_variable)
        self._link = Link(channel, lambda: {"events": events.sent, "node": own // local})
        self._link.begin(join["trace"], join["poison"])
        self._group = Group(join, self._link)
        self._spawning = Spawning(join, self._spawns, self._group.store, self._ask, self._seed)
        pretence.tell = self._ask
        adapters.on_stray_load.append(self._tell_of_stray_load)
        self._training = training = Training(join["trace"], self._after_step)
        Loaders(lambda: setattr(training, "has_fresh_batch", [True, True]))
        self._new_line = -1, ""  # the first since the rank's last call, with its number of calls
        self._lines = Lines([], self._note_line)
        Files(join["task"]["points"], join["tmp"], f"{join['folder']}/go-{own}")

    def _seed(self) -> None:
        rank.seed_generators(self._join["seed"])

    def _stop(self, message: Message) -> NoReturn:
        """The harness ends the process, once the others can no longer need it."""
        if not events.is_rank():
            raise RuntimeError(
                "a loader's worker cannot be the first to ask for a GPU; add --device cuda"
            )
        self._channel.send(message)
        while True:
            time.sleep(60)

    def _ask(self, load: Message) -> NoReturn:
        self._stop({"type": "needs", "load": load})

    def _tell_of_stray_load(self) -> None:
        adapters.on_stray_load.clear()
        events.tell("load", where=where.here())

    def _note_line(self, line: str) -> None:
        if self._new_line[0] != calls.made:
            self._new_line = calls.made, line

    def _after_step(self, steps: int) -> None:
        if steps == _load["steps"]:
            self._end({"type": "returned", "cut": True})

    def _end(self, ending: Message) -> NoReturn:
        facts = {
            "has_called": self._group.has_called(),
            "looked_for_gpu": pretence.looks and not node.is_pretending,
            "compiled": adapters.compiled,
            "is_alone": self._spawns is not None
            and self._join["rank"] == 0
            and not self._group.has_called(),
            "wrong_device": ending.pop("wrong_device", False),
        }
        ending["result"] = {name: True for name, holds in facts.items() if holds}
        with contextlib.suppress(Exception):
            sys.stdout.flush()
        self._stop(self._link.exit({**ending, "lines": self._lines.news()}))

    def _run(self) -> None:
        if self._spawns is not None and self._join["rank"] > 0:
            return self._spawning.serve()
        try:
            _run_as_main()
        except SystemExit as exit:
            if exit.code not in (None, 0):
                raise
        if self._spawns is not None:
            self._spawning.dismiss()

    def serve(self) -> NoReturn:
        self._seed()
        try:
            with pretence.watching():
                self._run()
                # As when an interpreter ends.
                threading._shutdown()  # type: ignore[attr-defined]
                atexit._run_exitfuncs()
        except BaseException as error:
            if not events.is_rank():
                raise
            self._ask_for_gpu_if_idle()
            ending = {**rank.describe(error), "stack": where.stack_of(error)}
            self._end({**ending, "wrong_device": isinstance(error, node.DeviceError)})
        self._ask_for_gpu_if_idle()
        self._training.end()
        sys.modules["__main__"].__dict__.clear()  # which closes its files
        self._end(
            {"type": "returned", "where": self._new_line[1] * (self._new_line[0] == calls.made)}
        )

    def _ask_for_gpu_if_idle(self) -> None:
        """A script that has looked for a GPU, and ends before any collective, wanted one."""
        if pretence.looks and not self._group.has_called():
            pretence.ask(device="cuda")


def serve(join: Message) -> NoReturn:
    channel = Channel.of_rank(join)
    stacks = os.open(join["stack_file"], os.O_WRONLY | os.O_CREAT)
    faulthandler.enable(stacks)
    faulthandler.register(join["stack_signal"], stacks)
    _Rank(join, channel).serve()
