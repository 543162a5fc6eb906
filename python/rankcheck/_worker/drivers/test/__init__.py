"""Runs a test's body, and notes what it gives to the assertions.

properties/test/jobs.h describes the tasks and the answers.
"""

from __future__ import annotations

import contextlib
import copy
import hashlib
import sys
import traceback
from typing import Any

import torch

from ...base import contained, tensors, where
from ...base.channel import Message
from ...rank.life import seed_generators
from ...rank.place import Place
from .. import watches
from .given import Test, as_json
from .shown import show

# NumPy imports it on first use, and its generator must be seeded before.
PRELOAD = ("numpy.random",)


class _Dropped(BaseException):
    """It is no Exception, so that a body lets it pass."""


class _Observer:
    def __init__(self, watch: watches.DtypeWatch) -> None:
        self._watch = watch
        self.calls: list[Message] = []

    def note(self, name: str, value: object, options: Message) -> None:
        frames = [
            f for f, _ in traceback.walk_stack(sys._getframe()) if where.shown(f.f_code.co_filename)
        ]
        # A line may hold several calls.
        site = " ".join(
            f"{where.shown(f.f_code.co_filename)}:{f.f_lineno}:{f.f_lasti}" for f in frames
        )
        facts = {"name": name, "where": where.here(), "site": site, "dtypes": self._watch.floats()}
        self.calls.append({**facts, **as_json(options), "value": show(value)})

    def drop(self) -> None:
        raise _Dropped


def _traceback(error: BaseException) -> str:
    """From the body down, and without rankcheck's own frames."""
    frames = [
        traceback.FrameSummary(
            where.shown(each.filename) or each.filename, each.lineno, each.name, line=each.line
        )
        for each in traceback.extract_tb(error.__traceback__)
        if not where.is_ours(each.filename)
    ]
    lines = "".join(traceback.format_list(frames[-20:]))
    return f"Traceback (most recent call last):\n{lines}{type(error).__name__}".encode(
        errors="replace"
    ).decode()


class Driver:
    def __init__(self, name: str, arguments: Message, sent: Message | None = None) -> None:
        self._test = Test(name, arguments, sent)
        self.subject = self._test.body
        self.description = {
            "inputs": self._test.declarations(),
            "settings": self._test.settings,
            "any_device": True,
        }

    def _inputs(self, run: Message, place: Place) -> dict[str, Any]:
        inputs: dict[str, Any] = {}
        for (name, declared), sent in zip(self._test.inputs.items(), run["inputs"], strict=True):
            if "value" not in sent:
                dtype = tensors.DTYPES[sent["dtype"]]
                inputs[name] = tensors.make(sent["bytes"], dtype, sent["shape"], place.device)
            elif not declared.choices:
                inputs[name] = sent["value"]
            else:
                inputs[name] = chosen = declared.choices[sent["value"]]
                if isinstance(chosen, (torch.nn.Module, torch.Tensor, list, dict)):
                    inputs[name] = copy.deepcopy(chosen)  # The body may change it.
        return inputs

    def _run(self, inputs: dict[str, Any], seed: int, watches_draws: bool) -> Message:
        others = self._test.others()
        watch = watches.DrawWatch() if watches_draws else watches.DtypeWatch()
        watch.seen.update(each.dtype for each in inputs.values() if isinstance(each, torch.Tensor))
        seed_generators(seed)
        self._test.home.observer = observer = _Observer(watch)  # type: ignore[attr-defined]
        with watch:
            self._test.body(**inputs, **others)
        if not isinstance(watch, watches.DrawWatch):
            return {"calls": observer.calls}
        draws = ascii((watch.sizes, watches.generator_states()[0]))
        return {"calls": observer.calls, "draws": hashlib.blake2b(draws.encode()).hexdigest()}

    def run(self, task: Message, place: Place) -> Message:
        runs = [
            (self._inputs(run, place), run["seed"], "watches_draws" in task) for run in task["runs"]
        ]
        try:
            answers = [self._run(*runs[0])]
        except _Dropped:
            return {"dropped": True}
        except BaseException as error:
            error.rankcheck_result = {"traceback": _traceback(error)}  # type: ignore[attr-defined]
            raise
        for run in runs[1:]:
            contained.begin_next_run()
            answers.append({"raised": True})
            with contextlib.suppress(Exception, _Dropped):
                answers[-1] = self._run(*run)
        return {"runs": answers}
