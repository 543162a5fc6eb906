"""Tells when the host has waited for the NCCL calls that it had only queued."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

from ....base import node
from ....c10d.work import stream
from .. import events


def _after_comparing_shapes(call: Callable[[], Any], *_: Any, **__: Any) -> None:
    call()
    stream.wait()


def _after_rebuilding_buckets(call: Callable[[], Any], *_: Any) -> None:
    if call():
        stream.wait()


def observe_streams() -> None:
    stream.after_wait.append(lambda: events.tell("stream", False, time=time.monotonic()))
    if node.is_pretending:
        # DDP's C++ reads the results of these calls on the host, where the pretence cannot see it.
        events.observe("torch.distributed._verify_params_across_processes", _after_comparing_shapes)
        events.observe("torch.distributed.Reducer._rebuild_buckets", _after_rebuilding_buckets)
