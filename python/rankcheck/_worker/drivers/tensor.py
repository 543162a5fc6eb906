"""Calls a function of one tensor, or of every rank's, and then its backward pass."""

from __future__ import annotations

import collections
import contextlib
from typing import Any

import torch
import torch.distributed as dist

from ..base import tensors
from ..base.channel import Message
from ..base.loading import load
from ..rank.place import Place
from ..rank.world import calls_made
from . import backward
from .binding import ALIASES, Binding

_OFFERS = {
    **ALIASES,
    "dim": ("dim", "gather_dim"),
    "collective": ("collective",),
    "op": ("op", "reduce_op"),
}
# A result past these is wrong whatever it holds, so only its shape is sent.
_MAX_SLOTS = 2048
_MAX_ELEMENTS = 1 << 24
_NO_MODE = contextlib.nullcontext()


class View:
    """A tensor in the layout that the harness chose, and the memory around it."""

    def __init__(self, view: Message, place: Place) -> None:
        self.original = view["bytes"]
        dtype = tensors.DTYPES[view["dtype"]]
        if "stride" in view:
            self.storage = tensors.make(self.original, dtype, (view["storage"],), place.device)
            self.tensor = self.storage.as_strided(view["shape"], view["stride"], view["offset"])
        else:
            self.storage = self.tensor = tensors.make(
                self.original, dtype, view["shape"], place.device
            )
        # The subject may reshape the tensor that it gets in place, but not this one.
        self.tensor = self.tensor.detach()
        self.before = self._placement()
        self.leaf: torch.Tensor | None = None

    def _placement(self) -> tuple[Any, ...]:
        return self.tensor.shape, self.tensor.stride(), self.tensor.data_ptr(), self.tensor.dtype

    def track(self) -> None:
        """Makes the tensor the output of an earlier step, as it is in training."""
        self.leaf = self.tensor.clone(memory_format=torch.contiguous_format)
        self.tensor.copy_(self.leaf.requires_grad_())

    def describe(self) -> Message:
        described: Message = {"address": self.before[2]}
        if (now := tensors.read(self.storage)) != self.original:
            described["bytes"] = now
        if self._placement() != self.before:
            described["reshaped"] = True
        return described


def _describe_slot(slot: torch.Tensor, inputs: list[View]) -> Message:
    plain = slot
    if slot.layout is not torch.strided:
        plain = slot.detach().to_dense()
    elif type(slot) is not torch.Tensor:  # It may hold no memory of its own.
        plain = torch.empty(slot.shape, dtype=slot.dtype).copy_(slot.detach())
    described = tensors.describe(plain, plain.numel() <= _MAX_ELEMENTS and not plain.is_meta)
    described["address"] = plain.data_ptr() if plain is slot else 0
    if slot.device != inputs[0].storage.device:
        described["device"] = str(slot.device)
    if slot.requires_grad:
        described["tracked"] = True
    if slot is inputs[0].tensor:
        described["is_input"] = True
    return described


def _slots(result: Any, inputs: list[View]) -> tuple[str, list[torch.Tensor]]:
    """The form of a result, and its tensors."""
    if isinstance(result, torch.Tensor):
        return "tensor", [result]
    if result is None:
        return "None", [view.tensor for view in inputs]
    if not isinstance(result, (list, tuple)):
        return f"a {type(result).__name__}", []
    for item in result:
        if not isinstance(item, torch.Tensor):
            return f"a list that holds a {type(item).__name__}", []
    return ("list", list(result)) if len(result) <= _MAX_SLOTS else ("a very long list", [])


def _backward(slots: list[torch.Tensor], upstream: torch.Tensor, call: Message) -> None:
    pieces = [upstream]
    if "split" in call:
        pieces = list(upstream.split_with_sizes(call["split"], call["dim"]))
        if call["dense"]:
            pieces = [piece if piece.is_contiguous() else piece.clone() for piece in pieces]
    outputs, gradients = [], []
    for index, slot in enumerate(slots):
        if not slot.requires_grad:
            continue
        piece = pieces[min(index, len(pieces) - 1)]
        # A result of the wrong shape is reported as that, and not as a missing backward pass.
        if piece.shape != slot.shape:
            fits = piece.numel() == slot.numel()
            piece = piece.reshape(slot.shape) if fits else torch.ones_like(slot)
        outputs.append(slot)
        gradients.append(piece)
    if outputs:
        backward.run(outputs, gradients)


