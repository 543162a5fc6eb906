"""Watches what the rank does with files through Python and torch.save, and holds it back.

A use is told once it is done. A look has the time at which it ended, and a change the time at which
it began, so a look that saw a change is always the later.
"""

from __future__ import annotations

import builtins
import collections
import contextlib
import errno
import fcntl
import functools
import glob
import io
import os
import pathlib
import shutil
import stat
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from typing import Any

import torch

from ....base import where
from ....base.channel import Message
from ....c10d import calls
from .. import events
from . import digests

_LOOKS = ("ask", "list", "read")
_MAX_RECENT = 4096
# A rank that repeats itself with less work than this between is polling.
_POLL_CPU_SECONDS = 0.001
_PAUSE = 0.01
_SUPPORTS = (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks)


class _Observed:
    """Like a built-in function, and unlike Python's own, it does not bind as a method."""

    def __init__(self, real: Any, observer: Callable[..., Any], name: str) -> None:
        functools.update_wrapper(self, real)
        self._real, self._observer, self._name = real, observer, name

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        is_path = args and isinstance(args[0], (str, bytes, os.PathLike))
        is_relative = any(
            value is not None for key, value in kwargs.items() if key.endswith("dir_fd")
        )
        if not is_path or is_relative or not events.is_watching():
            return self._real(*args, **kwargs)
        with events.blind():
            return self._observer(functools.partial(self._real, *args, **kwargs), *args, **kwargs)

    def __reduce__(self) -> str:
        return self._name


def _observe(owner: Any, name: str, observer: Callable[..., Any]) -> None:
    real = getattr(owner, name)
    observed = _Observed(real, observer, name)
    observed.__module__ = owner.__module__ if isinstance(owner, type) else owner.__name__
    setattr(owner, name, functools.partialmethod(observed) if isinstance(owner, type) else observed)
    for functions in _SUPPORTS:
        if real in functions:
            functions.add(observed)


def _names(entries: Any) -> int:
    return digests.of_bytes(ascii(sorted(map(str, entries))).encode())


def _is_search_for_modules(folder: Any) -> bool:
    """Python and libraries list the folders on the path, the script's among them, for plugins."""
    if os.path.abspath(folder) not in map(os.path.abspath, sys.path):
        return False
    files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe()))
    for file in files:
        if where.is_beside_subject(file):
            return False
        if where.shown(file) or "importlib" in file or "pkgutil" in file:
            return True
    return True


def _link_at(path: Any) -> str | None:
    """Its target; empty for any other file, and None if there is none.

    Containment takes a stat for the script's own interest in a file, and lets this call pass.
    """
    try:
        return os.fsdecode(os.readlink(path))
    except OSError as error:
        return "" if error.errno == errno.EINVAL else None


def _followed(path: Any) -> Any:
    return os.path.realpath(path) if _link_at(path) else path


def _content(path: Any) -> int:
    digest = 0
    with open(path, "rb") as file:
        while block := file.read(1 << 24):
            digest = hash((digest, digests.of_bytes(block)))
    return digest


