"""Makes a fork of a host into the process that a launcher has started, or would have."""

from __future__ import annotations

import contextlib
import fcntl
import io
import marshal
import os
import re
import sys
from collections.abc import Callable
from typing import Any

import torch.distributed as dist

from ...base import node
from ...base.channel import Message
from ...c10d import threads
from .main import Start

_SIZES = (
    "WORLD_SIZE LOCAL_WORLD_SIZE ROLE_WORLD_SIZE LOCAL_SIZE SLURM_NTASKS SLURM_NPROCS "
    "OMPI_COMM_WORLD_SIZE OMPI_COMM_WORLD_LOCAL_SIZE"
)
_kept: list[object] = []
on_output: list[Callable[[int, bytes], None]] = []  # They get the stream's number too.


class _Output(io.FileIO):
    """A launcher may send a rank's output anywhere, and a report must still show its end."""

    copy: int | None = None

    def write(self, data: Any) -> int:
        count = super().write(data)
        if _Output.copy is not None and count:
            with contextlib.suppress(OSError):
                os.write(_Output.copy, memoryview(data)[:count])
        for listener in on_output:
            listener(self.fileno(), bytes(data[:count]))
        return count


def copy_output() -> None:
    """In a host, before a library takes hold of the streams."""
    for number, name in ((1, "stdout"), (2, "stderr")):
        before, raw = getattr(sys, name), _Output(number, "w", closefd=False)
        raw.name = before.name
        stream = io.TextIOWrapper(
            io.BufferedWriter(raw), before.encoding, before.errors, None, True
        )
        stream.mode = "w"  # type: ignore[misc]
        setattr(sys, name, stream)
        setattr(sys, f"__{name}__", stream)


def copy_output_to(descriptor: int) -> None:
    _Output.copy = descriptor


def count_restarts(count: int) -> None:
    """As the process's launcher would have, had it lived through them."""
    if count and "TORCHELASTIC_RESTART_COUNT" in os.environ:
        most = max(count, int(os.environ.get("TORCHELASTIC_MAX_RESTARTS", 0)))
        os.environ.update(
            TORCHELASTIC_RESTART_COUNT=str(count), TORCHELASTIC_MAX_RESTARTS=str(most)
        )
    if count and "SLURM_JOB_ID" in os.environ:
        os.environ["SLURM_RESTART_COUNT"] = str(count)


def _serve_store(port: int) -> None:
    """As torchrun does, for a script that keeps something there."""
    before = threads.all_ids()
    _kept.append(dist.TCPStore("127.0.0.1", port, is_master=True, wait_for_workers=False))
    threads.ours |= threads.all_ids() - before


def start_rank(join: Message, words: list[str], descriptors: list[int]) -> Start:
    """For one that no launcher has started."""
    (join["leash"],) = descriptors
    os.set_inheritable(join["leash"], False)
    os.environ.update(variables := join["variables"])
    if "SLURM_PROCID" in variables:
        os.environ["PATH"] = f"{join['stand_ins']}:{os.environ.get('PATH', os.defpath)}"
    if join["rank"] == 0 and variables["TORCHELASTIC_USE_AGENT_STORE"] == "True":
        _serve_store(int(variables["MASTER_PORT"]))
    del sys.path[0]
    return Start([words[0], *join["arguments"]], words[-1])


def _take_descriptors(join: Message, given: list[int], numbers: list[int]) -> None:
    def moved(descriptor: int) -> int:
        new = fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, max([2, *numbers]) + 1)
        os.close(descriptor)
        return new

    requests, answers, output, leash, *theirs = map(moved, (*join["pipes"], 1, *given))
    join.update(pipes=(requests, answers), leash=leash)
    copy_output_to(output)
    for descriptor, number in zip(theirs, numbers, strict=True):
        os.dup2(descriptor, number)
        os.close(descriptor)
    sys.stdin = sys.__stdin__ = open(0, closefd=False)  # type: ignore[misc]  # noqa: SIM115


def take_over(join: Message, descriptors: list[int]) -> Start:
    """From a proxy, which door/sitecustomize.py describes."""
    process = marshal.loads(join["process"])
    _take_descriptors(join, descriptors, process["descriptors"])
    os.environb.clear()
    os.environb.update(process["environment"])
    node.hide_real_gpus()
    if join["is_alone"]:
        os.environ.update({name: "1" for name in _SIZES.split() if name in os.environ})
    os.chdir(process["folder"])
    os.umask(process["mask"])
    sys.executable, sys.orig_argv = process["executable"], process["words"]
    sys.path[:] = process["path"]
    argv = process["argv"]
    target = sys.orig_argv[-len(argv)]
    if argv[0] in ("-m", "-c"):
        target = re.sub(rf"^-[a-zA-Z]*?{argv[0][1]}", "", target)  # as in -mtrain
    return Start(argv, target, process["has_safe_path"])
