"""Watches what the rank does with files: through Python as it happens, and all else soon after.

A use is told once it is done. A look has the time at which it ended, and a change the time at which
it began, so a look that saw a change is always the later.
"""

from __future__ import annotations

import collections
import contextlib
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
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from ....base import patches, table, where
from ....c10d import calls
from .. import events
from . import digests, writes
from .journal import Entry, Journal
from .writes import Write, Writes

# It follows the line of a use that a subprocess, a loader's worker or compiled code has made.
BELOW_PYTHON = ", below Python"

_LOOKS = ("ask", "list", "read")
_MAX_RECENT = 4096
# A rank that repeats itself with less work than this between is polling.
_POLL_CPU_SECONDS = 0.001
_PAUSE = 0.01
_SUPPORTS = (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks)


@dataclass
class Use:
    use: str
    line: str
    nth: int  # among the rank's such uses at that line
    # It is then always told: a read with a digest of all it could read, a write with what it wrote.
    is_of_interest: bool = False
    found: int | None = None
    existed: bool = False
    failed: bool = False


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


class Files:
    def __init__(self, journal: str | None, on_written: Callable[[str], None]) -> None:
        # These two are for interventions.
        self.before: list[Callable[[Use], None]] = []
        self.before_line: list[Callable[[str], None]] = []
        self._journal = Journal(journal, self._hear)
        self._writes = Writes(self._tell_of_more, self._tell_of_close)
        self._on_written = on_written
        self._line = ""  # the last of the user's to run for the first time
        self._roots = {os.getcwd(): ".", os.path.realpath(os.environ["TMPDIR"]): "$TMPDIR"}
        self._counts: collections.Counter[tuple[str, str]] = collections.Counter()
        self._recent: dict[tuple[str, str, str], Any] = {}
        # Following links takes a call for each folder on the way, and each is stopped.
        self._real_folder = functools.lru_cache(_MAX_RECENT)(os.path.realpath)
        self._calls = 0
        self._cpu = self._polled = 0.0
        self._install()
        calls.before.append(self.give_sign)

    def begin_line(self, line: str) -> None:
        self.catch_up()
        self._line = line
        for listener in self.before_line if events.is_watching() else ():
            listener(line)

    def has_open_writes(self) -> bool:
        return any(each.is_of_interest for each in self._writes.open)

    def give_sign(self) -> None:
        """The rank is about to do something that another may wait for."""
        self.catch_up(is_sign=True)

    def catch_up(self, is_sign: bool = False) -> None:
        if events.is_watching():
            with patches.guard(table.FILES, "files"), events.unwatched():
                self._journal.catch_up()
                if self._writes.open:
                    with self._journal.muted():
                        self._writes.look(is_sign)

    def _observe(self, target: str, observer: Callable[..., Any], path_at: int = 0) -> None:
        def watch(do: Any, /, *args: Any, **kwargs: Any) -> None:
            is_path = args[path_at:] and isinstance(args[path_at], (str, bytes, os.PathLike))
            is_relative = any(
                value is not None for key, value in kwargs.items() if key.endswith("dir_fd")
            )
            if is_path and not is_relative and events.is_watching():
                with events.unwatched(), self._journal.muted():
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
        # Python 3.10's pathlib has kept the real ones.
        kept = ("stat", "unlink", "rmdir", "rename", "replace", "listdir")
        patches.put(
            "pathlib._NormalAccessor", {"open": open, **{name: vars(os)[name] for name in kept}}
        )

    def _shown(self, path: Any) -> str:
        folder, name = os.path.split(os.path.abspath(os.fsdecode(path)))
        whole = os.path.join(self._real_folder(folder), name)
        for root, shown in sorted(self._roots.items(), reverse=True):
            if whole == root or whole.startswith(f"{root}/"):
                whole = shown + whole[len(root) :]
                break
        return whole.encode(errors="replace").decode()

    def _begin(self, use: str, line: str) -> Use:
        event = Use(use, line, self._counts[use, line])
        self._counts[use, line] += 1
        for listener in self.before:
            listener(event)
        return event

    def _hear(self, entry: Entry) -> None:
        if not self._line:
            return
        path, line = self._shown(entry.path), self._line + BELOW_PYTHON
        for use in ("open", "fill") if entry.use == "fill" else (entry.use,):
            event = self._begin(use, line)
            event.existed, event.failed = entry.size is not None, entry.failed
            event.found = entry.size if use == "read" else None
            self._send(event, path, entry.time, self._line)
            if use in ("open", "replace") and not entry.failed:
                self._writes.add(Write(entry.path, line, self._line, False, event.is_of_interest))

    def _tell_of_more(self, write: Write, content: digests.Digest) -> None:
        event = Use("go on", write.line, 0, found=content, existed=True)
        self._send(event, self._shown(write.path), time.monotonic(), write.where)

    def _tell_of_close(self, write: Write) -> None:
        if write.is_of_interest:
            facts = {"path": self._shown(write.path), "content": writes.content(write.path)}
            events.tell("written", **facts, time=time.monotonic())
        if not write.appends:
            self._on_written(write.path)

    def _send(self, event: Use, path: str, moment: float, line: str, is_news: bool = True) -> None:
        facts = {"path": path, "time": moment, "where": line, "calls": calls.made}
        events.tell("file", is_news, **vars(event), **facts)

    @contextlib.contextmanager
    def _use(self, use: str, path: Any) -> Iterator[Use]:
        if use not in (*_LOOKS, "fill"):
            self._writes.look(is_sign=True)
        event = self._begin(use, where.caller())
        began = time.monotonic()
        try:
            yield event
        except OSError:
            event.failed = True
            raise
        finally:
            self._tell(event, self._shown(path), time.monotonic() if use in _LOOKS else began)

    def _tell(self, event: Use, path: str, moment: float) -> None:
        if self._calls != calls.made or event.use in ("make", "replace", "remove"):
            self._real_folder.cache_clear()
        if self._calls != calls.made or len(self._recent) > _MAX_RECENT:
            self._calls, self._recent = calls.made, {}
        key = event.use, path, event.line
        is_news = key not in self._recent or self._recent[key] != event.found
        is_idle = time.thread_time() - self._cpu < _POLL_CPU_SECONDS
        if not is_news and is_idle and moment - self._polled > _PAUSE:
            self._polled = moment
            events.signal({"type": "polls"})
        self._recent[key] = event.found
        if is_news or event.use not in _LOOKS or event.is_of_interest:
            self._send(event, path, moment, where.here(), is_news)
        self._cpu = time.thread_time()

    def _change(self, use: str, path: Any, do: Callable[[], Any]) -> Any:
        with self._use(use, path) as event:
            event.existed = _link_at(path) is not None
            return do()

    def _ask(self, do: Any, path: Any, *_: Any, **__: Any) -> Any:
        with self._use("ask", path) as event:
            answer = do()
            event.found = None if answer is False else 1
            return answer

    def _resolve(self, do: Any, path: Any, *, strict: Any = False) -> Any:
        """Unless it is strict, it gives the same whether or not the path exists."""
        return self._ask(do, path) if strict else do()

    def _list(self, do: Any, path: Any, *_: Any) -> Any:
        if _is_search_for_modules(path):
            return do()
        with self._use("list", path) as event:
            answer = do()
            event.found = _names(answer if isinstance(answer, list) else os.listdir(path))
            return answer

    def _match(self, do: Any, pattern: Any, *_: Any, root_dir: Any = None, **__: Any) -> Any:
        whole = pathlib.Path(os.fsdecode(root_dir or ""), os.fsdecode(pattern))
        with self._use(
            "list", next(each for each in (whole, *whole.parents) if not glob.has_magic(str(each)))
        ) as event:
            answer = do()
            event.found = _names(answer)
            return answer

    def _match_lazily(self, name: str, _do: Any, path: Any, *args: Any, **kwargs: Any) -> None:
        """The script gets an iterator, which we must not use up. So we look for ourselves."""
        self._match(lambda: list(getattr(path, name)(*args, **kwargs)), f"{path}/*")

    def _read(self, do: Any, path: Any) -> Any:
        with self._use("read", _followed(path)) as event:
            opened = do()
            status = os.fstat(opened if isinstance(opened, int) else opened.fileno())
            is_digested = event.is_of_interest and stat.S_ISREG(status.st_mode)
            event.found = (
                (writes.content(path) or 0)
                if is_digested
                else hash((status.st_size, status.st_mtime_ns))
            )
            return opened

    def _write(self, do: Any, path: Any, is_new: bool, is_emptied: bool) -> Any:
        path = _followed(path)
        with self._use("make" if is_new else "open" if is_emptied else "append", path) as event:
            event.existed = _link_at(path) is not None
            opened = do()
        if fills := is_new or is_emptied:
            self._change("fill", path, lambda: None)
        descriptor = opened if isinstance(opened, int | None) else opened.fileno()
        whole = os.path.abspath(os.fsdecode(path))
        self._writes.add(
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
        self._writes.rename(*(os.path.abspath(os.fsdecode(each)) for each in (source, target)))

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
        self.give_sign()
        do()
        if operation != fcntl.LOCK_UN and events.is_watching():
            with events.unwatched():
                path = os.readlink(
                    f"/proc/self/fd/{file if isinstance(file, int) else file.fileno()}"
                )
                events.tell("lock", False, path=self._shown(path), time=time.monotonic())
