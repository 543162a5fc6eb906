"""Takes out what makes a sample's gradient depend on chance, or on the rest of its batch."""

from __future__ import annotations

from typing import Any

import torch
from torch.nn.modules.batchnorm import _NormBase

from ....base import patches
from .. import events
from ..observers import Observers
from ..probing import chance, forwards
from . import Intervention

_DROPOUTS = "dropout dropout1d dropout2d dropout3d alpha_dropout feature_alpha_dropout"


def _drops(module: torch.nn.Module) -> bool:
    """A layer that drops paths or patches has a probability, and nothing else to it."""
    is_bare = not (module._modules or module._parameters)
    return is_bare and any(type(x) is float and 0 < x < 1 for x in vars(module).values())


def _attend(real: Any, /, *args: Any, **kwargs: Any) -> Any:
    """`dropout_p` is its fifth argument."""
    if args[4:]:
        return real(*args[:4], 0.0, *args[5:], **kwargs)
    return real(*args, **{**kwargs, "dropout_p": 0.0})


def arm(calm: Intervention, observers: Observers) -> None:
    state: list[object] = []

    def begin(model: torch.nn.Module, _: Any) -> None:
        for each in torch.nn.Module.modules(model):
            if isinstance(each, _NormBase) or _drops(each):
                each.training = False
            elif isinstance(each, torch.nn.RNNBase):
                each.dropout = 0.0
        chance.reseed()
        state[:] = [chance.state()]

    def end() -> None:
        if state and state.pop() != chance.state():
            events.tell("draw")

    calm.fire()
    forwards.install()
    forwards.before.append(begin)
    forwards.after.append(end)
    observers.loaders.after.append(chance.reseed)
    for name in _DROPOUTS.split():
        patches.wrap(f"torch.nn.functional.{name}", lambda _, input, *__, **___: input)
    patches.wrap("torch.nn.functional.scaled_dot_product_attention", _attend)
