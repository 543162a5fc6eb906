"""Describes the error with which a rank's task has ended."""

from __future__ import annotations

import re
import sys
from typing import Any

from ..base import node, patches, table, where
from ..base.channel import Message
from ..gpus import limits

_MOST_CAUSES = 2
_HEAD, _TAIL = 250, 350


def _text_of(error: BaseException) -> str:
    try:
        text = str(error).encode(errors="replace").decode()
    except Exception:
        text = ""
    # Addresses and process ids would make two runs' reports differ.
    text = re.sub(r" at 0x[0-9a-f]+(?=>)| \(pid(\(s\))? [\d, ]+\)", "", text).strip()
    # A long one often quotes another, at its end. A word is kept whole, since it may be a secret.
    if len(text) > _HEAD + _TAIL:
        head, tail = re.sub(r"\S+$", "", text[:_HEAD]), re.sub(r"^\S+", "", text[-_TAIL:])
        text = f"{head or text[:_HEAD]}...{tail}"
    return text


def _cause(error: BaseException) -> Message:
    if carried := getattr(error, "rankcheck_cause", None):
        return dict(carried)
    lines, later = [_text_of(error)], error
    for _ in range(_MOST_CAUSES):
        earlier = later.__cause__ or (None if later.__suppress_context__ else later.__context__)
        if earlier is None:
            break
        link = "caused by" if later.__cause__ else "while handling"
        place = f", at {line}" if (line := where.raised(earlier)) else ""
        lines.append(f"{link} {type(earlier).__name__}{place}: {_text_of(earlier)}")
        later = earlier
    message = "\n".join(filter(None, lines))
    return {"error": type(error).__name__, "message": message, "where": where.raised(error)}


def describe(error: BaseException) -> Message:
    if where.is_own_lack(error):
        patches.lose(table.RUN, f"its own code raised {patches.in_words(error)}")
    ending: Message = {"type": "raised", **_cause(error), "stack": where.stack_of(error)}
    ending["where"] = ending["where"] or where.raised(error)
    if where.prefers_users and not isinstance(error, SystemExit):
        ending["traceback"] = where.traceback_of(error)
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
