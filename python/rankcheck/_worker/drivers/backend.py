"""Makes a sequence of torch.distributed calls on the backend that is the subject."""

from __future__ import annotations

import time
from pathlib import Path
from typing import Any

import torch.distributed as dist

from ..base.channel import Message
from ..base.loading import LoadError, import_module, suggest
from ..rank.place import Place
from .tensor import View

# How much later than the others one rank comes to a barrier that is a case's first call.
_LATE_SECONDS = 0.05
# The monotonic clock is shared by all processes under one kernel.
_CLOCK = Path("/proc/sys/kernel/random/boot_id").read_text()


def _describe(views: dict[str, list[View]]) -> Message:
    return {side: [view.describe() for view in buffers] for side, buffers in views.items()}


def _start(call: Message, inputs: list[Any], outputs: list[Any], group: Any) -> Any:
    op = call["op"]
    options = {"group": group, "async_op": call["async"]}
    if call["reduce"]:
        options["op"] = getattr(dist.ReduceOp, call["reduce"].upper())
    if op == "barrier":
        return dist.barrier(**options)
    if op == "all_reduce":
        return dist.all_reduce(outputs[0], **options)
    if op == "broadcast":
        return dist.broadcast(outputs[0], call["root"], **options)
    if op == "all_to_all_single":
        splits = call["output_splits"] or None, call["input_splits"] or None
        return dist.all_to_all_single(outputs[0], inputs[0], *splits, **options)
    output = outputs if op in ("all_gather", "all_to_all") else outputs[0]
    source = inputs if op in ("reduce_scatter", "all_to_all") else inputs[0]
    return getattr(dist, op)(output, source, **options)


class Driver:
    """`name` is MODULE:BACKEND, or a backend's name with its module among the arguments."""

    def __init__(self, name: str, arguments: Message) -> None:
        module, _, backend = name.rpartition(":")
        if module := arguments.get("module", module):
            import_module(module)
        backend = backend.lower()
        known = [each for each in dist.Backend.backend_list if each != "undefined"]
        if backend not in known:
            raise LoadError(f"torch has no backend '{backend}'{suggest(backend, known)}")
        if not getattr(dist, f"is_{backend}_available", lambda: True)():
            raise LoadError(f"this torch was built without the backend '{backend}'")
        plugin = dist.Backend._plugins.get(backend.upper())
        self.subject = getattr(plugin, "creator_fn", plugin)
        self.description = {"takes": ["group"], "backend": backend, "any_device": True}

    def run(self, task: Message, place: Place) -> Message:
        views = [
            {side: [View(view, place) for view in call[side]] for side in ("inputs", "outputs")}
            for call in task["calls"]
        ]
        group = place.group(task.get("group"))
        answers: list[Message] = [{"clock": _CLOCK} for _ in views]
        works = []

        def finish(index: int) -> None:
            answers[index].update(_describe(views[index]), left=time.monotonic_ns())

        for index, call in enumerate(task["calls"]):
            inputs, outputs = ([view.tensor for view in side] for side in views[index].values())
            if index == 0 and call["op"] == "barrier" and call["root"] == place.rank:
                time.sleep(_LATE_SECONDS)
            answers[index]["came"] = time.monotonic_ns()
            work = _start(call, inputs, outputs, group)
            if call["async"] and work is not None:
                works.append((index, work))
            else:
                finish(index)
        for index, work in reversed(works):
            work.wait()
            finish(index)
        for answer, own in zip(answers, views, strict=True):
            if any(answer[side] != now for side, now in _describe(own).items()):
                answer["changed_later"] = True
        return {"calls": answers}
