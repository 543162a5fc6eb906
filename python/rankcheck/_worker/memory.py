"""Keeps the memory of hosts and ranks cheap for the kernel."""

import ctypes
import re
import sys
from pathlib import Path

_MADV_COLLAPSE = 25
# The move copies all memory, so it waits until there is much that is new.
_LEAST_NEW_MODULES = 300
_modules = 0


def give_back() -> None:
    """After a large task. Or else each of many ranks would keep its share of what malloc freed."""
    ctypes.CDLL(None).malloc_trim(0)


def collapse() -> None:
    """Makes a host cheaper to fork.

    Half of a new rank's cost is the kernel's copying of 40,000 page table entries, and its freeing
    of them later. On huge pages there are few. A kernel that cannot move memory there just refuses.
    """
    global _modules
    if len(sys.modules) < _modules + _LEAST_NEW_MODULES:
        return
    _modules = len(sys.modules)
    advise = ctypes.CDLL(None).madvise
    advise.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
    maps = Path("/proc/self/maps").read_bytes()
    for ends in re.findall(rb"^(\w+)-(\w+) rw-p \w+ \S+ 0 +(?:\[heap])?$", maps, re.M):
        start, end = (int(each, 16) for each in ends)
        advise(start, end - start, _MADV_COLLAPSE)
