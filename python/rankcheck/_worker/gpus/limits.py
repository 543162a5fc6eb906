"""Tells an error that only says that there is no real GPU from a fault of the subject's.

It goes by where the error arose and by what was going on then, and never by its words.
"""

from __future__ import annotations

import os
import traceback

from ..base import node, where

_NEED_HARDWARE = ("torch.cuda", "torch.utils.cpp_extension")
_TOOLS = ("nvcc", "nvidia-smi")


def _has_met_the_pretence(error: BaseException, package: str) -> bool:
    """Whether a library raised it just after it had asked about a device.

    Torch is told that there is no GPU, and may then refuse. Any other library is told that there is
    one, and may then look for its driver.
    """
    if node.last_question is None or node.last_question[0] != package:
        return False
    if package != "torch":
        return isinstance(error, (RuntimeError, AssertionError, OSError, ImportError))
    codes = [frame.f_code for frame, _ in traceback.walk_tb(error.__traceback__)]
    return node.last_question[1] in codes[-2:] and isinstance(
        error, (RuntimeError, AssertionError, ValueError)
    )


def unpretended(error: BaseException) -> str:
    """What the subject used that cannot be pretended; empty if the error is about nothing such."""
    if isinstance(error, node.DeviceError):
        return ""
    if kernel := getattr(error, "needs_gpu", ""):
        return f"the kernel {kernel}"
    for frame, _ in traceback.walk_tb(error.__traceback__):
        module = str(frame.f_globals.get("__name__"))
        if module.startswith(_NEED_HARDWARE) and not module.startswith("torch.cuda.amp"):
            return f"{module}.{getattr(frame.f_code, 'co_qualname', frame.f_code.co_name)}"
    if isinstance(error, FileNotFoundError) and os.path.basename(str(error.filename)) in _TOOLS:
        return f"the program {error.filename}"
    frame, instruction = where.origin(error)
    file, package = frame.f_code.co_filename, str(frame.f_globals.get("__name__")).partition(".")[0]
    if instruction == "RAISE_VARARGS" or package == "ctypes":
        is_unpretended = (package == "ctypes" and isinstance(error, OSError)) or (
            not where.is_beside_subject(file) and _has_met_the_pretence(error, package)
        )
    elif isinstance(error, ImportError):
        is_unpretended = str(error.path).endswith(".so")  # which could not be loaded
    else:
        # Torch's functions come through our mode. Compiled code that is called in any other way
        # sees the tensors as they are, on the CPU, and has only this error to say so with.
        is_unpretended = (
            type(error) is RuntimeError and "CALL" in instruction and bool(where.shown(file))
        )
    return f"code that says {str(error).partition(chr(10))[0][:200]!r}" if is_unpretended else ""
