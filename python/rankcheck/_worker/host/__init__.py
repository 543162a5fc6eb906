"""Loads the subject once, and forks a rank whenever the harness asks."""

from __future__ import annotations

import contextlib
import faulthandler
import functools
import gc
import importlib
import itertools
import json
import os
import signal
import sys
import threading
import traceback
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NoReturn

from ..base import contained, imports, patches, source, table, where
from ..base.channel import CHANNEL_FD, HostChannel, Message, plain
from ..base.loading import LoadError, Reload
from . import memory

_UNLOADED = 73  # the exit status of a host that was asked to end
_SUBJECTS_FOR_HUGE_PAGES = 10  # The move takes about as long as it saves for so many.


@contextlib.contextmanager
def _lasting() -> Iterator[None]:
    """The collector would only walk what is imported, again and again, and in each fork too."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@functools.cache
@_lasting()
def _import_torch() -> Any:
    try:
        import torch
    except ImportError as error:
        raise LoadError(
            f"{sys.executable} cannot import torch ({error}); --python chooses another interpreter"
        ) from None
    if not torch.distributed.is_available():
        raise LoadError(f"the torch of {sys.executable} was built without torch.distributed")
    from ..rank import ending, openmp, world

    # For each sort of device, manual_seed keeps the whole stack as text, in case seeding fails once
    # the device is used. It would read our source files in every loader's worker.
    brief = types.SimpleNamespace(**{**vars(traceback), "format_stack": list})
    for device in ("cuda", "xpu", "mtia"):
        patches.put(f"torch.{device}", {"traceback": brief})
    openmp.hold_back()
    torch.ones(1).exp()  # The first kernel finds out what the CPU has, which is slow in a VM.
    world.take_over()
    ending.follow_workers_errors()
    # With DETAIL, DDP itself crashes on Gloo.
    torch.distributed.set_debug_level(torch.distributed.DebugLevel.OFF)
    return torch


@_lasting()
def _preload(modules: Iterable[str]) -> None:
    for module in modules:
        imports.preload(module)


@_lasting()
def _share(reports: list[Message]) -> list[str]:
    from .. import libraries

    return libraries.share(reports)


@functools.cache
def _prepare_driver(name: str) -> Any:
    """Does what no subject can change."""
    with _lasting():
        module = importlib.import_module(f"..drivers.{name}", __name__)
    _preload(getattr(module, "PRELOAD", ()))
    if hasattr(module, "prepare"):
        module.prepare()
    return module


def _fork_hosts(control: HostChannel) -> Message:
    """Returns the "load" request, in a fork if this process is to be kept for the next subject."""
    served = itertools.count(1)
    while (request := control.receive()).get("is_spared"):
        _import_torch()
        from ..gpus import pretence

        pretence.begin(request)
        # Each has its file, unless it is torch's. The user's own are left to each host.
        _preload(
            name
            for name, file in request.get("preload", {}).items()
            if name not in sys.modules and not where.is_beside_subject(file)
        )
        if "containment" in request:  # Only then is a spare kept for one driver.
            _prepare_driver(request["driver"])
        sys.stdout.flush()
        if (pid := os.fork()) == 0:
            where.start_in(os.fsdecode(request["folder"]))
            break
        if os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) != _UNLOADED:
            os._exit(1)
        control.send({"type": "unloaded"})
        if next(served) % _SUBJECTS_FOR_HUGE_PAGES == 0:
            memory.use_huge_pages()
    return request


def _adapt(load: Message) -> Message:
    """Settles what is pretended. Returns that part of the description, and what was learnt."""
    from ..gpus import pretence
    from ..rank import groups

    pretence.begin(load)
    groups.follow_pretence()
    return {"pretended": pretence.describe(), **load.get("learnt", {})}


def _load(request: Message) -> tuple[Callable[[], Any], Message]:
    """How a rank gets its driver, and the subject's description."""
    torch = _import_torch()
    from ..base import node
    from ..gpus import pretence
    from ..gpus.kernels import rows
    from ..rank import world

    settled = _adapt(request)
    module = _prepare_driver(request["driver"])
    make = functools.partial(module.Driver, request["subject"], json.loads(request["arguments"]))
    if "sent" in request:
        make = functools.partial(make, request["sent"])
    if request["path"]:
        sys.path.append(request["path"])
    if "containment" in request:
        contained.enter(request["containment"])
    launch_variables = functools.partial(imports.launch_variables, request["subject"])
    modules, threads = set(sys.modules), threading.active_count()

    def forget_subject() -> None:
        for name in set(sys.modules) - modules:
            if where.is_beside_subject(getattr(sys.modules[name], "__file__", None)):
                del sys.modules[name]

    while True:
        try:
            if not hasattr(module.Driver, "serve"):  # A program's own processes do that.
                rows.add_users()
            with world.of_one() as made_group, launch_variables() as read, pretence.watching():
                driver = make()
            break
        except Reload as asked:
            forget_subject()
            settled = _adapt(asked.args[0])
    numbers = source.numbers(driver.subject, json.loads(request["arguments"]))
    versions = {"torch": str(torch.__version__)}
    description = {**driver.description, **settled, "versions": versions, "numbers": numbers}
    if not (made_group or read or node.was_used) and threading.active_count() <= threads:
        return lambda: driver, description

    # Neither threads nor a group survive a fork, and a launcher's variables and the GPU differ by
    # rank. So each rank imports such a subject anew.
    @functools.cache
    def load_again() -> Any:
        forget_subject()
        with launch_variables():
            return make()

    return load_again, description


