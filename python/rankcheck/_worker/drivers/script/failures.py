"""What a process's error says beyond itself."""

from __future__ import annotations

import os
import re
import sys
import traceback

from ...base.channel import Message
from ...rank import ending


def cause_of(error: BaseException | None) -> BaseException | None:
    """None if it has ended well. Launchers and decorators catch an error, print it, and exit."""
    if not isinstance(error, SystemExit):
        return error
    if error.code in (None, 0):
        return None
    is_bare = isinstance(error.code, int) and isinstance(error.__context__, Exception)
    return error.__context__ if is_bare else error


def exit_code(error: BaseException | None) -> int:
    """Also prints what Python would."""
    code = error.code if isinstance(error, SystemExit) else error
    if isinstance(code, BaseException):
        traceback.print_exception(code)
    elif not isinstance(code, int | None):
        print(code, file=sys.stderr)
    return code or 0 if isinstance(code, int | None) else 1


def scheduler_wanted(error: BaseException) -> str | None:
    """SLURM or OMPI, if the code that has failed names a variable of theirs that is not set."""
    codes = (frame.f_code for frame, _ in traceback.walk_tb(error.__traceback__))
    words = (each for code in codes for each in code.co_consts)
    for word in () if isinstance(error, ImportError) else (*error.args, *words):
        found = re.match("(SLURM|OMPI)_[A-Z_]*$", word) if isinstance(word, str) else None
        if found and not any(name.startswith(found[1]) for name in os.environ):
            return found[1]
    return None


def describe(error: BaseException, has_joined: bool) -> Message:
    described = ending.describe(error)
    if isinstance(error, SystemExit) and not isinstance(error.code, int) and not has_joined:
        described["last_words"] = described["message"]  # which Python prints only as it exits
    if isinstance(error, ImportError | SyntaxError) and not has_joined:
        advice = f"\nIt ran on {sys.executable}; --python chooses another interpreter."
        described["cannot_start"] = (
            f"{described['error']}: {described['message']}\n{described.get('traceback', '')}"
            f"{advice if isinstance(error, ImportError) else ''}"
        )
    return described
