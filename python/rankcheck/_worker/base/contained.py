"""What a contained process does itself, as harness/containment/entry.h does in C++."""

from __future__ import annotations

import ctypes
import errno
import os
import struct
import sys
import tempfile

from .channel import Message
from .loading import LoadError

_SET_SECCOMP, _FILTER_MODE, _SET_NO_NEW_PRIVS, _NEXT_RUN = 22, 2, 38, 0x72616E6B
_SEAT, _PLAIN_FOLDER, _SNAPSHOT = 0x73656174, 0x64617461, 0x736E6170
_INSTRUCTION_BYTES = 8

_prctl = ctypes.CDLL(None, use_errno=True).prctl
_prctl.argtypes = ctypes.c_int, *[ctypes.c_void_p] * 4
_folder_at_entry = ""


def enter(invitation: Message) -> None:
    """From here on, this process and all that it starts are contained."""
    global _folder_at_entry
    try:
        with open(invitation["ask"], "w") as ask:
            print(os.getpid(), file=ask)
        with open(invitation["answer"]) as answers:
            answer = answers.readline().strip()
    except OSError as error:
        raise LoadError(f"rankcheck cannot trace this interpreter ({error})") from None
    if answer == "untraced":
        return
    if answer != "traced":
        raise LoadError(answer)
    code = ctypes.create_string_buffer(invitation["filter"])
    program = struct.pack("HP", len(code) // _INSTRUCTION_BYTES, ctypes.addressof(code))
    if _prctl(_SET_NO_NEW_PRIVS, 1, 0, 0, 0) or _prctl(_SET_SECCOMP, _FILTER_MODE, program, 0, 0):
        raise LoadError(f"this system refuses a seccomp filter ({os.strerror(ctypes.get_errno())})")
    os.environ["TMPDIR"] = tempfile.tempdir = invitation["tmp"]
    sys.dont_write_bytecode = True  # It would only be thrown away.
    _folder_at_entry = os.getcwd()


def is_plain(folder: str | bytes) -> bool:
    """As harness/containment/plain_folders.h has it."""
    return bool(_prctl(_PLAIN_FOLDER, os.fsencode(folder) or b".", 0, 0, 0) == 0)


def _ask_of_snapshots(request: int, number: int = 0) -> bool:
    """As harness/containment/snapshots.h has them. False if it is to be asked again."""
    return bool(_prctl(_SNAPSHOT, request, number, 0, 0) == 0 or ctypes.get_errno() != errno.EAGAIN)


def follow_to_snapshot(number: int) -> None:
    _ask_of_snapshots(0, number)


def take_snapshot(number: int) -> bool:
    return _ask_of_snapshots(1, number)


def let_others_go_first() -> bool:
    return _ask_of_snapshots(2)


def take_seat(number: int) -> None:
    """Moves this process alone to a view that the harness has offered."""
    _prctl(_SEAT, number, 0, 0, 0)


def begin_next_run() -> None:
    """Moves a contained rank to the disk of its pool's next run."""
    if _folder_at_entry:
        _prctl(_NEXT_RUN, 0, 0, 0, 0)
        # The last run may have moved to a folder that has gone with its disk.
        os.chdir(_folder_at_entry)