def _reduce_op(name: str, binding: Binding) -> Any:
    """The op as a string where the parameter's default or type is one, else as a ReduceOp."""
    parameter = binding.parameter("op")
    assert parameter is not None
    if isinstance(parameter.default, str) and parameter.default.isupper():
        return name.upper()
    wants_text = isinstance(parameter.default, str) or parameter.annotation in (str, "str")
    return name if wants_text else getattr(dist.ReduceOp, name.upper())


def _mode(call: Message, place: Place) -> contextlib.AbstractContextManager[Any]:
    mode = call.get("mode")
    if mode == "autocast":
        return torch.autocast(place.device.type, torch.bfloat16)
    return getattr(torch, mode)() if mode else _NO_MODE


def _inputs(call: Message, place: Place) -> list[View]:
    # In inference mode, an input comes from an earlier step in that mode.
    with _mode(call, place):
        views = [View(view, place) for view in call["inputs"]]
    if call.get("track"):
        views[0].track()
    return views


class Driver:
    def __init__(self, name: str, arguments: Message) -> None:
        self.subject = load(name)
        self._binding = Binding(self.subject, 1, _OFFERS, arguments, "tensor, group=None")
        self.description = {
            "takes": self._binding.takes,
            "defaults": self._binding.defaults,
            "any_device": True,
            "takes_dicts": True,
        }

    def _offers(self, task: Message, group: Any, place: Place) -> Message:
        members = task.get("group")
        offered = dict(task["options"])
        offered["world"] = len(members) if members else task.get("world", place.world)
        offered["rank"] = place.rank
        if members and place.rank in members:
            offered["rank"] = members.index(place.rank)
        elif members:  # what torch gives a rank outside the group
            offered["rank"], group = -1, dist.GroupMember.NON_GROUP_MEMBER
        if members or "group" in self._binding.requires:
            offered["group"] = group
        if "op" in offered and "op" in self._binding.takes:
            offered["op"] = _reduce_op(offered["op"], self._binding)
        return offered

    def _try_a_dict(self, tensor: torch.Tensor, offered: Message, place: Place) -> Message:
        before = calls_made()
        self._binding((collections.defaultdict(tensor.clone, x=tensor),), offered)
        return {"communicated": True} if calls_made() > before else {}

    def run(self, task: Message, place: Place) -> Message:
        calls = task["calls"]
        inputs = [_inputs(call, place) for call in calls]
        upstreams = [
            View(call["upstream"], place) if "upstream" in call else None for call in calls
        ]
        group = place.group(task.get("group"))
        offered = self._offers(task, group, place) if calls else {}
        if "as_dict" in task:
            return self._try_a_dict(inputs[0][0].tensor, offered, place)

        answers: list[Message] = []
        results = []
        for call, views in zip(calls, inputs, strict=True):
            argument = [view.tensor for view in views] if "world" in task else views[0].tensor
            with _mode(call, place):
                result = self._binding((argument,), offered)
            form, slots = _slots(result, views)
            results.append(slots)
            answers.append({"form": form, "slots": [_describe_slot(slot, views) for slot in slots]})
        # Backward passes come after all the forward ones, so that state shared by calls shows.
        for index, call in enumerate(calls):
            upstream, leaf = upstreams[index], inputs[index][0].leaf
            if upstream is not None:
                _backward(results[index], upstream.tensor, call)
                answers[index]["upstream"] = upstream.describe()
            if leaf is not None and leaf.grad is not None:
                answers[index]["gradient"] = tensors.describe(leaf.grad)
            answers[index]["inputs"] = [view.describe() for view in inputs[index]]
        return {"calls": answers}
