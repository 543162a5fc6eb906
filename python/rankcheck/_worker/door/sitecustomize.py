"""Hands a Python that a command has started over to a fork of a host, which has torch already.

The fork gets this process's arguments, environment, folder and descriptors. This process stays as
its proxy: it passes signals on, and ends as the fork does. So a launcher notices no difference.
"""

import contextlib
import importlib.util
import marshal
import os
import signal
import sys

TYPE_CHECKING = False  # The module typing is slow to import.
if TYPE_CHECKING:
    from . import _rankcheck_door as door
else:
    import _rankcheck_door as door

_HERE = os.path.dirname(__file__)
_RANKS = ("RANK", "SLURM_PROCID", "OMPI_COMM_WORLD_RANK")
# They decide which files a new interpreter loads.
_LOADING = (b"LD_LIBRARY_PATH", b"LD_PRELOAD", b"PYTHONPATH", b"PYTHONHOME", b"PYTHONUSERBASE")


def _leave_no_trace() -> None:
    sys.path[:] = [each for each in sys.path if each != _HERE]
    theirs = [each for each in os.environ.pop("PYTHONPATH", _HERE).split(":") if each != _HERE]
    if theirs:
        os.environ["PYTHONPATH"] = ":".join(theirs)
    del sys.modules[door.__name__]


def _text(word: str) -> str:
    return os.fsencode(word).decode(errors="replace")


def _number(*names: str) -> "int | None":
    given = next(filter(None, map(os.environ.get, names)), "")
    return int(given) if given.isdecimal() else None


def _descriptors() -> "list[int]":
    found = []
    for number in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(OSError):  # the listing's own
            found += [number] if os.get_inheritable(number) else []
    return found


def _request(torch: str, descriptors: "list[int]") -> "dict[str, object]":
    mask = os.umask(0)
    os.umask(mask)
    process = {
        "executable": sys.executable,
        "words": sys.orig_argv,
        "argv": sys.argv,
        "path": sys.path,
        "has_safe_path": getattr(sys.flags, "safe_path", False),
        "environment": dict(os.environb),
        "folder": os.getcwd(),
        "mask": mask,
        "descriptors": descriptors,
    }
    loading = [name + b"=" + os.environb[name] for name in _LOADING if name in os.environb]
    flags = ["-B", *["-O"] * sys.flags.optimize]
    return {
        "type": "starts",
        "name": door.name,
        "node": door.node,
        "process": marshal.dumps(process),
        "identity": door.identity(torch),
        "python": [os.fsencode(each) for each in (sys.executable, *flags)],
        "loading": loading,
        "words": [*map(_text, sys.orig_argv)],
        "variables": {_text(name): _text(value) for name, value in os.environ.items()},
        "rank": _number(*_RANKS),
        "hash_seed": _number("PYTHONHASHSEED"),
    }


def _stand_for(pid: int, call: door.Call, descriptors: "list[int]") -> None:
    def pass_on(number: int, _: object) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)

    for number in signal.valid_signals() - {signal.SIGCHLD, signal.SIGKILL, signal.SIGSTOP}:
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, pass_on)
    # A pipe is at its end only once all have closed it.
    for each in descriptors:
        os.close(each)
    _end_as(call.receive()["status"])


def _end_as(status: int) -> None:
    if os.WIFSIGNALED(status):
        with contextlib.suppress(OSError):
            signal.signal(os.WTERMSIG(status), signal.SIG_DFL)
        os.kill(os.getpid(), os.WTERMSIG(status))
    os._exit(os.WEXITSTATUS(status))


def _hand_over() -> None:
    """Returns only in a Python that could be no rank."""
    torch = importlib.util.find_spec("torch")
    if sys.version_info < (3, 10) or not (door.address and torch and torch.origin):
        return
    descriptors = _descriptors()
    call = door.Call(_request(torch.origin, descriptors), descriptors)
    answer = call.receive()
    if answer["type"] == "started":
        _stand_for(answer["pid"], call, descriptors)
    _end_as(answer["status"])


def _run_the_users_own() -> None:
    ours = sys.modules.pop(__name__)
    if importlib.util.find_spec(__name__):
        importlib.import_module(__name__)
    sys.modules.setdefault(__name__, ours)


_leave_no_trace()
_hand_over()
_run_the_users_own()
