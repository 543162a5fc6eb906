"""Describes the error with which a rank's task has ended."""

from __future__ import annotations

import re
import sys
from typing import Any

from ..base import node, patches, table, where
from ..base.channel import Message
from ..gpus import limits


def _cause(error: BaseException) -> Message:
    if carried := getattr(error, "rankcheck_cause", None):
        return dict(carried)
    try:
        text = str(error).encode(errors="replace").decode()
    except Exception:
        text = ""
    # Addresses and process ids would make two runs' reports differ.
    text = re.sub(r" at 0x[0-9a-f]+(?=>)| \(pid(\(s\))? [\d, ]+\)", "", text[:2000])
    return {"error": type(error).__name__, "message": text.strip(), "where": where.raised(error)}


def describe(error: BaseException) -> Message:
    if where.is_own_lack(error):
        patches.lose(table.RUN, f"its own code raised {patches.in_words(error)}")
    ending: Message = {"type": "raised", **_cause(error), "stack": where.stack_of(error)}
    ending["where"] = ending["where"] or where.raised(error)
    ending["result"] = getattr(error, "rankcheck_result", None)  # what a driver has to add
    if node.is_pretending and (what := limits.unpretended(error)):
        ending["unpretended"] = f"{what}, at {ending['where']}" if ending["where"] else what
    return {**ending, "deliberate": True} if where.is_deliberate(error) else ending


def _pack(call: Any, wrapper: Any, exc_info: Any = None, *_: Any, **__: Any) -> None:
    call()
    error: Any = (exc_info or sys.exc_info())[1]
    cause = _cause(error)
    wrapper.rankcheck_cause = {**cause, "message": f"{wrapper.where}: {cause['message']}"}


def _unpack(call: Any, wrapper: Any) -> None:
    try:
        call()
    except Exception as error:
        error.rankcheck_cause = wrapper.rankcheck_cause  # type: ignore[attr-defined]


def follow_workers_errors() -> None:
    """Torch raises a loader's worker's error anew in its rank, with the cause only as text."""
    patches.observe("torch._utils.ExceptionWrapper.__init__", _pack)
    patches.observe("torch._utils.ExceptionWrapper.reraise", _unpack)
