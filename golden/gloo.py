"""Gets the answers of cases from real Gloo processes."""

import multiprocessing
import os
import pickle
import tempfile
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist

from .fixture import Case, Data

_TIMEOUT = timedelta(minutes=2)


def exchange(own: torch.Tensor, group: dist.ProcessGroup) -> list[torch.Tensor]:
    """Every member's tensor, whatever their row counts."""
    counts = [torch.zeros(1, dtype=torch.int64) for _ in range(group.size())]
    dist.all_gather(counts, torch.tensor([len(own)]), group=group)
    parts = []
    for member, count in enumerate(counts):
        part = own.new_zeros(int(count), *own.shape[1:])
        if member == group.rank():
            part.copy_(own)
        dist.broadcast(part, dist.get_global_rank(group, member), group=group)
        parts.append(part)
    return parts


def _run_rank(cases: Sequence[Case], rank: int, world: int, folder: Path) -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    store = dist.FileStore(str(folder / "store"), world)
    dist.init_process_group("gloo", store=store, rank=rank, world_size=world, timeout=_TIMEOUT)
    answers: list[Data | None] = []
    for case in cases:
        assert case.answer is not None
        members = case.data.get("group", range(world))
        group = dist.new_group(members, _TIMEOUT) if "group" in case.data else dist.group.WORLD
        answers.append(case.answer(group) if rank in members else None)
    (folder / f"rank-{rank}").write_bytes(pickle.dumps(answers))
    dist.barrier()


def _answer_in_world(cases: Sequence[Case], world: int, folder: Path) -> None:
    fork = multiprocessing.get_context("fork")
    ranks = [
        fork.Process(target=_run_rank, args=(cases, rank, world, folder), daemon=True)
        for rank in range(world)
    ]
    for process in ranks:
        process.start()
    for process in ranks:
        process.join()
    for rank, process in enumerate(ranks):
        if process.exitcode != 0:
            raise RuntimeError(f"rank {rank} of {world} ended with the status {process.exitcode}")
        answers = pickle.loads((folder / f"rank-{rank}").read_bytes())
        for case, found in zip(cases, answers, strict=True):
            case.expected.append(found)


def answer(cases: Sequence[Case]) -> None:
    """Fills in `expected` wherever a case needs a process group for it."""
    pending = [case for case in cases if case.answer is not None]
    for world in sorted({case.data["world"] for case in pending}):
        with tempfile.TemporaryDirectory(prefix="rankcheck-golden-") as folder:
            _answer_in_world([c for c in pending if c.data["world"] == world], world, Path(folder))
