"""Has a script's libraries imported once for a check, wherever no rank could tell.

A process watches each library that it imports (senses.py). It tells the harness of those that did
nothing which could differ between ranks, and the hosts import them, under the same watch. A later
process is a fork of a host, and **claims** a library where it would have imported it: what the
library read then, such as a variable, must still be so.
"""

from __future__ import annotations

import contextlib
import importlib
import importlib.machinery
import itertools
import marshal
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from ..base import patches, table, unseeded, where
from ..base.channel import Message
from ..base.lines import Lines
from ..gpus import pretence
from . import foreign, senses

# For a process of a run. A host tells nobody.
tell: Callable[[Message], None] = lambda _: None  # noqa: E731
terms: Message = {"round": -1, "unfit": []}
# Every host has these, but a real process would not have had their generators to hand on to a fork.
generators_unused: set[str] = set()
_IN_HOSTS = ("torch.", "numpy.", __name__.partition(".")[0])
_EAGER_LOOKS = 32
_IMPORTS_FOR_A_LOOK = 16


@dataclass
class _Module(senses.Deeds):
    uses: set[str] = field(default_factory=set)


_stack: list[_Module] = []  # being imported, by one thread
_importer = 0  # that thread
_batch: list[_Module] = []  # those since the stack was last empty
_known: set[str] = set()  # all that were in sys.modules by then
_unfit: set[str] = set()  # that each process must import for itself
_imported: list[_Module] = []
_unclaimed: dict[str, _Module] = {}  # those that the host had imported
_untold: list[tuple[tuple[Any, ...], list[_Module]]] = []  # fit ones, with their setting
_looks = 0


def install() -> None:
    """In a host, which has all that every script needs."""
    _known.update(sys.modules)
    unseeded.seed(None)
    foreign.learn()
    patches.change("builtins.__import__", _watch_statements)
    patches.change("importlib._bootstrap._find_and_load", _watch_calls)
    patches.change("importlib._bootstrap._load_unlocked", _watch_loading)


def is_importing() -> bool:
    return bool(_stack) and _importer == threading.get_ident()


def note_file(use: str, path: Any) -> None:
    if is_importing():
        senses.note_file(_stack[-1], use, path)


def _use(name: str) -> None:
    if is_importing():
        _stack[-1].uses.add(name)
    if name in _unclaimed:
        with patches.guard(table.RUN, "imports"):
            _claim(name)


def _note_use_of(name: str) -> None:
    package = name.partition(".")[0]
    generators_unused.difference_update({"torch", "numpy"} if package == "torch" else {package})


