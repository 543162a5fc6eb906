"""Picks the subject's own source line out of a stack."""

from __future__ import annotations

import dis
import functools
import itertools
import os
import re
import sys
import threading
import traceback
from collections.abc import Iterable
from pathlib import PurePath
from types import FrameType, ModuleType

Lines = Iterable[tuple[str, int | None]]

_MOST_LIBRARY_LINES = 5
_MOST_TRACEBACK = 12000

_own_files: set[str] = set()
_WORKER = os.path.dirname(__file__)  # It stands for the files beside it.
_IMPORTING = ("<frozen importlib", f"{os.path.dirname(_WORKER)}/libraries/__init__.py")
_start = os.getcwd()
prefers_users = False  # For a script, a line of the user's is shown before any of a library's.
_list = os.listdir  # A script's rank later puts an observer in its place.


@functools.cache
def _resolved(path: str) -> str:
    folder, name = os.path.split(path)
    if name in ("", ".", "..") or os.path.islink(path):
        return os.path.realpath(path)
    return os.path.join(_resolved(folder), name)


def _real(path: str) -> str:
    """As realpath. A rank asks this of thousands of modules, and it looks at each folder once."""
    return _resolved(path) if os.path.isabs(path) else os.path.realpath(path)


def start_in(folder: str) -> None:
    """Makes it as if this process had been started there, before any subject is loaded."""
    global _start
    os.chdir(folder)
    _start = sys.path[0] = folder
    shown.cache_clear()
    _holds_packages.cache_clear()


def start() -> str:
    return _start


def learn_modules() -> None:
    """In a host, so that each of its forks need not find out whose they are."""
    for module in list(sys.modules.values()):
        if isinstance(file := getattr(module, "__dict__", {}).get("__file__"), str):
            _real(file)
            is_beside_subject(file)


def own(path: str | None) -> None:
    """Counts this file as the subject's, even if it is part of torch."""
    if path and path not in _own_files:
        was_users = is_beside_subject(path)
        _own_files.update((path, _real(path)))
        for cached in (is_own,) if was_users else (is_own, shown, is_beside_subject):
            cached.cache_clear()


@functools.cache
def is_own(path: str) -> bool:
    return _real(path) in _own_files


@functools.cache
def _holds_packages(folder: str) -> bool:
    """Whether pip has installed into it, as into site-packages or with --target."""
    if folder.endswith(("site-packages", "dist-packages")):
        return True
    is_users = any(f"{each}/".startswith(f"{folder}/") for each in (_start, *_own_files))
    is_searched = os.path.isdir(folder) and folder in map(_real, sys.path)
    return is_searched and not is_users and any(n.endswith(".dist-info") for n in _list(folder))


def _installed_as(path: str) -> str | None:
    """The file's name among the installed packages, if it is one of theirs."""
    folders = (folder for folder in PurePath(path).parents if _holds_packages(str(folder)))
    return next((os.path.relpath(path, folder) for folder in folders), None)


@functools.cache
def _folders(file: str) -> tuple[str, str]:
    """The one that holds this file, as it is named and as it really is."""
    return os.path.dirname(file) + os.sep, os.path.dirname(_real(file)) + os.sep


def _is_library(path: str) -> bool:
    """Whether this is a module of Python's or torch's, or the worker's."""
    if path.startswith(_folders(os.__file__)) and "-packages" not in path:
        return True
    return path.startswith(_folders(_WORKER) + _folders(sys.modules["torch"].__file__ or __file__))


@functools.cache
def is_beside_subject(path: str | None) -> bool:
    """Whether this is the subject's file, or other code of the user's that is not installed."""
    if not path or not path.endswith(".py"):
        return bool(path and not path.startswith("<") and is_own(path))
    # Every new rank asks this of dozens of files, and following their links is slow.
    if _is_library(path) and path not in _own_files:
        return False
    path = _real(path)
    return is_own(path) or (shown(path) is not None and not _installed_as(path))


def is_ours(filename: str) -> bool:
    """Whether this is the worker's, or a module that a test's assertions go through."""
    path = _real(filename)
    return path.startswith(_folders(_WORKER)) or path.endswith(
        ("/rankcheck/_given.py", "/rankcheck/__init__.py")
    )


@functools.cache
def shown(filename: str) -> str | None:
    """The file's name in a report, or None if it is not the subject's."""
    path = _real(filename)
    if (_is_library(path) or is_ours(path) or filename[:1] == "<") and path not in _own_files:
        return None
    inside = os.path.relpath(path, _start)
    return _installed_as(path) or (path if inside.startswith("..") else inside)


def _users(lines: Lines) -> list[str]:
    return [f"{shown(name)}:{line}" for name, line in lines if is_beside_subject(name)]


