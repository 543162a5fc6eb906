"""Finds the tensors of a batch that no loader has made: in what a function returns, or else in the
variables of the code that calls the model."""

from __future__ import annotations

import collections
import sys
import traceback
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

import torch

from ....base import where
from .. import events
from ..observers import digests
from . import forwards, guard

_MOST_PARTS = 64
_MOST_RETURNS = 256
_NO_BATCH = (type(None), bool, int, float, str, bytes)


def data_in(value: Any) -> list[torch.Tensor]:
    found = digests.found_in(value, (torch.Tensor,), most=_MOST_PARTS)
    data = (x for x in found if type(x) is torch.Tensor and not x.requires_grad)
    return [*{id(x): x for x in data if x.layout is torch.strided and not x.is_nested}.values()]


def _callers() -> Iterator[FrameType]:
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    return (frame for frame in frames if where.shown(frame.f_code.co_filename))


def variables(inputs: Any) -> dict[str, torch.Tensor]:
    """A model's inputs, and all that its callers hold with as many rows, such as the labels."""
    found = {f"input {number}": each for number, each in enumerate(data_in(inputs))}
    # A later stage of a pipeline gets no data, but has labels.
    given = [*found.values()] or digests.found_in(inputs, (torch.Tensor,), most=_MOST_PARTS)
    rows = {each.shape[:1] for each in given if each.dim() and not each.is_nested}
    for frame in _callers():
        for name, value in [*frame.f_locals.items()]:
            is_plain = isinstance(value, (torch.Tensor, dict, list, tuple))
            for number, each in enumerate(data_in(value) if is_plain and name[:2] != "__" else ()):
                if each.shape[:1] in rows:
                    found[f"{frame.f_code.co_name} {name} {number}"] = each
    return found


def _name_of(frame: FrameType) -> str:
    return f"{where.shown(frame.f_code.co_filename)}:{frame.f_code.co_firstlineno}"


def on_returns(listener: Callable[[str, list[torch.Tensor]], None]) -> None:
    """It gets a function's name, and the tensors that this has returned or yielded."""

    def profile(frame: FrameType, event: str, value: Any) -> None:
        if event != "return" or isinstance(value, _NO_BATCH) or forwards.is_inside():
            return
        if events.is_watching() and where.shown(frame.f_code.co_filename):
            with guard():
                if data := data_in(value):
                    listener(_name_of(frame), data)

    sys.setprofile(profile)


class Scout:
    def __init__(self) -> None:
        self._returns: collections.deque[tuple[str, list[torch.Tensor]]]
        self._returns = collections.deque(maxlen=_MOST_RETURNS)
        on_returns(lambda name, data: self._returns.append((name, data)))

    def source_of(self, inputs: Any) -> str | None:
        """The first function to return an input together with other tensors, or else alone.

        Failing that, one of the same shape will do, since the batch may have been mixed since.
        """
        sys.setprofile(None)
        given = [each for each in data_in(inputs) if each.dim()]
        with digests.unseen():
            for is_source, least in ((_has_become, 2), (_has_shape, 2), (_has_become, 1)):
                for name, data in self._returns:
                    if len(data) >= least and any(is_source(a, b) for a in data for b in given):
                        return name
        return None


def _has_shape(returned: torch.Tensor, given: torch.Tensor) -> bool:
    return returned.shape == given.shape


def _has_become(returned: torch.Tensor, given: torch.Tensor) -> bool:
    if not given.numel() <= returned.numel() <= 2 * given.numel():  # as a whole data set is
        return False
    is_view = returned.untyped_storage().data_ptr() == given.untyped_storage().data_ptr()
    return is_view or torch.equal(returned.flatten().to(given.dtype), given.flatten())
