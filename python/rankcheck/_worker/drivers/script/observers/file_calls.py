"""Turns the calls of Python and torch.save that name a file into uses of it."""

from __future__ import annotations

import errno
import fcntl
import functools
import glob
import os
import pathlib
import stat
import sys
import time
import traceback
from collections.abc import Callable
from typing import Any

from ....base import patches, where
from .. import events
from . import digests, writes
from .files import Files
from .writes import Write

_SUPPORTS = (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks)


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


class FileCalls:
    def __init__(self, files: Files) -> None:
        self._files = files
        self._install()

    def _observe(self, target: str, observer: Callable[..., Any], path_at: int = 0) -> None:
        def watch(do: Any, /, *args: Any, **kwargs: Any) -> None:
            is_path = args[path_at:] and isinstance(args[path_at], (str, bytes, os.PathLike))
            is_relative = any(
                value is not None for key, value in kwargs.items() if key.endswith("dir_fd")
            )
            # An opener may open any path, as tempfile's does, and is seen when it does so.
            if is_path and not is_relative and not kwargs.get("opener") and events.is_watching():
                with events.unwatched(), self._files.journal.muted():
                    observer(do, *args[path_at:], **kwargs)

        patches.observe(target, watch)

    def _install(self) -> None:
        plain = dict(vars(os))
        for owner, names, observer in (
            ("io", "open", self._open),
            ("os", "open", self._open_descriptor),
            ("os", "stat lstat access", self._ask),
            ("os.path", "realpath", self._resolve),
            ("os", "listdir scandir", self._list),
            ("os", "rename replace", self._rename),
            ("os", "remove unlink rmdir", self._remove),
            ("os", "link symlink", lambda do, _, path, *a, **k: self._change("make", path, do)),
            ("os", "mkdir", lambda do, path, *a, **k: self._change("make", path, do)),
            ("os", "makedirs", self._make_folders),
            ("shutil", "rmtree", self._remove),
            ("glob", "glob", self._match),
            ("pathlib.Path", "mkdir", self._make_folder),
        ):
            for name in names.split():
                self._observe(f"{owner}.{name}", observer)
        for name in ("glob", "rglob"):
            self._observe(f"pathlib.Path.{name}", functools.partial(self._match_lazily, name))
        # Torch opens the file in C++.
        self._observe(
            "torch.serialization._open_zipfile_writer_file.__init__", self._save, path_at=1
        )
        for name in ("flock", "lockf"):
            events.observe(f"fcntl.{name}", self._lock)
        for functions in _SUPPORTS:
            functions.update(
                [
                    vars(os)[name]
                    for name in plain
                    if callable(plain[name]) and plain[name] in functions
                ]
            )
        # The pathlib of Python 3.10 has kept the real ones.
        kept = ("stat", "unlink", "rmdir", "rename", "replace", "listdir")
        patches.put(
            "pathlib._NormalAccessor", {"open": open, **{name: vars(os)[name] for name in kept}}
        )

    def _change(self, use: str, path: Any, do: Callable[[], Any]) -> Any:
        with self._files.use(use, path) as event:
            event.existed = _link_at(path) is not None
            return do()

    def _ask(self, do: Any, path: Any, *_: Any, **__: Any) -> Any:
        with self._files.use("ask", path) as event:
            answer = do()
            event.found = None if answer is False else 1
            return answer

    def _resolve(self, do: Any, path: Any, *, strict: Any = False) -> Any:
        """Unless it is strict, it gives the same whether or not the path exists."""
        return self._ask(do, path) if strict else do()

    def _list(self, do: Any, path: Any, *_: Any) -> Any:
        if _is_search_for_modules(path):
            return do()
        with self._files.use("list", path) as event:
            answer = do()
            event.found = _names(answer if isinstance(answer, list) else os.listdir(path))
            return answer

    def _match(self, do: Any, pattern: Any, *_: Any, root_dir: Any = None, **__: Any) -> Any:
        whole = pathlib.Path(os.fsdecode(root_dir or ""), os.fsdecode(pattern))
        with self._files.use(
            "list", next(each for each in (whole, *whole.parents) if not glob.has_magic(str(each)))
        ) as event:
            answer = do()
            event.found = _names(answer)
            return answer

    def _match_lazily(self, name: str, _do: Any, path: Any, *args: Any, **kwargs: Any) -> None:
        """The script gets an iterator, which we must not use up. So we look for ourselves."""
        self._match(lambda: list(getattr(path, name)(*args, **kwargs)), f"{path}/*")

    def _read(self, do: Any, path: Any) -> Any:
        with self._files.use("read", _followed(path)) as event:
            opened = do()
            status = os.fstat(opened if isinstance(opened, int) else opened.fileno())
            is_digested = event.is_of_interest and stat.S_ISREG(status.st_mode)
            event.found = (
                (writes.content(path) or 0)
                if is_digested
                else hash((status.st_size, status.st_mtime_ns))
            )
        for listener in self._files.on_read:
            listener(os.fsdecode(path), where.here())
        return opened

    def _write(self, do: Any, path: Any, is_new: bool, is_emptied: bool) -> Any:
        path = _followed(path)
        with self._files.use(
            "make" if is_new else "open" if is_emptied else "append", path
        ) as event:
            event.existed = _link_at(path) is not None
            opened = do()
        if fills := is_new or is_emptied:
            self._change("fill", path, lambda: None)
        descriptor = opened if isinstance(opened, int | None) else opened.fileno()
        whole = os.path.abspath(os.fsdecode(path))
        self._files.writes.add(
            Write(whole, event.line, where.here(), not fills, event.is_of_interest, descriptor)
        )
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

    def _save(self, do: Any, path: Any) -> None:
        self._write(do, path, False, True)

    def _rename(self, do: Any, source: Any, target: Any, **_: Any) -> None:
        self._change("remove", source, lambda: self._change("replace", target, do))
        for listener in self._files.on_rename:
            listener(*(os.path.abspath(os.fsdecode(each)) for each in (source, target)))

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

    def _lock(self, do: Any, file: Any, operation: int, *_: Any) -> None:
        self._files.give_sign()
        do()
        if operation != fcntl.LOCK_UN and events.is_watching():
            with events.unwatched():
                path = os.readlink(
                    f"/proc/self/fd/{file if isinstance(file, int) else file.fileno()}"
                )
                events.tell("lock", False, path=self._files.shown(path), time=time.monotonic())
