"""Takes chance out of augmentation and dropout: all ranks draw the same, for every batch.

A data set that only makes up random samples then gives one batch over and over.
"""

from __future__ import annotations

from ....base import patches, table
from ..observers import Observers
from ..probing.chance import reseed
from . import Intervention


def arm(twin: Intervention, observers: Observers) -> None:
    twin.fire()
    observers.loaders.after.append(reseed)
    observers.training.forwards.before.append(reseed)
    # This runs in a loader's workers too.
    patches.observe(
        f"{table.FETCH}._MapDatasetFetcher.fetch",
        lambda _, fetcher, *__: reseed(fetcher.dataset, fetcher.collate_fn),
        table.BATCHES,
    )
