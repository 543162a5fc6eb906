"""Sorts timings of the collectives by what a plain copy between the two ranks took beside them."""

import math
import statistics
from collections.abc import Sequence

# Microseconds by peer and call, and then by bytes a rank.
Figures = dict[tuple[str, str], dict[int, float]]

# A machine whose plain copy varies less than this had no slow spell.
LEAST_SLOWDOWN = 1.5


def by_spell(rounds: Sequence[Figures], peer: str, size: int) -> dict[str, list[Figures]]:
    """The rounds in which the plain copy beside `peer` was fast, and those in which it was slow."""
    copies = [each[peer, "plain copy"][size] for each in rounds]
    fast, *_, slow = statistics.quantiles(copies, n=10, method="inclusive")
    border = math.sqrt(fast * slow) if slow >= LEAST_SLOWDOWN * fast else math.inf
    spells: dict[str, list[Figures]] = {"fast": [], "slow": []}
    for each, copy in zip(rounds, copies, strict=True):
        spells["slow" if copy > border else "fast"].append(each)
    return {name: found for name, found in spells.items() if found}
