"""Keeps a host's torch to one thread, and leaves any request for more to its ranks.

The torch of PyPI uses GNU OpenMP. Once that has started threads, a fork waits for them for ever.
"""

import torch

from ..base import patches

_set_num_threads = torch.set_num_threads
_is_host = True
_asked = 1


def _set_later(nthreads: int) -> None:
    global _asked
    _asked = nthreads
    _set_num_threads(min(nthreads, 1) if _is_host else nthreads)


def hold_back() -> None:
    _set_num_threads(1)
    patches.put("torch", {"set_num_threads": _set_later})


def release() -> None:
    """In a new rank."""
    global _is_host
    _is_host = False
    if _asked > 1:
        _set_num_threads(_asked)