def _fork(control: HostChannel, join: Message, get_driver: Callable[[], Any]) -> int:
    from ..rank import life, openmp

    requests, output, answers, *more = descriptors = list(control.descriptors)
    del control.descriptors[:]
    sys.stdout.flush()
    try:
        pid = os.fork()
    except OSError:
        pid = -1
    if pid == 0:
        try:
            os.setpgid(0, 0)
            control.close()
            os.dup2(output, 1)
            os.dup2(output, 2)
            os.close(output)
            openmp.release()
            for name, value in join["environment"].items():
                os.environ.pop(name, None)
                os.environ.update({} if value is None else {name: value})
            join["pipes"] = requests, answers
            if more:
                get_driver().serve(join, more)
            life.serve(join, get_driver)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)
    with contextlib.suppress(OSError):
        os.setpgid(pid, pid)
    for descriptor in descriptors:
        os.close(descriptor)
    return pid


def _reap(pid: int) -> int:
    for kill in (os.killpg, os.kill):
        with contextlib.suppress(OSError):
            kill(pid, signal.SIGKILL)
    return os.waitpid(pid, 0)[1]


def _load_or_refuse(control: HostChannel) -> tuple[Callable[[], Any], Message]:
    try:
        loaded = _load(_fork_hosts(control))
    except LoadError as error:
        refusal = {"type": "refused", "message": str(error)}
    except Exception as error:
        if not (table.RUN in patches.lost or where.is_own_lack(error)):
            raise
        patches.lose(table.RUN, f"its own code raised {patches.in_words(error)}")
    else:
        if table.RUN not in patches.lost:
            return loaded
    if table.RUN in patches.lost:
        refusal = {"type": "blind", "message": patches.lost[table.RUN]}
    control.send(refusal)
    control.receive()  # The harness can only ask it to end.
    os._exit(_UNLOADED)


def serve() -> NoReturn:
    faulthandler.enable()
    control = HostChannel(CHANNEL_FD)
    get_driver, description = _load_or_refuse(control)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    gc.freeze()  # A collection in a rank would otherwise copy all our pages.
    control.send(
        {"type": "loaded", "description": plain(description), "preloaded": imports.slow_ones()}
    )
    while True:
        request = control.receive()
        if request["type"] == "fork":
            control.send({"type": "forked", "pid": _fork(control, request["join"], get_driver)})
        elif request["type"] == "reap":
            control.send({"type": "reaped", "status": _reap(request["pid"])})
        elif request["type"] == "preload":
            _preload([request["module"]])
            control.send({"type": "preloaded"})
        elif request["type"] == "share":
            control.send({"type": "shared", "unfit": _share(request["libraries"])})
        elif request["type"] == "unload":
            os._exit(_UNLOADED)
        elif request["type"] == "adapt":
            control.send({"type": "adapted", "description": _adapt(request["load"])})
        elif request["type"] == "dismiss":
            _reap(request["pid"])
        else:
            line, stack = where.printed(request["output"]), where.printed_stack(request["output"])
            control.send({"type": "located", "where": line, "stack": stack})
