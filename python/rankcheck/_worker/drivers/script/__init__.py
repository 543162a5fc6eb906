"""Runs a script's Python processes. Their observers tell the harness what they see, as it happens.

properties/script/events.h describes the events.
"""

from __future__ import annotations

import os
import sys
from typing import NoReturn

import torch

from ... import libraries
from ...base import node, where
from ...base.channel import Message
from ...door import _rankcheck_door as door
from ...gpus import adapters
from ...libraries import foreign
from . import interventions, main, process
from .observers import clocks, forwards
from .program import Program, keep_operators
from .settings import Settings

PRELOAD = ("torch._dynamo", "numpy.random", "runpy", *interventions.MODULES)


def prepare() -> None:
    forwards.watch_modules()
    # Each rank's init_process_group would do so, and copy the pages of all that these caches hold.
    getattr(sys.modules.get("torch._dynamo.trace_rules"), "clear_lru_cache", lambda: None)()
    foreign.learn()
    where.learn_modules()  # before containment, under which each look at a file stops the process
    keep_operators()


class Driver:
    def __init__(self, name: str, arguments: Message) -> None:
        self._name, self._settings = name, Settings(arguments.get("set", {}))
        self.subject = None
        self.description: Message = {"identity": door.identity(torch.__file__)}
        if not arguments.get("is_command"):
            where.own(file := main.find(name))
            self._settings.require_found_in(file)
            self.description["command"] = [sys.executable, *main.words_for(name)]
        where.prefers_users = node.hides_real_gpus = True
        os.environ.pop(node.VISIBLE, None)
        node.hide_real_gpus()
        adapters.compile_eagerly()
        process.copy_output()
        clocks.install()
        libraries.install()

    def serve(self, join: Message, descriptors: list[int]) -> NoReturn:
        if "process" in join:
            start = process.take_over(join, descriptors)
        else:
            start = process.start_rank(join, main.words_for(self._name), descriptors)
        Program(join, self._settings).run(start)
