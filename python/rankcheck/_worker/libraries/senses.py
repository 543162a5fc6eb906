"""Notices what a module does, as it is imported, that could differ between two processes."""

from __future__ import annotations

import _thread
import contextlib
import functools
import itertools
import logging
import multiprocessing
import os
import random
import re
import signal
import sys
import tempfile
import traceback
import types
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
import torch.distributed as dist

from ..base import node, patches, source, tensors, unseeded, where
from ..gpus import pretence
from . import foreign

# Its number, which orders it among all; its sort; a name; and the value that was read or written.
Deed = tuple[int, str, Any, Any]

# These are sure to differ. Any other variable that does is found when the module is claimed.
is_ranks = re.compile(
    r".*(RANK|WORLD_SIZE)$|(MASTER|SLURM|OMPI|PMI|PMIX|TORCHELASTIC)_|PYTHONHASHSEED$"
).match

_numbers = itertools.count()
_QUESTIONS: dict[str, Callable[[], Any]] = {
    "os.getcwd": os.getcwd,
    "tempfile.gettempdir": tempfile.gettempdir,
    "torch.distributed.is_initialized": dist.is_initialized,
}
_follow_forks: set[str] = set()  # packages
_stock: list[object] = []
_drawn: list[int | None] = [None]
_CACHED_INTS = 256  # Up to here, equal numbers are one object.


@dataclass
class Deeds:
    name: str
    is_unfit: bool = False
    is_pythons: bool = False
    is_torchs: bool = False  # or numpy's, or ours
    draws: bool = False  # from the system, and so differently in each host
    pids: list[int] = field(default_factory=list)  # the very objects that it was given
    listed: list[weakref.ref[str]] = field(default_factory=list)  # variables' names
    deeds: list[Deed] = field(default_factory=list)

    @property
    def is_foreign(self) -> bool:
        return not self.is_pythons and not self.is_torchs

    def note(self, sort: str, name: Any, value: Any) -> None:
        self.deeds.append((next(_numbers), sort, name, value))

    def spoil(self) -> None:
        self.is_unfit |= not self.is_pythons


def repeat(deed: Deed) -> bool:
    """Does in this process what a host's import did. False if that would have gone otherwise."""
    _, sort, name, value = deed
    if sort == "read":
        return bool(os.environ.get(name) == value)
    if sort == "asked":
        return bool(_QUESTIONS[name]() == value)
    if sort == "defaults":
        return bool(_defaults() == value)
    if sort == "patched":
        return foreign.swap(name, *value)
    if sort == "drew":
        random.getrandbits(32 * value)
        return unseeded.words_drawn() is not None
    if sort == "looked":
        pretence.note_look()
    elif sort == "kept its id":
        _put(value, name, os.getpid())
    elif sort == "path":
        sys.path += [] if name in sys.path else [name]
    elif value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value
    return True


def _put(holder: Any, name: str, value: int) -> None:
    if isinstance(holder, type):
        type.__setattr__(holder, name, value)
    else:
        (holder if type(holder) is dict else vars(holder))[name] = value


def _defaults() -> list[object]:
    """What decides the sort of a tensor that a module makes."""
    device = getattr(sys.modules.get("torch.utils._device"), "CURRENT_DEVICE", None)
    return [torch.get_default_dtype(), device]


def note_defaults(module: Deeds) -> None:
    module.note("defaults", "", _defaults())


@functools.cache
def _global_hooks() -> list[dict[int, Any]]:
    owners = sys.modules["torch.nn.modules.module"], sys.modules["torch.optim.optimizer"]
    is_hooks = re.compile("_global_.*hooks").fullmatch
    return [each for owner in owners for name, each in vars(owner).items() if is_hooks(name)]


def _state() -> list[object]:
    numpy = sys.modules.get("numpy.random")
    with torch._C.DisableTorchFunction():
        return [
            unseeded.words_drawn() is None and random.getstate(),
            tensors.read(torch.default_generator.get_state()),
            numpy
            and [each.tobytes() if hasattr(each, "shape") else each for each in numpy.get_state()],
            _defaults(),
            torch.is_grad_enabled(),
            torch.is_anomaly_enabled(),
            torch.are_deterministic_algorithms_enabled(),
            [*map(len, _global_hooks())],
            (logging.root.level, *logging.root.handlers),
            multiprocessing.get_start_method(allow_none=True),
            _thread._count(),
            dist.distributed_c10d.is_initialized(),
            [*map(signal.getsignal, (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1))],
            (sys.stdout, sys.stderr),
        ]


def take_stock(module: Deeds) -> None:
    """Lays to this module what has changed since the last time."""
    before, _stock[:] = list(_stock), _state()
    if before != _stock or node.was_used:
        module.spoil()
    node.was_used = False
    # Until a script seeds it, Python's generator is no different from the system's.
    earlier, now = _drawn[0], unseeded.words_drawn()
    _drawn[0] = now
    if earlier is not None and now is not None and now > earlier:
        module.note("drew", "", now - earlier)
        module.draws = True
    for slot, values in foreign.news():
        if module.is_foreign:
            module.note("patched", slot, values)


def keeps_users_code(module: Deeds) -> bool:
    """As it does if it takes from torch a function that the script has replaced."""
    values = list(getattr(sys.modules.get(module.name), "__dict__", {}).values())
    files = {each.__code__.co_filename for each in values if type(each) is types.FunctionType}
    return any(file.startswith("/") and where.is_beside_subject(file) for file in files)


def keeps_variables(module: Deeds) -> bool:
    """Whether it still holds names that it got by going through them all, as in a copy."""
    return not module.is_pythons and any(each() is not None for each in module.listed)


