"""The two samplers."""

from collections.abc import Collection, Hashable, Sized
from types import SimpleNamespace
from typing import Any, Literal

import torch
import torch.utils.data

from rankcheck import _labels
from rankcheck._loader import native
from rankcheck._placed import default
from rankcheck._resumable import Resumable, integer


def _choice(name: str, value: str, *choices: str) -> int:
    """The number that C++ and a saved state know the choice by."""
    if value not in choices:
        raise ValueError(f"{name} is {value!r}, and must be one of: {', '.join(choices)}")
    return choices.index(value) + 1


# Some trainers look for torch's class, and shard a second time any sampler that is not one.
class DistributedSampler(Resumable[int], torch.utils.data.DistributedSampler[int]):
    """Deals the indices of `dataset` out to the ranks. Call `set_epoch` before each epoch.

    The indices are shuffled by `seed + epoch`, and padded to a multiple of the world size by
    wrapping round, or cut to one with `drop_last`. With `pad=False` each comes exactly once, and
    the ranks' lengths may differ by one.

    `order` is `python` (Lucid's), `torch` (torch's) or `indexed`, which needs no table and so has
    no limit of size. A state can be loaded on any world size.

    `num_replicas` and `rank` default to the process group's, even if that is made later. Until
    then they are those of the launcher's variables, or 1 and 0.
    """

    num_samples: int = default(lambda self: self._compiled().pass_size())
    total_size: int = default(
        lambda self: (
            self.num_samples * self.num_replicas
            if self.drop_last or self.pad
            else len(self.dataset)
        )
    )

    def __init__(
        self,
        dataset: Sized,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
        *,
        order: Literal["python", "torch", "indexed"] = "python",
        pad: bool = True,
    ) -> None:
        self.dataset: Any = dataset
        self.shuffle = shuffle
        self.seed = seed
        self.drop_last = drop_last
        self.order = order
        self.pad = pad
        self._set_up(num_replicas, rank)

    def _compiled(self) -> native.Sampler:
        return native.DistributedSampler(
            len(self.dataset),
            self.num_replicas,
            self.rank,
            bool(self.shuffle),
            integer("seed", self.seed, 2**64),
            bool(self.drop_last),
            bool(self.pad),
            _choice("order", self.order, "python", "torch", "indexed"),
        )


class StratifiedBatchSampler(Resumable[list[int]], torch.utils.data.Sampler[list[int]]):
    """Yields batches that hold every label, on every rank: a DataLoader's `batch_sampler`.

    Each group of labels is split between the ranks, and each batch is filled evenly from the
    groups. An `oversample` epoch is the fewest batches that draw all of a rank's share; an
    `undersample` epoch is the most that draw nothing twice, and at least one. The batches are
    Ignite's; `epoch_length="ignite"` takes its count of them too, which can be larger.

    `num_replicas` and `rank` have the defaults of DistributedSampler's. Raises ValueError if
    a batch can't hold every group, or a group can't reach every rank.
    """

    def __init__(
        self,
        labels: Collection[Hashable] | torch.Tensor,
        batch_size: int,
        strategy: Literal["oversample", "undersample"] = "oversample",
        num_replicas: int | None = None,
        rank: int | None = None,
        seed: int = 0,
        *,
        epoch_length: Literal["exact", "ignite"] = "exact",
    ) -> None:
        self._groups = _labels.group(labels)
        self.batch_size = batch_size
        self.strategy = strategy
        self.seed = seed
        self.epoch_length = epoch_length
        self._set_up(num_replicas, rank)

    def _compiled(self) -> native.Sampler:
        _choice("epoch_length", self.epoch_length, "exact", "ignite")
        return native.StratifiedBatchSampler(
            self._groups,
            integer("batch_size", self.batch_size),
            _choice("strategy", self.strategy, "oversample", "undersample"),
            self.num_replicas,
            self.rank,
            integer("seed", self.seed, 2**64),
            self.epoch_length == "ignite",
        )

    @property
    def sampler(self) -> Any:
        """Where trainers look for `set_epoch`, as torch's BatchSampler keeps its sampler there."""
        # Not `self`: code that unwraps samplers until it finds the innermost would never stop.
        return self.__dict__.get("sampler", SimpleNamespace(set_epoch=self.set_epoch))

    @sampler.setter
    def sampler(self, sampler: Any) -> None:
        """Leaves a subclass free to keep a sampler of its own under this name."""
        self.__dict__["sampler"] = sampler

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_groups": self._groups.numbers()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _groups=native.Groups.of_uint32(state["_groups"]))


# Pickles name a class by its module, and the public name is the one that lasts.
DistributedSampler.__module__ = StratifiedBatchSampler.__module__ = "rankcheck"
