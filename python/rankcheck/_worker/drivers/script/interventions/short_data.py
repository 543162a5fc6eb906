"""Has data sets say that they are shorter. The point's `cuts` have a class and two lengths."""

from __future__ import annotations

import functools
import sys
from typing import Any

from ....base import patches
from ..observers import Observers
from ..observers.habits import name_of
from ..probing import moments
from . import Intervention


def arm(short_data: Intervention, observers: Observers) -> None:
    cuts = {(name, size): length for name, size, length in short_data.point["cuts"]}
    names = {name for name, _ in cuts}

    def shorten(cls: Any) -> None:
        real = cls.__len__

        def length(dataset: Any) -> Any:
            key = name_of(type(dataset)), real(dataset)
            if key in cuts and not short_data.has_fired:
                moments.fire(short_data, observers)
            return cuts.get(key, key[1])

        cls.__len__ = length

    def build(real: Any, /, *args: Any, **kwargs: Any) -> Any:
        cls = real(*args, **kwargs)
        if isinstance(cls, type) and name_of(cls) in names:
            shorten(cls)
        return cls

    for module, _, path in (name.partition(":") for name in names):
        start: Any = sys.modules.get(module)
        known = functools.reduce(lambda x, part: getattr(x, part, None), path.split("."), start)
        if isinstance(known, type):
            shorten(known)
    patches.wrap("builtins.__build_class__", build)
