"""A sampler's world size and rank: as given, or else the process group's, or else a launcher's."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import torch.distributed as dist

# From the launcher that the others may start, to the one that may start the others.
_LAUNCHERS = [
    ("WORLD_SIZE", "RANK"),
    ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"),
    ("PMI_SIZE", "PMI_RANK"),
    # Not SLURM_NTASKS, which a batch script has too, although it is one process.
    ("SLURM_STEP_NUM_TASKS", "SLURM_PROCID"),
]
_ADVICE = "Correct the variables, make the process group first, or pass num_replicas and rank."


class Place(NamedTuple):
    world: int
    rank: int


class HalfLaunched(ValueError):
    """A launcher's variable is missing. A process group may yet make up for it."""


def _variable(name: str, least: int) -> int | None:
    if not (text := os.environ.get(name, "").strip()):
        return None
    with suppress(ValueError):
        if int(text) >= least:
            return int(text)
    raise ValueError(f"{name} is {text!r}, and must be an integer from {least} up. {_ADVICE}")


def _launchers() -> list[tuple[str, str]]:
    """Those that have left a variable here. Under `srun --pty`, the tasks are not this program."""
    *others, slurm = _LAUNCHERS
    found = [names for names in others if any(map(os.environ.get, names))]
    is_task = os.environ.get(slurm[0]) and not os.environ.get("SLURM_PTY_PORT")
    return [*found, slurm] if is_task else found


def _launched(world: int | None, rank: int | None) -> Place | None:
    """Fills in what was not given."""
    if not (launchers := _launchers()):
        return None
    (world_name, rank_name), *outer = launchers
    if world is None and (world := _variable(world_name, 1)) is None:
        raise HalfLaunched(f"{rank_name} is set, but {world_name} is not. {_ADVICE}")
    if rank is not None:
        return Place(world, rank)
    if not os.environ.get(rank_name):
        # Job scripts export a WORLD_SIZE, and leave the ranks to the launcher.
        size = _variable(world_name, 1)
        rank_name = next((name for of, name in outer if _variable(of, 1) == size), rank_name)
    if (rank := _variable(rank_name, 0)) is None and world > 1:
        raise HalfLaunched(f"{world_name} is set, but {rank_name} is not. {_ADVICE}")
    if rank and rank >= world:
        raise ValueError(f"{rank_name} is {rank}, but the world size is {world}. {_ADVICE}")
    return Place(world, rank or 0)


class _Default:
    """An attribute that is worked out each time, until it is assigned to."""

    def __init__(self, compute: Callable[[Any], int]) -> None:
        self._compute = compute

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else self._compute(instance)


def default(compute: Callable[[Any], int]) -> Any:
    return _Default(compute)


class Placed:
    """What was not given stays open until there is a process group, which then settles it."""

    num_replicas: int = default(lambda self: self._place().world)
    rank: int = default(lambda self: self._place().rank)
    _launch: Place | None = None
    _alone_in: int | None = None  # The process that last looked for a launcher.

    def _is_placed(self) -> bool:
        return "num_replicas" in vars(self) and "rank" in vars(self)

    def _place(self) -> Place:
        world, rank = vars(self).get("num_replicas"), vars(self).get("rank")
        if world == 1 and rank is None:
            rank = 0
        if world is not None and rank is not None:
            return Place(world, rank)
        if dist.is_available() and dist.is_initialized():
            self.num_replicas = dist.get_world_size() if world is None else world
            self.rank = dist.get_rank() if rank is None else rank
            return Place(self.num_replicas, self.rank)
        # A spawned process may have other variables than the one that found none.
        if self._launch is None and self._alone_in != os.getpid():
            self._launch, self._alone_in = _launched(world, rank), os.getpid()
        found = self._launch or Place(1, 0)
        return Place(found.world if world is None else world, found.rank if rank is None else rank)