def _watch_statements(real: Any) -> Any:
    def __import__(
        name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        module = real(name, globals, locals, fromlist, level)
        if generators_unused and not str(globals and globals.get("__name__")).startswith(_IN_HOSTS):
            _note_use_of(name)
        if _stack or _unclaimed:
            _use(whole := getattr(module, "__name__", "") if level else name)
            for part in fromlist or ():
                _use(f"{whole}.{part}")
        return module

    return __import__


def _watch_calls(real: Any) -> Any:
    def find_and_load(name: str, import_: Any) -> Any:
        _use(name)
        return real(name, import_)

    return find_and_load


def _watch_loading(real: Any) -> Any:
    def load(spec: Any) -> Any:
        place = (
            spec.origin or next(iter(spec.submodule_search_locations or ()), "") + "/__init__.py"
        )
        is_users = place.startswith("/") and where.is_beside_subject(place)
        if is_users or where.is_ours(place) or (_stack and not is_importing()):
            _unfit.add(spec.name)
            return real(spec)
        with contextlib.nullcontext() if _stack else _importing(), _loading(spec.name):
            return real(spec)

    return load


@contextlib.contextmanager
def _loading(name: str) -> Iterator[None]:
    module = _Module(name=name, is_unfit=name in terms["unfit"])
    module.is_pythons = name.partition(".")[0] in sys.stdlib_module_names
    module.is_torchs = name.startswith(_IN_HOSTS)
    senses.take_stock(_stack[-1] if _stack else _Module(name=""))
    _stack.append(module)
    _batch.append(module)
    _use(name.rpartition(".")[0])
    try:
        yield
    finally:
        senses.take_stock(_stack.pop())
        if module.is_foreign and "torch" in module.uses:
            senses.note_defaults(module)


@contextlib.contextmanager
def _importing() -> Iterator[None]:
    global _importer
    _importer = threading.get_ident()
    # The script has put these there, as a stand-in for a package that it lacks.
    _unfit.update(sys.modules.keys() - _known)
    place = dict(os.environb), [*map(str, sys.path)], os.getcwd()
    path = list(sys.path)
    tell({"type": "importing"})
    try:
        with Lines.paused(), senses.open_to(lambda: _stack[-1] if is_importing() else None):
            yield
    finally:
        for entry in sys.path:
            if entry not in path:
                _batch[0].note("path", entry, None)
        _known.update(sys.modules)
        _judge()
        fit = [each for each in _batch if each.name not in _unfit and each.name in sys.modules]
        _untold.append((place, fit))
        _tell_of_imports()
        _imported.extend(_batch)
        _batch.clear()


def _tell_of_imports() -> None:
    """A look for patches is slow, and a lazy library may import hundreds of modules one by one.

    So after the first looks there is one for many imports. Other ranks tell of those left over.
    """
    global _looks
    facts: Message = {"type": "imported", "round": terms["round"]}
    if _looks >= _EAGER_LOOKS and len(_untold) < _IMPORTS_FOR_A_LOOK:
        tell({**facts, "modules": []})
        return
    is_foreign = any(each.is_foreign for _, fit in _untold for each in fit)
    is_wanted = terms["round"] >= 0 and is_foreign  # not in a host
    _looks += is_wanted
    slots = foreign.changed() if is_wanted else []
    for place, fit in _untold:
        modules, draws = [each.name for each in fit], any(each.draws for each in fit)
        setting = marshal.dumps((*place, slots))
        tell({**facts, "modules": modules, "draws": draws, "setting": setting})
    _untold.clear()


def _judge() -> None:
    """What uses an unfit module is unfit too."""
    for each in _batch:
        each.is_unfit |= senses.keeps_pid(each) or senses.keeps_variables(each)
        each.is_unfit |= senses.keeps_users_code(each)
    news = {each.name for each in _batch if each.is_unfit}
    while True:
        _unfit.update(news)
        left = (each for each in _batch if each.name not in _unfit)
        if not (news := {each.name for each in left if not each.uses.isdisjoint(_unfit)}):
            return


def _is_hidden(name: str) -> bool:
    """Whether this process would have found another module of that name, such as the user's."""
    found = None if "." in name else importlib.machinery.PathFinder.find_spec(name)
    own = getattr(sys.modules.get(name), "__file__", None)
    return bool(found and found.origin and own and not os.path.samefile(found.origin, own))


def _claim(name: str) -> None:
    claimed, todo = [], [name]
    while todo:
        _note_use_of(todo[-1])
        if module := _unclaimed.pop(todo.pop(), None):
            claimed.append(module)
            todo += module.uses
    deeds = sorted((deed, each.name) for each in claimed for deed in each.deeds)
    wrong = {name for deed, name in deeds if not senses.repeat(deed)}
    with contextlib.suppress(OSError):
        wrong |= {each.name for each in claimed if _is_hidden(each.name)}
    if wrong:
        tell({"type": "unfit", "modules": sorted(wrong)})


@contextlib.contextmanager
def _set_as(setting: bytes) -> Iterator[None]:
    environment, path, folder, slots = marshal.loads(setting)
    foreign.watch(slots)
    own = dict(os.environb), list(sys.path), os.getcwd()

    def put(environment: dict[bytes, bytes], path: list[str], folder: str) -> None:
        os.environb.clear()
        os.environb.update(environment)
        sys.path[:] = path
        with contextlib.suppress(OSError):
            os.chdir(folder)

    put({k: v for k, v in environment.items() if not senses.is_ranks(os.fsdecode(k))}, path, folder)
    # Compiled code must start no pool of threads, since that would not survive a fork.
    for name, value in own[0].items():
        if name.endswith(b"_NUM_THREADS"):
            os.putenv(name, value)
    try:
        yield
    finally:
        put(*own)


def share(reports: Iterable[Message]) -> list[str]:
    """In a host. Returns the modules that it should not have imported; it is then of no use."""
    for report in reports:
        with _set_as(report["setting"]):
            for name in itertools.filterfalse(sys.modules.__contains__, report["modules"]):
                try:
                    with pretence.watching():
                        importlib.import_module(name)
                except BaseException:
                    return [name]
                if name in _unfit:
                    return [name, *(each.name for each in _imported if each.is_unfit)]
    where.learn_modules()
    return []


def take_back_patches() -> None:
    """In a new process of a run, before it makes any of its own."""
    patched = sorted(deed for each in _imported for deed in each.deeds if deed[1] == "patched")
    for _, _, slot, (before, after) in reversed(patched):
        foreign.swap(slot, after, before)


def begin(own_terms: Message, teller: Callable[[Message], None]) -> None:
    """In a new process of a run."""
    global tell
    tell = teller
    terms.update(own_terms)
    generators_unused.update(("torch", "numpy"))
    _unclaimed.update({each.name: each for each in _imported})
