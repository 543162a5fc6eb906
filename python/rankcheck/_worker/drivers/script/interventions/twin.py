"""Takes chance out of augmentation and dropout: all ranks draw the same, for every batch.

A data set that only makes up random samples then gives one batch over and over.
"""

from __future__ import annotations

import random
import sys
from typing import Any

import torch

from ....base import patches, table
from ....rank.life import seed_generators
from ..observers import Observers, digests
from . import Intervention


def _reseed(*owners: Any) -> None:
    """The global generators, and those that these objects hold."""
    seed_generators(0)
    numpy = sys.modules.get("numpy.random")
    of_numpy = (numpy.RandomState, numpy.Generator) if numpy else ()
    for each in digests.found_in(owners, (torch.Generator, random.Random, *of_numpy)):
        if hasattr(each, "bit_generator"):
            each.bit_generator.state = type(each.bit_generator)(0).state
        elif isinstance(each, torch.Generator):
            each.manual_seed(0)
        else:
            each.seed(0)


def arm(twin: Intervention, observers: Observers) -> None:
    twin.fire()
    observers.loaders.after.append(_reseed)
    observers.training.forwards.before.append(_reseed)
    # This runs in a loader's workers too.
    patches.observe(
        f"{table.FETCH}._MapDatasetFetcher.fetch",
        lambda _, fetcher, *__: _reseed(fetcher.dataset, fetcher.collate_fn),
        table.BATCHES,
    )