class Files:
    def __init__(self, points: list[Message], tmp: str, go: str) -> None:
        """`points` are the case's held uses on this rank. The file `go` ends a hold."""
        self._points, self._go = points, go
        self._roots = {os.getcwd(): ".", os.path.realpath(tmp): "$TMPDIR"}
        self._counts: collections.Counter[tuple[str, str]] = collections.Counter()
        self._recent: dict[tuple[str, str, str], Any] = {}
        # Following links takes a call for each folder on the way, and each is stopped.
        self._real_folder = functools.lru_cache(_MAX_RECENT)(os.path.realpath)
        self._calls = 0
        self._cpu = self._polled = 0.0
        self._install()

    def _install(self) -> None:
        _observe(io, "open", self._open)
        builtins.open = io.open
        for owner, names, observer in (
            (os, "open", self._open_descriptor),
            (os, "stat lstat access", self._ask),
            (os, "listdir scandir", self._list),
            (os, "rename replace", self._rename),
            (os, "remove unlink rmdir", self._remove),
            (os, "link symlink", lambda do, _, path, *a, **k: self._change("make", path, do)),
            (os, "mkdir", lambda do, path, *a, **k: self._change("make", path, do)),
            (os, "makedirs", self._make_folders),
            (shutil, "rmtree", self._remove),
            (glob, "glob", self._match),
            (pathlib.Path, "mkdir", self._make_folder),
            (
                pathlib.Path,
                "glob rglob",
                lambda do, path, *a, **k: iter(self._match(lambda: list(do()), f"{path}/*")),
            ),
        ):
            for name in names.split():
                _observe(owner, name, observer)
        # Python 3.10's pathlib has kept the real ones.
        accessor: Any = getattr(pathlib, "_NormalAccessor", None)
        for name in ("stat", "unlink", "rmdir", "rename", "replace", "listdir") if accessor else ():
            setattr(accessor, name, getattr(os, name))
        if accessor:
            accessor.open = io.open
        events.around(torch.serialization._open_zipfile_writer_file, "__init__")(self._save)
        for name in ("flock", "lockf"):
            events.around(fcntl, name)(self._lock)

    def _shown(self, path: Any) -> str:
        folder, name = os.path.split(os.path.abspath(os.fsdecode(path)))
        whole = os.path.join(self._real_folder(folder), name)
        for root, shown in sorted(self._roots.items(), reverse=True):
            if whole == root or whole.startswith(f"{root}/"):
                whole = shown + whole[len(root) :]
                break
        return whole.encode(errors="replace").decode()

    @contextlib.contextmanager
    def _use(self, use: str, path: Any) -> Iterator[Message]:
        line = where.caller()
        event: Message = {"use": use, "line": line, "nth": self._counts[use, line]}
        self._counts[use, line] += 1
        for point in self._points:
            if point["use"] == use and point["line"] == line:
                event["is_point"] = True
                if point["nth"] == event["nth"]:
                    self._hold(point["is_last"])
        began = time.monotonic()
        try:
            yield event
        except OSError:
            event["failed"] = True
            raise
        finally:
            self._tell(event, self._shown(path), time.monotonic() if use in _LOOKS else began)

    def _hold(self, is_last: bool) -> None:
        events.signal({"type": "held", "is_last": is_last})
        while not os.path.exists(self._go):
            time.sleep(_PAUSE)

    def _tell(self, event: Message, path: str, moment: float) -> None:
        if self._calls != calls.made or event["use"] in ("make", "replace", "remove"):
            self._real_folder.cache_clear()
        if self._calls != calls.made or len(self._recent) > _MAX_RECENT:
            self._calls, self._recent = calls.made, {}
        key, found = (event["use"], path, event["line"]), event.get("found")
        if key in self._recent and self._recent[key] == found:
            event["again"] = True
            if (
                time.thread_time() - self._cpu < _POLL_CPU_SECONDS
                and moment - self._polled > _PAUSE
            ):
                self._polled = moment
                events.signal({"type": "polls"})
        self._recent[key] = found
        if "again" not in event or event["use"] not in _LOOKS or "is_point" in event:
            events.tell(
                "file", **event, path=path, time=moment, where=where.here(), calls=calls.made
            )
        self._cpu = time.thread_time()

    def _change(self, use: str, path: Any, do: Callable[[], Any]) -> Any:
        with self._use(use, path) as event:
            event["existed"] = _link_at(path) is not None
            return do()

    def _ask(self, do: Any, path: Any, *_: Any, **__: Any) -> Any:
        with self._use("ask", path) as event:
            answer = do()
            event["found"] = True if answer is not False else None
            return answer

    def _list(self, do: Any, path: Any, *_: Any) -> Any:
        if _is_search_for_modules(path):
            return do()
        with self._use("list", path) as event:
            answer = do()
            event["found"] = _names(answer if isinstance(answer, list) else os.listdir(path))
            return answer

    def _match(self, do: Any, pattern: Any, *_: Any, root_dir: Any = None, **__: Any) -> Any:
        whole = pathlib.Path(os.fsdecode(root_dir or ""), os.fsdecode(pattern))
        with self._use(
            "list", next(each for each in (whole, *whole.parents) if not glob.has_magic(str(each)))
        ) as event:
            answer = do()
            event["found"] = _names(answer)
            return answer

    def _read(self, do: Any, path: Any) -> Any:
        with self._use("read", _followed(path)) as event:
            opened = do()
            status = os.fstat(opened if isinstance(opened, int) else opened.fileno())
            is_digested = "is_point" in event and stat.S_ISREG(status.st_mode)
            event["found"] = _content(path) if is_digested else [status.st_size, status.st_mtime_ns]
            return opened

    def _write(self, do: Any, path: Any, is_new: bool, is_emptied: bool) -> Any:
        path = _followed(path)
        opened = self._change("make" if is_new else "open" if is_emptied else "append", path, do)
        if is_new or is_emptied:
            self._change("fill", path, lambda: None)
        return opened

    def _open(self, do: Any, path: Any, mode: str = "r", *_: Any, **__: Any) -> Any:
        if not set(mode) & set("wxa+"):
            return self._read(do, path)
        return self._write(do, path, "x" in mode, "w" in mode)

    def _open_descriptor(self, do: Any, path: Any, flags: int, *_: Any, **__: Any) -> Any:
        if flags & os.O_DIRECTORY:
            return do()
        if not flags & (os.O_WRONLY | os.O_RDWR | os.O_CREAT):
            return self._read(do, path)
        return self._write(do, path, bool(flags & os.O_EXCL), bool(flags & os.O_TRUNC))

    def _save(self, real: Any, writer: Any, path: Any) -> None:
        """Torch opens the file in C++, and fails with a RuntimeError."""
        if not events.is_watching():
            return real(writer, path)  # type: ignore[no-any-return]
        with events.blind():
            self._write(lambda: real(writer, path), path, False, True)

    def _rename(self, do: Any, source: Any, target: Any, **_: Any) -> Any:
        return self._change("remove", source, lambda: self._change("replace", target, do))

    def _remove(self, do: Any, path: Any, *_: Any, **__: Any) -> Any:
        return self._change("remove", path, do)

    def _make_folders(self, do: Any, path: Any, mode: int = 0, exist_ok: bool = False) -> Any:
        for parent in pathlib.Path(os.fsdecode(path)).parents:
            if parent.exists():
                break
            do = functools.partial(self._change, "ensure", parent, do)
        return self._change("ensure" if exist_ok else "make", path, do)

    def _make_folder(
        self, do: Any, path: Any, mode: int = 0, parents: bool = False, exist_ok: bool = False
    ) -> Any:
        return self._make_folders(do, path, mode, exist_ok)

    def _lock(self, real: Any, file: Any, operation: int, *args: Any) -> Any:
        answer = real(file, operation, *args)
        if operation != fcntl.LOCK_UN and events.is_watching():
            with events.blind():
                path = os.readlink(
                    f"/proc/self/fd/{file if isinstance(file, int) else file.fileno()}"
                )
                events.tell("lock", path=self._shown(path), time=time.monotonic(), again=True)
        return answer
