"""One rank: joins its group, then does task after task."""

from __future__ import annotations

import ctypes
import faulthandler
import functools
import os
import random
import re
import signal
import sys
from collections.abc import Callable
from typing import Any, NoReturn

import torch

from ..base import contained, node, source, where
from ..base.channel import Channel, Message
from ..base.imports import SlowImports
from ..base.lines import Lines
from ..base.loading import LoadError
from ..gpus import limits, pretence
from .place import Place


def seed_generators(seed: int) -> None:
    random.seed(seed)
    torch.default_generator.manual_seed(seed)
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed(seed)
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed(seed % 2**32)


def describe(error: BaseException) -> Message:
    try:
        text = str(error).encode(errors="replace").decode()
    except Exception:
        text = ""
    # Torch raises a worker's error again, with the traceback as its message.
    caught = re.match(
        r"Caught (\w+) (in DataLoader worker process \d+)\.\nOriginal (.*)", text, re.S
    )
    name = caught[1] if caught else type(error).__name__
    if caught:
        last = re.findall(r"^[\w.]+(?:: |$)(.*)", caught[3], re.M)
        text = f"{caught[2]}: {''.join(last[-1:])}"
    # Addresses and process ids would make two runs' reports differ.
    text = re.sub(r" at 0x[0-9a-f]+(?=>)| \(pid(\(s\))? [\d, ]+\)", "", text[:2000])
    ending: Message = {"type": "raised", "error": name, "message": text.strip()}
    ending["where"] = (caught and where.in_traceback(caught[3])) or where.raised(error)
    ending["result"] = getattr(error, "rankcheck_result", None)  # what a driver has to add
    if node.is_pretending and (what := limits.unpretended(error)):
        ending["unpretended"] = f"{what}, at {ending['where']}" if ending["where"] else what
    return {**ending, "deliberate": True} if where.is_deliberate(error) else ending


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
        return describe(error)


def serve(join: Message, get_driver: Callable[[], Any]) -> NoReturn:
    faulthandler.enable(2)
    faulthandler.register(signal.SIGUSR1, 2)
    channel = Channel.of_rank(join)
    try:
        place = Place(join, channel)
    except LoadError as error:
        channel.send({"type": "refused", "message": str(error)})
        os._exit(0)
    if join["may_need"]:
        SlowImports(channel)
        pretence.tell = lambda asked: channel.ask_and_stop({"type": "needs", "load": asked})

    @functools.cache
    def get_watched_driver() -> Any:
        driver = get_driver()
        Lines(source.own_codes(driver.subject))
        return driver

    def take(turn: Message, trace: bool, poison: bool) -> bool:
        """False if the rank is not fit for another."""
        contained.begin_next_run()
        seed_generators(turn["seed"])
        if node.is_pretending:
            node.set_current(node.own)
        place.link.begin(trace, poison)
        ending = _attempt(get_watched_driver, turn["task"], trace, place)
        if place.backend == "sim":
            ending = place.link.finish(ending)
        if Lines.current and (news := Lines.current.news()):
            ending["lines"] = news
        if place.is_worn_out():
            ending["retire"] = True
        channel.send(ending)
        return "retire" not in ending

    channel.send({"type": "ready"})
    while True:
        request = channel.receive()
        all(take(turn, request["trace"], request["poison"]) for turn in request["turns"])
        if "is_large" in request:
            # Or else each of many ranks would keep its share of what malloc has freed.
            ctypes.CDLL(None).malloc_trim(0)
