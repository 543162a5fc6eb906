"""One rank: takes its place, then does task after task."""

from __future__ import annotations

import ctypes
import faulthandler
import functools
import os
import sys
from collections.abc import Callable
from typing import Any, NoReturn

import torch

from ..base import contained, node, patches, source, unseeded, where
from ..base.channel import Channel, Message
from ..base.imports import SlowImports
from ..base.lines import Lines
from ..base.loading import LoadError
from ..gpus import generators, limits, pretence
from ..gpus.kernels import rows
from . import ending
from .place import Place


def seed_generators(seed: int) -> None:
    unseeded.seed(seed)
    torch.default_generator.manual_seed(seed)
    generators.start_from(seed)
    if not node.is_pretending and torch.cuda.is_initialized():
        torch.cuda.manual_seed(seed)
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed(seed % 2**32)


def _attempt(get_driver: Callable[[], Any], task: Message, trace: bool, place: Place) -> Message:
    try:
        driver = get_driver()
        if not trace:
            return {"type": "returned", "result": driver.run(task, place)}
        sys.setprofile(tracer := where.LastReturn())
        try:
            # A subject that has failed may have asked for a GPU in a way that is costly to watch.
            with pretence.watching():
                result = driver.run(task, place)
        finally:
            sys.setprofile(None)
        return {"type": "returned", "result": result, "where": tracer.line}
    except BaseException as error:
        return ending.describe(error)


class _Rank:
    def __init__(self, place: Place, get_driver: Callable[[], Any]) -> None:
        self._place, self._get_driver = place, get_driver
        self._pid = os.getpid()

    def ask(self, load: Message) -> NoReturn:
        if os.getpid() != self._pid:
            raise RuntimeError(
                "a loader's worker cannot be the first to ask for a GPU; add --device cuda"
            )
        self._place.channel.send_and_stop({"type": "needs", "load": load})

    def tell_of_loss(self, topic: str, cause: str) -> None:
        self._place.channel.send({"type": "blind", "topic": topic, "message": cause})

    @functools.cache  # noqa: B019 (there is one rank in a process)
    def _watched_driver(self) -> Any:
        driver = self._get_driver()
        Lines(source.own_codes(driver.subject))
        return driver

    def take(self, turn: Message, trace: bool, poison: bool) -> bool:
        """False if the rank is not fit for another."""
        place = self._place
        for loss in patches.lost.items():
            self.tell_of_loss(*loss)
        limits.tell_of_news(place.channel.send)
        place.seed, place.is_tracing = turn["seed"], trace
        seed_generators(place.seed)
        place.link.begin(trace, poison)
        contained.begin_next_run()
        if node.is_pretending:
            node.set_current(node.own)
        message = _attempt(self._watched_driver, turn["task"], trace, place)
        if place.backend == "sim":
            message = place.link.finish(message)
        if Lines.current and (news := Lines.current.news()):
            message["lines"] = news
        if place.is_worn_out():
            message["retire"] = True
        place.channel.send(message)
        return "retire" not in message


def show_stack_when_asked(join: Message) -> None:
    stacks = os.open(join["stack_file"], os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    faulthandler.enable(stacks)
    faulthandler.register(join["stack_signal"], stacks)


def serve(join: Message, get_driver: Callable[[], Any]) -> NoReturn:
    show_stack_when_asked(join)
    channel = Channel.of_rank(join)
    try:
        rows.add_users()
        rank = _Rank(Place(join, channel), get_driver)
    except LoadError as error:
        channel.send({"type": "refused", "message": str(error)})
        os._exit(0)
    if join["may_need"]:
        SlowImports(channel)
        pretence.tell = rank.ask
    patches.on_loss = rank.tell_of_loss
    channel.send({"type": "ready"})
    while True:
        request = channel.receive()
        all(rank.take(turn, request["trace"], request["poison"]) for turn in request["turns"])
        if "is_large" in request:
            # Or else each of many ranks would keep its share of what malloc has freed.
            ctypes.CDLL(None).malloc_trim(0)
