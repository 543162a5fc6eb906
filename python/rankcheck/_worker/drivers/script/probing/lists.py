"""Guesses which members of a longer list a rank has, as when each numbers its experts from 0."""

from __future__ import annotations

import collections
import re
from collections.abc import Iterable, Set

_NUMBER = re.compile(r"(?<![^.])\d+(?=\.)")


def _lists_in(names: Iterable[str]) -> dict[str, set[int]]:
    """The numbers that follow each start of a name."""
    lists = collections.defaultdict(set)
    for name in names:
        for number in _NUMBER.finditer(name):
            lists[name[: number.start()]].add(int(number[0]))
    return lists


def members(own: Set[str], whole: Set[str], rank: int) -> dict[str, list[str]]:
    """For each name in a shortened list, the names that it may stand for, the likeliest first.

    There are none if the rank lacks other weights too, as a pipeline's stage does.
    """
    ours, theirs = _lists_in(own), _lists_in(whole)
    shortened = [
        start
        for start, numbers in ours.items()
        if numbers == {*range(len(numbers))}
        and numbers < theirs.get(start, set())
        and len(theirs[start]) % len(numbers) == 0
    ]
    found = {}
    for start in shortened:
        count, total = len(ours[start]), len(theirs[start])
        for name in (each for each in own if each.startswith(start)):
            number, _, rest = name.removeprefix(start).partition(".")
            if number.isdecimal():
                first = int(number) + rank * count
                found[name] = [f"{start}{(first + more) % total}.{rest}" for more in range(total)]
    return found if whole <= {*own}.union(*found.values()) else {}
