"""Makes a process cheaper to fork."""

import ctypes
import re

_COLLAPSE = 25  # MADV_COLLAPSE, of Linux 6.1. An older one refuses it, and nothing is lost.
_HEAPS = re.compile(r"^(\w+)-(\w+) rw-p \w+ 00:00 0 +(?:\[heap\])?$", re.MULTILINE)


def use_huge_pages() -> None:
    """A fork copies an entry for each page, and takes them all down again as it ends."""
    advise = ctypes.CDLL(None).madvise
    advise.argtypes = ctypes.c_size_t, ctypes.c_size_t, ctypes.c_int
    with open("/proc/self/maps", errors="replace") as maps:
        for first, last in _HEAPS.findall(maps.read()):
            advise(start := int(first, 16), int(last, 16) - start, _COLLAPSE)
