"""A sound collective that takes its world size from the launcher, as it is imported."""

import os

from sound import reduce_copy
from torch import Tensor

WORLD = int(os.environ["WORLD_SIZE"])


def mean_by_the_launchers_world(x: Tensor) -> Tensor:
    return reduce_copy(x) / WORLD
