"""Gives each weight a name that is the same on all ranks."""

from __future__ import annotations

import gc
import weakref
from collections.abc import Iterable

import torch
from torch.nn import Module, Parameter

# A search through all objects is slow, and a script may make new parameters for every step.
_MOST_SEARCHES = 16


def _parameters(module: Module) -> list[tuple[str, Parameter]]:
    return list(Module.named_parameters(module))


class Names:
    def __init__(self) -> None:
        self._known: dict[int, str] = {}  # by the id of a living tensor
        self._models: list[tuple[weakref.ref[Module], str]] = []  # each with its prefix
        self._searches = 0

    def of(self, tensors: Iterable[torch.Tensor]) -> dict[str, torch.Tensor]:
        unique = {id(each): each for each in tensors}
        if not unique.keys() <= self._known.keys():
            self._name(list(unique.values()))
        named: dict[str, torch.Tensor] = {}
        for key, tensor in unique.items():
            name = self._known[key]
            while name in named:  # as a parameter's shard, and the whole that is gathered from it
                name += "'"
            named[name] = tensor
        return named

    def _keep(self, tensor: torch.Tensor, name: str) -> None:
        if id(tensor) not in self._known:
            self._known[id(tensor)] = name
            weakref.finalize(tensor, self._known.pop, id(tensor))

    def _adopt(self, model: Module | None, prefix: str) -> None:
        for name, parameter in _parameters(model) if model is not None else ():
            self._keep(parameter, prefix + name)

    def _name(self, tensors: list[torch.Tensor]) -> None:
        def unknown() -> list[int]:
            return [id(t) for t in tensors if isinstance(t, Parameter) and id(t) not in self._known]

        for model, prefix in self._models if unknown() else ():
            self._adopt(model(), prefix)
        if unknown() and self._searches < _MOST_SEARCHES:
            self._searches += 1
            self._search(unknown())
        for position, tensor in enumerate(tensors):
            self._keep(tensor, f"weight {position + 1}, of shape {list(tensor.shape)},")

    def _search(self, wanted: list[int]) -> None:
        """A model is the innermost module that holds the most of them, whatever wraps it."""
        modules = (each for each in gc.get_objects() if issubclass(type(each), Module))
        held = [
            (module, {id(parameter): name for name, parameter in _parameters(module)})
            for module in modules
            if "_modules" in vars(module)
        ]
        left = set(wanted)
        for key in wanted:
            holders = [each for each in held if key in each[1]] if key in left else []
            if not holders:
                continue
            model, names = min(
                holders, key=lambda each: (-len(left & each[1].keys()), len(each[1][key]))
            )
            number = len(self._models) + 1
            prefix = f"{type(model).__name__}#{number}." if self._models else ""
            self._models.append((weakref.ref(model), prefix))
            self._adopt(model, prefix)
            left -= names.keys()