def _stack(lines: Lines) -> list[str]:
    """From the innermost: the libraries' last few lines, and then the user's own."""
    lines = list(lines)
    inner = itertools.takewhile(lambda each: not is_beside_subject(each[0]), lines)
    libraries = [f"{shown(name)}:{line}" for name, line in inner if shown(name)]
    return list(dict.fromkeys(libraries))[:_MOST_LIBRARY_LINES] + _users(lines)


def _first_shown(lines: Lines) -> str:
    return next((f"{shown_as}:{line}" for name, line in lines if (shown_as := shown(name))), "")


def _first_own(lines: Lines) -> str:
    if not prefers_users:
        return _first_shown(lines)
    lines = list(lines)
    innermost = _first_shown(lines)
    own = next(iter(_users(lines)), innermost)
    return own if own == innermost else f"{own} (in {innermost})"


def caller() -> str:
    """As `here`, but always the innermost line, even if that is a library's."""
    stack = traceback.walk_stack(sys._getframe())
    return _first_shown((frame.f_code.co_filename, line) for frame, line in stack)


def stack_of(error: BaseException) -> list[str]:
    """From the outermost line."""
    stack = reversed(list(traceback.walk_tb(error.__traceback__)))
    return _stack((frame.f_code.co_filename, line) for frame, line in stack)[::-1]


def traceback_of(error: BaseException) -> str:
    """As Python prints it, without our own lines and those that only import."""
    printed = pending = traceback.TracebackException.from_exception(error)
    while pending:
        files = (each for each in pending.stack if not each.filename.startswith("<frozen"))
        pending.stack[:] = [each for each in files if not is_ours(each.filename)]
        pending = pending.__cause__ or pending.__context__  # type: ignore[assignment]
    return "".join(printed.format()).encode(errors="replace").decode().strip()[-_MOST_TRACEBACK:]


def here() -> str:
    stack = traceback.walk_stack(sys._getframe())
    return _first_own((frame.f_code.co_filename, line) for frame, line in stack)


def has_users_frame() -> bool:
    frames = traceback.walk_stack(sys._getframe())
    return any(is_beside_subject(frame.f_code.co_filename) for frame, _ in frames)


def on_main_thread() -> str:
    stack = traceback.walk_stack(sys._current_frames()[threading.main_thread().ident or 0])
    return _first_own((frame.f_code.co_filename, line) for frame, line in stack)


def raised(error: BaseException) -> str:
    stack = reversed(list(traceback.walk_tb(error.__traceback__)))
    return _first_own((frame.f_code.co_filename, line) for frame, line in stack)


def origin(error: BaseException) -> tuple[FrameType, str]:
    """The innermost frame of an error that has been raised, and the instruction that it was at."""
    last = later = error.__traceback__
    assert last
    while later := later and later.tb_next:
        # Every import goes through our watch on libraries.
        if not later.tb_frame.f_code.co_filename.startswith(_IMPORTING):
            last = later
    return last.tb_frame, dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]]


def is_deliberate(error: BaseException) -> bool:
    """Whether a `raise` or an `assert` in the subject's own code raised it."""
    frame, instruction = origin(error)
    return bool(shown(frame.f_code.co_filename)) and instruction == "RAISE_VARARGS"


def is_own_lack(error: BaseException) -> bool:
    """Whether the worker has missed something that it takes torch or Python to have."""
    frame = origin(error)[0]
    if not frame.f_code.co_filename.startswith(_folders(_WORKER)):
        return False
    if isinstance(error, AttributeError):
        # A driver may well miss a public name in what the subject has given it.
        owner = error.obj.__name__ if isinstance(error.obj, ModuleType) else ""
        is_torchs = owner.startswith("torch") or type(error.obj).__module__.startswith("torch._C")
        return is_torchs or bool(re.match("_[^_]", error.name or ""))
    return isinstance(error, (ImportError, NameError))


def _printed_lines(text: str) -> list[tuple[str, int]]:
    return [(name, int(line)) for name, line in re.findall(r'File "(.*)", line (\d+)', text)]


def _printed_stacks(output: str) -> Iterable[Lines]:
    """Those that faulthandler wrote, in which the main thread comes last."""
    for stack in reversed(output.split("(most recent call first)")[1:]):
        # A fork's stack goes on into the lines that started it.
        yield _printed_lines(re.split(r"multiprocessing/process.py.* in _bootstrap", stack)[0])


def printed(output: str) -> str:
    return next(filter(None, map(_first_own, _printed_stacks(output))), "")


def printed_stack(output: str) -> list[str]:
    return next(filter(None, map(_stack, _printed_stacks(output))), [])[::-1]


class LastReturn:
    """A profile function that remembers the last line at which the subject's code returned."""

    def __init__(self) -> None:
        self.line = ""

    def __call__(self, frame: FrameType, event: str, _: object) -> None:
        if event == "return" and (shown_as := shown(frame.f_code.co_filename)):
            self.line = f"{shown_as}:{frame.f_lineno}"
