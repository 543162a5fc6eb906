"""For a script that starts its own ranks with torch.multiprocessing.spawn.

Rank 0 runs it as the parent, and then takes the first child's part too. The other ranks are the
other children: they get what multiprocessing would send them, through the store.
"""

from __future__ import annotations

import io
import multiprocessing.context
import multiprocessing.reduction
import multiprocessing.spawn
import os
import pickle
import types
from typing import Any

import torch.distributed as dist

from ...base import node, patches
from ...base.channel import Message
from ...gpus import pretence
from ...rank import life, world
from ...rank.place import Place


class _Descriptor:
    """One of the parent's, such as a queue's pipe, which a child opens again."""

    def __init__(self, number: int) -> None:
        self._path = f"/proc/{os.getpid()}/fd/{os.dup(number)}"

    def detach(self) -> int:
        return os.open(self._path, os.O_RDWR)


def _pack(*values: Any) -> bytes:
    starter: Any = types.SimpleNamespace(duplicate_for_child=int, DupFd=_Descriptor)
    multiprocessing.context.set_spawning_popen(starter)
    file = io.BytesIO()
    try:
        for value in values:
            multiprocessing.reduction.dump(value, file)
    finally:
        multiprocessing.context.set_spawning_popen(None)
    return file.getvalue()


class Spawning:
    def __init__(self, place: Place, known: Message | None) -> None:
        """`known` is what earlier runs have learnt of how the script spawns."""
        self._rank, self._world, self._seed = place.rank, place.world, place.seed
        self._known, self._store = known, world.current.store
        self.rounds = 0
        patches.put("torch.multiprocessing.spawn", {"start_processes": self._spawn})

    def _spawn(
        self, fn: Any, args: Any = (), nprocs: int = 1, join: bool = True, *_: Any, **__: Any
    ) -> Any:
        if nprocs == 0 or pretence.looks:
            pretence.ask(device="cuda")
        # One for each GPU is as many as the case has ranks.
        due = {} if node.is_pretending and nprocs == self._world else {"ranks": int(nprocs)}
        if self._known is None or (due and not self._known):
            pretence.tell({"learnt": {"spawns": due}})
        if nprocs != self._world:
            raise RuntimeError(
                f"the script spawns {nprocs} ranks here and {self._world} elsewhere, "
                "which rankcheck cannot follow"
            )
        prepared = multiprocessing.spawn.get_preparation_data("SpawnProcess")
        self._store.set(f"spawn/{self.rounds}", _pack(dict(os.environ), prepared, (fn, args)))
        self._be_child(fn, args)
        self._store.wait([f"spawn/{self.rounds - 1}/{rank}" for rank in range(self._world)])
        return None if join else types.SimpleNamespace(join=lambda *_, **__: True, pids=list)

    def _be_child(self, fn: Any, args: Any) -> None:
        life.seed_generators(self._seed)
        try:
            fn(self._rank, *args)
        except SystemExit as exit:
            if exit.code:
                raise
        if dist.is_initialized():
            dist.destroy_process_group()
        self._store.set(f"spawn/{self.rounds}/{self._rank}", "done")
        self.rounds += 1

    def serve(self) -> None:
        """On the ranks after the first."""
        while packed := self._store.get(f"spawn/{self.rounds}"):
            file = io.BytesIO(packed)
            os.environ.update(pickle.load(file))
            multiprocessing.spawn.prepare(pickle.load(file))
            self._be_child(*pickle.load(file))

    def dismiss(self) -> None:
        self._store.set(f"spawn/{self.rounds}", "")
