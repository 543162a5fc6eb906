"""Runs the subjects of NCCL's rules on real NCCL, with three ranks that share one GPU.

NCCL refuses two ranks of one host on a GPU, so each rank claims a host of its own, and they talk
through loopback. The due outcomes are those of torch's old engine.
"""

import itertools
import multiprocessing
import os
import queue
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import breaking
import keeping
import nccl
import torch
import torch.distributed as dist

WORLD = 3
SECONDS_TO_CONNECT, SECONDS_OF_A_HANG = 90, 20
CONNECTED, ENDS, RAISES, HANGS, WRONG = "connected", "ends", "raises", "hangs", "gives wrong data"
BREACHES = {
    RAISES: "A1 A2 A7 A8 A9 A11 A12 A14 A15 A16 A18 A19 M6 P2 P4 P10 W7",
    HANGS: "M1 M5 M12 M13 P5 P6 P8 P9",
    ENDS: "A4 A5 A6 A17 M4 P1",
}
# NCCL's buffers hide these breaches in a small tensor.
HANG_IF_LARGE, LARGE = ("M10", "P3"), 1 << 24


@dataclass
class Trial:
    calls: Callable[[int], object]
    due: str
    hosts: int = WORLD


def breaks_at_length(rule: str, rank: int) -> None:
    breaking.ones = lambda count: torch.ones(count * LARGE, device="cuda")
    breaking.BREAKING[rule](rank)


TRIALS = {
    **{
        f"breaks {rule}": Trial(breaking.BREAKING[rule], due, 1 if rule == "M6" else WORLD)
        for due, rules in BREACHES.items()
        for rule in rules.split()
    },
    **{f"breaks {rule}": Trial(partial(breaks_at_length, rule), HANGS) for rule in HANG_IF_LARGE},
    **{
        f"keeps {rule}": Trial(calls, ENDS)
        for rule, calls in keeping.KEEPING["old"].items()
        if rule != "M7"  # needs a GPU for each rank
    },
    **{
        f"keeps {run.__name__}": Trial(lambda rank, run=run: run(rank, WORLD), ENDS)
        for run in nccl.PROGRAMS
    },
}


def run_rank(trial: Trial, rank: int, folder: Path, said: Any) -> None:
    os.environ.update(NCCL_HOSTID=f"host{rank % trial.hosts}", NCCL_NET_PLUGIN="none")
    os.environ.update(NCCL_SOCKET_IFNAME="lo", GLOO_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1")
    initialise, count = dist.init_process_group, itertools.count()

    def join(backend: str, **options: Any) -> None:
        if dist.is_initialized():
            torch.cuda.synchronize()
            dist.destroy_process_group()
        initialise(backend, (folder / str(next(count))).as_uri(), None, WORLD, rank, **options)

    def total() -> float:
        value = torch.full((1,), 10.0**rank, device="cuda")
        dist.all_reduce(value)
        torch.cuda.synchronize()
        return value.item()

    dist.init_process_group = join
    try:
        torch.cuda.set_device(0)
        join("nccl")
        due = total()
        said.put(CONNECTED)
        trial.calls(rank)
        said.put(ENDS if total() == due else WRONG)
    except Exception as error:
        said.put(f"{RAISES} {type(error).__name__}: {' '.join(str(error).split())[:200]}")
    # A rank that left would end its peers' waits.
    multiprocessing.Event().wait()


def outcome(name: str) -> str:
    context = multiprocessing.get_context("fork")
    said = context.Queue()
    with tempfile.TemporaryDirectory() as folder:
        ranks = [
            context.Process(target=run_rank, args=(TRIALS[name], rank, Path(folder), said))
            for rank in range(WORLD)
        ]
        for rank in ranks:
            rank.start()
        heard: list[str] = []
        try:
            while heard.count(ENDS) < WORLD and set(heard) <= {CONNECTED, ENDS}:
                connected = heard.count(CONNECTED) == WORLD
                seconds = SECONDS_OF_A_HANG if connected else SECONDS_TO_CONNECT
                heard.append(said.get(timeout=seconds))
            return heard[-1]
        except queue.Empty:
            crashed = [rank.exitcode for rank in ranks if rank.exitcode]
            return f"crashes {crashed}" if crashed else HANGS if connected else "does not connect"
        finally:
            for rank in ranks:
                rank.kill()
                rank.join()


def main() -> int:
    differing = 0
    with ProcessPoolExecutor(5) as pool:
        for (name, trial), found in zip(TRIALS.items(), pool.map(outcome, TRIALS), strict=True):
            is_due = found.startswith(trial.due)
            differing += not is_due
            print(f"{name:24} {found}" + ("" if is_due else f"  DUE: {trial.due}"), flush=True)
    print(f"NCCL {'.'.join(map(str, torch.cuda.nccl.version()))}:", end=" ")
    print(f"{differing} of {len(TRIALS)} trials differ")
    return 1 if differing else 0


if __name__ == "__main__":
    sys.exit(main())
