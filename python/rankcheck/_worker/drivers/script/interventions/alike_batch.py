"""Makes one batch of a loader from samples of its data set that have one trait.

The point has the loader's `site`, the `batch` among all that it gives, and the number of the
`trait`: -1 is one sample over and over, and null leaves the batch as it is. For one process,
`indices` are the whole batch instead.
"""

from __future__ import annotations

import itertools
from typing import Any

from ....base import patches, table
from .. import events
from ..observers import Observers
from ..observers.loaders import samples_in, subsets_of
from ..probing import guard, moments, traits
from . import Intervention


def _positions(samples: list[int], dataset: Any) -> list[int]:
    """In this data set, which may be a part of the whole."""
    own = samples_in([*range(len(dataset))], subsets_of(dataset), len(dataset))
    places = {sample: place for place, sample in enumerate(own)}
    return [places[each] for each in samples if each in places]


def arm(alike: Intervention, observers: Observers) -> None:
    point, batches = alike.point, itertools.count()

    def choose(dataset: Any, due: list[int]) -> list[int]:
        if point.get("indices"):
            return _positions(point["indices"], dataset) or due
        chosen, name, count = due, "", 0
        if point["trait"] == -1:
            chosen, name = due[:1], "one sample over and over"
        elif point["trait"] is not None:
            found = [*traits.traits_of(dataset).items()]
            count = len(found)
            name, chosen = found[point["trait"]] if point["trait"] < count else ("", [])
        chosen = [*itertools.islice(itertools.cycle(chosen), len(due))]
        indices = samples_in(chosen, subsets_of(dataset), len(due))
        events.tell("alike", trait=name, traits=count, indices=indices)
        return chosen

    def draw(real: Any, iterator: Any) -> Any:
        due = real(iterator)
        is_it = observers.loaders.site_of(iterator) == point["site"] and isinstance(due, list)
        if not is_it or next(batches) != point["batch"]:
            return due
        chosen = due
        with guard():
            chosen = choose(iterator._dataset, due)
        if not chosen:
            alike.end()
        if chosen is not due:
            moments.fire(alike, observers)
        return chosen or due

    patches.wrap(f"{table.LOADER_ITERATOR}._next_index", draw)
