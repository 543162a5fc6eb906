"""Finds what some of a data set's samples have in common, and others lack."""

from __future__ import annotations

import collections
import contextlib
import random
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import torch

from ..observers import digests

_MOST_SAMPLES = 256
_DEEPEST = 4
# A part with more values than a batch of each could be made for is no label.
_LEAST_ALIKE = 2
_EMPTY = "empty"


def _value_of(part: Any) -> object:
    """What it has throughout; None if that is nothing."""
    if not isinstance(part, torch.Tensor) and hasattr(part, "__array_interface__"):
        part = (
            torch.tensor(part)
            if getattr(part, "dtype", None) is not None and part.dtype.kind in "biuf"
            else 0
        )
    if isinstance(part, list | tuple) and all(isinstance(each, int | float) for each in part):
        part = torch.tensor(part)
    if isinstance(part, torch.Tensor):
        if part.numel() == 0:
            return _EMPTY
        first = part.flatten()[0]
        part = first.item() if bool(((part == first) | (part != part)).all()) else None
    if isinstance(part, float):
        return "NaN" if part != part else int(part) if part.is_integer() else None
    return part if isinstance(part, int | str) else None


def _parts(sample: Any, path: str, depth: int = 0) -> Iterator[tuple[str, object]]:
    is_record = isinstance(sample, list | tuple) and depth == 0
    if sample is None:
        yield path, "None"
    elif isinstance(sample, Mapping) and depth < _DEEPEST:
        for key, part in sample.items():
            yield from _parts(part, f"{path}[{key!r}]", depth + 1)
        yield f"{path}.keys()", str(sorted(map(str, sample)))
    elif is_record or (isinstance(sample, tuple) and sample and depth < _DEEPEST):
        for index, part in enumerate(sample):
            yield from _parts(part, f"{path}[{index}]", depth + 1)
    elif (value := _value_of(sample)) is not None:
        yield path, value
    elif not isinstance(sample, torch.Tensor) and depth < _DEEPEST:
        for name, part in getattr(sample, "__dict__", {}).items():
            yield from _parts(part, f"{path}.{name}", depth + 1)


@contextlib.contextmanager
def _generators_kept() -> Iterator[None]:
    """Ranks may rely on drawing alike, and a sample may be augmented."""
    numpy = sys.modules.get("numpy.random")
    states = torch.get_rng_state(), random.getstate(), numpy and numpy.get_state()
    try:
        yield
    finally:
        torch.set_rng_state(states[0])
        random.setstate(states[1])
        if numpy:
            numpy.set_state(states[2])


def traits_of(dataset: Any) -> dict[str, list[int]]:
    """The samples that have each, such as "sample[1] is 0". The least usual values come first."""
    indices = range(0, len(dataset), len(dataset) // _MOST_SAMPLES + 1)
    found: dict[str, dict[Any, list[int]]] = collections.defaultdict(dict)
    with _generators_kept():
        for index in indices:
            sample = dataset[index]
            with digests.unseen():
                for path, value in _parts(sample, "sample"):
                    found[path].setdefault(value, []).append(index)
    ranked = []
    for path, values in found.items():
        some = [x for x, own in values.items() if _LEAST_ALIKE <= len(own) < len(indices)]
        # Nothing, a mask that is off, or a label to ignore; then each end of a range of labels.
        some.sort(key=lambda x: (x not in (_EMPTY, "None", "NaN"), isinstance(x, str), x))
        for place, value in enumerate(some[:1] + some[:0:-1]):
            ranked.append((place, f"{path} is {value}", values[value]))
    return {name: own for _, name, own in sorted(ranked, key=lambda each: each[0])}
