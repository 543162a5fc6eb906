"""Has the run's files kept as they stand after some rounds, and at each change on the way there.

Within those rounds the other ranks let rank 0 write first. Whatever it does not wait for is then
missing from some snapshot, as it would be after a crash beside a slow rank.
"""

from __future__ import annotations

import time
from collections.abc import Callable

from ....base import contained
from ....rank import world
from .. import events
from ..observers import Observers
from ..observers.files import BELOW_PYTHON, Use
from . import Intervention

_PAUSE = 0.004
_LAGS_IN_A_ROUND = 2


def _wait_for(is_done: Callable[[], bool]) -> None:
    events.tell("pause")
    while not is_done():
        time.sleep(_PAUSE)


def arm(snapshot: Intervention, observers: Observers) -> None:
    rounds, steps = snapshot.point["rounds"], observers.training.steps
    lags = 0

    def take(number: int) -> None:
        nonlocal lags
        lags = 0
        if number in rounds:
            snapshot.fire()
            _wait_for(lambda: contained.take_snapshot(number))

    def begin_round(number: int) -> None:
        nonlocal lags
        take(number)
        if number + 1 in rounds and snapshot.point["follows"]:
            lags = _LAGS_IN_A_ROUND * (world.current.rank > 0)
            contained.follow_to_snapshot(number + 1)

    def lag(use: Use) -> None:
        nonlocal lags
        if lags > 0 and use.use in ("open", "make") and not use.line.endswith(BELOW_PYTHON):
            lags -= 1
            _wait_for(contained.let_others_go_first)

    steps.round_begun.append(begin_round)
    observers.files.before.append(lag)
    observers.before_end.append(lambda: take(steps.rounds))