def keeps_pid(module: Deeds) -> bool:
    """A claim replaces the bare number in an object. Other modules may have copied a global."""
    if not module.pids or module.is_pythons or module.name.partition(".")[0] in _follow_forks:
        return False
    values = list(getattr(sys.modules.get(module.name), "__dict__", {}).values())
    for holder in [x for x in values if type(x).__module__ == module.name or type(x) is dict]:
        held = holder if type(holder) is dict else getattr(holder, "__dict__", {})
        for name, each in list(held.items()):
            if any(each is pid and pid > _CACHED_INTS for pid in module.pids):
                module.note("kept its id", name, holder)
            else:
                values.append(each)
    texts = (str(each) for each in values if isinstance(each, int | str | os.PathLike))
    return any(str(os.getpid()) in re.findall(r"\d+", text) for text in texts)


def note_file(module: Deeds, use: str, path: Any) -> None:
    """A run may have written a file in the user's folder, and ranks may race to write any."""
    whole = os.path.abspath(os.fsdecode(path))
    is_installed = "-packages/" in whole or whole.startswith((sys.prefix, "/dev/"))
    folders = (_QUESTIONS["os.getcwd"](), _QUESTIONS["tempfile.gettempdir"]())
    if not is_installed and (
        use in ("open", "append") or (use == "read" and whole.startswith(folders))
    ):
        module.spoil()


def _asker() -> Any:
    """The innermost frame that is neither Python's nor ours."""
    for frame, _ in traceback.walk_stack(sys._getframe(1)):
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package not in (*sys.stdlib_module_names, __name__.partition(".")[0]):
            return frame
    return sys._getframe()


def _watched_environment(current: Callable[[], Deeds | None]) -> type:
    plain: Any = type(os.environ)

    def read(module: Deeds, name: str) -> None:
        value = os.environb.get(os.fsencode(name))
        module.note("read", name, None if value is None else os.fsdecode(value))
        if is_ranks(name):
            module.spoil()

    class Watched(plain):  # type: ignore[misc]
        def __getitem__(self, name: str) -> Any:
            if (module := current()) and type(name) is str:  # and not _Listed
                read(module, name)
            return super().__getitem__(name)

        def __iter__(self) -> Iterator[str]:
            """Who goes through all variables is taken to want those whose names it spells."""
            names = list(super().__iter__())
            if module := current():
                codes = source.codes(_asker().f_code)
                words = {c for code in codes for c in code.co_consts if isinstance(c, str)}
                starts = tuple(word for word in words if len(word) > 2 and word.isupper())
                for name in (*starts, *(each for each in names if each.startswith(starts))):
                    read(module, name)
                listed = [*map(_Listed, names)]
                module.listed += map(weakref.ref, listed)
                return iter(listed)
            return iter(names)

        def __setitem__(self, name: str, value: str) -> None:
            super().__setitem__(name, value)
            if module := current():
                module.note("wrote", str(name), value)

        def __delitem__(self, name: str) -> None:
            super().__delitem__(name)
            if module := current():
                module.note("wrote", str(name), None)

    return Watched


class _Listed(str):
    """A variable's name that a loop over all of them has given."""


def _watched_arguments(current: Callable[[], Deeds | None]) -> list[str]:
    def watched(name: str) -> Any:
        def method(words: list[str], *args: Any) -> Any:
            if module := current():
                module.spoil()
            return getattr(list, name)(words, *args)

        return method

    names = ("__getitem__", "__iter__", "__contains__", "__len__", "index", "copy")
    made: list[str] = type("list", (list,), {name: watched(name) for name in names})(sys.argv)
    return made


@contextlib.contextmanager
def open_to(current: Callable[[], Deeds | None]) -> Iterator[None]:
    """Within, deeds are laid to the module that `current` gives, if it gives one."""

    def sensing(target: str, note: Callable[..., None]) -> contextlib.AbstractContextManager[None]:
        real = patches.present(target)

        @functools.wraps(real)
        def sensed(*args: Any, **kwargs: Any) -> Any:
            answer = real(*args, **kwargs)
            if module := current():
                note(module, target, answer, *args, *kwargs.values())
            return answer

        return patches.during(target, sensed)

    def ask(module: Deeds, target: str, answer: Any) -> None:
        module.note("asked", target, answer)

    def spoil(module: Deeds, *_: Any) -> None:
        if _asker() is sys._getframe(2):  # and not, say, logging for it
            module.spoil()

    def learn_pid(module: Deeds, _target: str, pid: int) -> None:
        module.pids.append(pid)
        module.draws = True

    def follow_forks(module: Deeds, *_: Any) -> None:
        _follow_forks.add(module.name.partition(".")[0])

    def draw(module: Deeds, *_: Any) -> None:
        module.draws = True

    def seed(
        module: Deeds, _target: str, _answer: Any, _self: Any, given: Any = None, *_: Any
    ) -> None:
        module.draws |= given is None

    def look() -> None:
        if module := current():
            module.note("looked", "", None)

    was_used, node.was_used = node.was_used, False
    with contextlib.ExitStack() as stack:
        stack.enter_context(patches.during("os.environ.__class__", _watched_environment(current)))
        stack.enter_context(patches.during("sys.argv", _watched_arguments(current)))
        for targets, note in (
            (_QUESTIONS, ask),
            (("socket.gethostname", "platform.node"), spoil),
            (("os.getpid",), learn_pid),
            (("os.register_at_fork",), follow_forks),
            (("os.urandom", "random._urandom"), draw),
            (("random.Random.seed",), seed),
        ):
            for target in targets:
                stack.enter_context(sensing(target, note))
        pretence.on_look.append(look)
        stack.callback(pretence.on_look.remove, look)
        stack.callback(setattr, node, "was_used", was_used)
        yield
