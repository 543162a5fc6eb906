"""Has all ranks, and all runs, draw the same random numbers."""

from __future__ import annotations

import random
import sys
from typing import Any

import torch

from ....base import node, tensors
from ....gpus import generators
from ....rank.life import seed_generators
from ..observers import digests


def reseed(*owners: Any) -> None:
    """The global generators, and those that these objects hold."""
    seed_generators(0)
    for gpu in range(len(node.visible()) * node.is_pretending):
        generators.of(gpu).manual_seed(0)
    numpy = sys.modules.get("numpy.random")
    of_numpy = (numpy.RandomState, numpy.Generator) if numpy else ()
    for each in digests.found_in(owners, (torch.Generator, random.Random, *of_numpy)):
        if hasattr(each, "bit_generator"):
            each.bit_generator.state = type(each.bit_generator)(0).state
        elif isinstance(each, torch.Generator):
            each.manual_seed(0)
        else:
            each.seed(0)


def state() -> object:
    """It changes with each draw from one of torch's global generators."""
    with digests.unseen():
        own = tensors.read(torch.default_generator.get_state())
    return own, node.is_pretending and generators.of(node.thread.current).get_offset()
