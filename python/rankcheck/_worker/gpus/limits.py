"""Tells an error that only says that there is no real GPU from a fault of the subject's."""

from __future__ import annotations

import re
import traceback

from ..base import node, where

_NEED_HARDWARE = ("torch.cuda", "torch.utils.cpp_extension")
# A compiled kernel has no other way to say it, nor has a part of torch that sees no GPU.
_SPEAKS_OF_A_GPU = re.compile(r"\b(cuda|nvidia|nvcc|gpus?|drivers?|libcuda\w*)\b", re.IGNORECASE)


def unpretended(error: BaseException) -> str:
    """What the subject used that cannot be pretended; empty if the error is about nothing such."""
    if isinstance(error, node.DeviceError):
        return ""
    if kernel := getattr(error, "needs_gpu", ""):
        return f"the kernel {kernel}"
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    modules = [str(frame.f_globals.get("__name__")) for frame in frames]
    for frame, module in zip(frames, modules, strict=True):
        if module.startswith(_NEED_HARDWARE) and not module.startswith("torch.cuda.amp"):
            return f"{module}.{getattr(frame.f_code, 'co_qualname', frame.f_code.co_name)}"
    is_ours = modules[-1].startswith(__name__.partition(".")[0]) and "NCCL" in str(error)
    is_subjects = where.is_deliberate(error) and where.is_beside_subject(
        frames[-1].f_code.co_filename
    )
    may_be_kernel = isinstance(
        error, (RuntimeError, OSError, ImportError, AssertionError, ValueError)
    )
    if is_ours or is_subjects or not may_be_kernel or not _SPEAKS_OF_A_GPU.search(str(error)):
        return ""
    return f"code that says {str(error).splitlines()[0][:200]!r}"
