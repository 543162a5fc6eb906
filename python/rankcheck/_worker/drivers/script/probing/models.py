"""Knows a process's modules, and names their parameters alike whatever wraps or shards them."""

from __future__ import annotations

import itertools
import weakref
import zlib
from collections.abc import Iterator
from typing import Any

import torch
from torch.nn import Module

from ....base import patches
from ..observers import digests
from . import guard

_NOISE = 0.02


def _plain(path: str) -> str:
    """Wrappers keep what they wrap under a private name, or as `module`."""
    return ".".join(part for part in path.split(".") if part[:1] != "_" and part != "module")


def weights_in(module: Module) -> Iterator[tuple[str, torch.Tensor]]:
    """Its own. A sharding wrapper may have put views of a flat parameter in their place."""
    for name, each in module._parameters.items():
        if each is not None and not getattr(each, "_is_flat_param", False):
            yield name, each
    for name, each in vars(module).items():
        if type(each) is torch.Tensor and getattr(each._base, "_is_flat_param", False):
            yield name, each


def _add_noise(values: torch.Tensor, size: float, label: str) -> None:
    seed = torch.Generator().manual_seed(zlib.crc32(label.encode()))
    values.data.copy_(values + _NOISE * size * torch.randn(values.shape, generator=seed))


class Models:
    """Until `is_making` is false, a parameter gets noise if it is constant or a copy of another.

    Zeros would keep the gradient from the layers before them, and equal values could not be found
    in a flat shard. Whatever flattens or copies parameters lists them first, so it is done then.
    """

    def __init__(self) -> None:
        self.is_making = True
        self._numbers = itertools.count()
        self._known: dict[int, tuple[weakref.ref[Module], int]] = {}  # by id, with its number
        self._paths: dict[int, str] = {}  # by a module's id
        self._names: dict[tuple[int, str], str] = {}
        for name in ("__init__", "__setstate__"):
            patches.wrap(f"torch.nn.Module.{name}", self._make)
        patches.wrap("torch.nn.Module.named_parameters", self._list)

    def _number(self, module: Module) -> int:
        if (key := id(module)) not in self._known:
            reference = weakref.ref(module, lambda _: self._known.pop(key, None))
            self._known[key] = reference, next(self._numbers)
        return self._known[key][1]

    def _make(self, real: Any, module: Module, /, *args: Any, **kwargs: Any) -> Any:
        self._number(module)
        return real(module, *args, **kwargs)

    def _list(self, real: Any, model: Module, /, *args: Any, **kwargs: Any) -> Any:
        if self.is_making:
            with guard(), digests.unseen():
                self._vary(model)
        return real(model, *args, **kwargs)

    def _vary(self, model: Module) -> None:
        # By their shape and their ends, and then by their address.
        alike: dict[tuple[Any, ...], dict[int, tuple[str, torch.Tensor]]] = {}
        for module in Module.modules(model):
            number = self._number(module)
            for name, each in module._parameters.items():
                values = digests.readable(each) if each is not None and each.requires_grad else None
                if values is not None and values.numel() > 1 and values.is_floating_point():
                    ends = (values[(at,) * values.dim()].item() for at in (0, -1))
                    copies = alike.setdefault((values.shape, *ends), {})
                    copies.setdefault(values.data_ptr(), (f"{number} {name}", values))
        for (_, first, last), copies in alike.items():
            for label, values in copies.values():
                if last == first and bool((values == first).all()):
                    _add_noise(values, max(1, 3 * abs(first)), label)
                elif len(copies) > 1:
                    _add_noise(values, abs(first) + abs(last), label)

    def knows(self, module: Module) -> bool:
        return id(module) in self._paths

    def path(self, module: Module) -> str:
        return self._paths.get(id(module)) or type(module).__name__

    def name(self, module: Module, attribute: str) -> str:
        """A second model's parameter of the same name has a number."""
        if (key := (id(module), attribute)) not in self._names:
            name = plain = f"{self._paths.get(id(module), '')}.{attribute}".lstrip(".")
            numbers = itertools.count(2)
            while name in self._taken:
                name = f"{plain} #{next(numbers)}"
            self._taken.add(name)
            self._names[key] = name
        return self._names[key]

    def survey(self, trained: set[int]) -> dict[str, torch.Tensor]:
        """Every parameter that has values now. Models with a `trained` one are named first."""
        modules = [
            each for reference, _ in [*self._known.values()] if (each := reference()) is not None
        ]
        modules = [each for each in modules if "_modules" in vars(each)]
        parts = {id(part) for each in modules for part in each._modules.values()}

        def order(root: Module) -> tuple[bool, int]:
            holders = [each for each in Module.modules(root) if each._parameters]
            is_trained = any(
                id(x) in trained for each in holders for x in each._parameters.values()
            )
            return not is_trained, min(map(self._number, holders), default=0)

        self._paths, self._names, self._taken = {}, {}, set[str]()
        found: dict[int, tuple[str, torch.Tensor]] = {}
        for root in sorted((each for each in modules if id(each) not in parts), key=order):
            for path, module in Module.named_modules(root):
                self._paths.setdefault(id(module), _plain(path))
                for attribute, weight in weights_in(module):
                    if digests.readable(weight) is not None:
                        found.setdefault(id(weight), (self.name(module, attribute), weight))
        return dict(found.values())
