"""Finds a rank's steps, whatever takes them, and tells what its weights are after each.

A step has been taken if a torch.optim optimizer says so, or if a weight has changed from one
backward pass to the next. It is settled when the next pass begins. Only then are the weights sure
to be those that a forward has used, since a sharded optimizer may gather them as late as that.

A round is the passes that lead to a step, taken or skipped. A step with no pass ends none.
"""

from __future__ import annotations

import heapq
import itertools
import operator
import weakref
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import torch

from ....base import where
from ....base.channel import Message
from ....rank.world import collectives_on
from .. import events
from . import digests
from .digests import Digest
from .looks import size_of
from .names import Names
from .replicas import Replicas, Shared, gpus_of

# NaN stays, so after these first steps it is enough to look for it once in so many.
_FINITE_EVERY = 16
_MOST_MIDWAY_DIGESTS = 20000

Known = dict[str, tuple[int, Digest]]  # weights' sizes and digests, by name


@dataclass(slots=True)
class _Weight:
    tensor: torch.Tensor
    sharing: list[Shared] | None
    size: int
    before: Digest
    stepped: Digest = None  # just after its optimizer's step
    midway: Digest = None  # at the first collective after any weight had changed
    gradient: Digest = None

    def digest(self) -> Digest:
        """What is only a shard of it now says nothing."""
        size, digest = digests.of_weight(self.tensor)
        return digest if size == self.size else None


@dataclass
class _Step:
    """The one in hand."""

    weights: dict[str, _Weight] = field(default_factory=dict)
    optimized: set[tuple[int, ...]] = field(default_factory=set)  # each optimizer's parameters
    reduced: set[int] = field(default_factory=set)  # the ids of DDP's models
    batch: Digest = None
    is_by_loss: bool = True  # We saw no inputs, so its losses stand for its batch.
    has_overflown: bool = False
    is_told: bool = False
    is_skipped: bool = False
    where: str = ""
    settings: str = ""
    first_call: int | None = None  # the world's collectives until its first backward pass
    reductions: int | None = None  # and from then until it was taken


def _settings(optimizer: Any) -> str:
    def shown(group: Message) -> str:
        plain = ((k, v.tolist() if isinstance(v, torch.Tensor) else v) for k, v in group.items())
        return " ".join(
            f"{key}={value}"
            for key, value in plain
            if value and isinstance(value, (int, float, tuple))
        )

    return "; ".join(map(shown, optimizer.param_groups))


def _differ(a: Digest, b: Digest) -> bool:
    return a != b and a is not None and b is not None


def gradient_of(weight: torch.Tensor) -> torch.Tensor | None:
    return weight.grad if weight.is_leaf else None


class Steps:
    """Call it within digests.unseen()."""

    def __init__(self, is_tracing: bool) -> None:
        self.names = Names()
        self.after: list[Callable[[int], None]] = []  # They get a settled step's number.
        self.round_begun: list[Callable[[int], None]] = []  # They get the number of those before.
        self.before_settling: list[Callable[[], None]] = []
        self.taken = 0
        self.rounds = 0
        self.loads = 0  # of a module's state
        self._passes = 0
        self._is_tracing = is_tracing
        self._replicas = Replicas()
        self._world: Shared | None = None  # It outlives the script's group.
        self._step = _Step()
        self._optimizers: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
        self._numbers = itertools.count()
        self._optimized: set[str] = set()
        self._never_finite: dict[str, bool] = {}  # such as a mask, by name
        self._midway_digests = 0

    def tensors(self) -> list[torch.Tensor]:
        return [each.tensor for each in self._step.weights.values()]

    def weights(self) -> dict[str, torch.Tensor]:
        return {name: each.tensor for name, each in self._step.weights.items()}

    def largest(self, count: int) -> list[torch.Tensor]:
        weights = heapq.nlargest(count, self._step.weights.values(), operator.attrgetter("size"))
        return [each.tensor for each in weights]

    def values(self) -> int:
        return sum(each.size for each in self._step.weights.values())

    def has_stepped(self) -> bool:
        """A loss scaler drops a step without a call that we would see."""
        return self._step.is_told or self._step.has_overflown

    def begin_backward(self, weights: dict[str, torch.Tensor], batch: Digest, loss: Digest) -> None:
        for name, each in self._step.weights.items():
            each.tensor = weights.get(name, each.tensor)  # A step may make new tensors.
        known = self._settle_if_taken()
        self._passes += 1
        self._hold(weights, known)
        step = self._step
        if batch is not None or step.is_by_loss:
            step.batch = digests.of_parts(step.batch, loss if batch is None else batch)
        step.is_by_loss &= batch is None
        step.reduced |= self._replicas.take_reducing()
        step.where = where.here()
        if step.first_call is None:
            step.first_call = self._calls()
            for listener in self.round_begun:
                listener(self.rounds)

    def end_backward(self, has_overflown: bool) -> None:
        self._step.has_overflown |= has_overflown or self._has_bad_gradient()

    def optimizer_stepped(self, optimizer: Any) -> None:
        parameters = [each for group in optimizer.param_groups for each in group["params"]]
        key = tuple(map(id, parameters))
        if key in self._step.optimized:  # with no backward pass between
            self._hold(self.weights(), self._settle_if_taken())
        step = self._step
        own = self._hold_optimized(parameters)
        for each in own:
            each.stepped = each.digest()
        for each in own if self._is_tracing else ():
            each.gradient = digests.of_tensor(gradient_of(each.tensor))
        step.optimized.add(key)
        step.settings += _settings(optimizer)
        if not step.is_told:
            step.where = where.here()
            if optimizer not in self._optimizers:
                self._optimizers[optimizer] = next(self._numbers)
            # A fused optimizer is told of an overflow, and then changes nothing.
            is_skipped = step.has_overflown and all(each.stepped == each.before for each in own)
            self._tell_of_step(self._optimizers[optimizer], is_skipped, gpus_of(parameters))

    def note_call(self) -> None:
        """Ranks that differ now, and no longer at the next forward, gather their weights late."""
        weights = self._step.weights.values()
        if self._midway_digests > _MOST_MIDWAY_DIGESTS or any(each.midway for each in weights):
            return
        self._midway_digests += len(weights)
        now = [each.digest() for each in weights]
        if any(_differ(digest, each.before) for digest, each in zip(now, weights, strict=True)):
            for digest, each in zip(now, weights, strict=True):
                each.midway = digest

    def note_load(self) -> None:
        """One rank may load other weights to test them, once its training is over."""
        self.loads += 1
        for each in self._step.weights.values():
            each.stepped = each.stepped or each.digest()

    def forget_passes(self) -> None:
        """The round in hand begins again with the next."""
        self._step = _Step()

    def end(self) -> None:
        self._settle_if_taken(is_last=True)

    def _find_world(self) -> None:
        self._world = self._replicas.world() or self._world

    def _calls(self) -> int:
        self._find_world()
        return collectives_on(self._world.group) if self._world else 0

    def _has_bad_gradient(self) -> bool:
        """An overflow spreads to the first layer, or is in the last."""
        tensors = self.tensors()
        some = tensors if self.taken == 0 else tensors[:1] + tensors[-1:]
        return not all(digests.is_finite(gradient_of(each)) for each in some)

    def _hold(self, weights: dict[str, torch.Tensor], known: Known) -> None:
        held = self._step.weights
        for name, tensor in weights.items():
            if name not in held:
                size, digest = known.get(name) or digests.of_weight(tensor)
                held[name] = _Weight(tensor, self._replicas.sharing(tensor), size, digest)
            if name not in self._never_finite:
                self._never_finite[name] = not digests.is_finite(tensor)

    def _hold_optimized(self, parameters: list[torch.Tensor]) -> list[_Weight]:
        """Those that no forward has used are master copies, or shards."""
        held = self._step.weights
        names = {id(each.tensor): name for name, each in held.items()}
        others = [each for each in parameters if id(each) not in names and each.requires_grad]
        for name, tensor in self.names.of(others).items():
            while name in held:
                name += "'"
            names[id(tensor)] = name
            held[name] = _Weight(tensor, self._replicas.sharing(tensor), size_of(tensor), None)
        own = [names[id(each)] for each in parameters if id(each) in names]
        self._optimized.update(own)
        return [held[name] for name in own]

    def _tell_of_step(self, optimizer: int, is_skipped: bool, gpus: list[int]) -> None:
        step = self._step
        step.is_told, step.is_skipped = True, is_skipped
        step.reductions = self._calls() - (step.first_call or 0)
        self.taken += not is_skipped
        facts = {"number": self.taken, "optimizer": optimizer, "where": step.where, "gpus": gpus}
        events.tell("step", **facts, is_skipped=is_skipped)

    def _settle_if_taken(self, is_last: bool = False) -> Known:
        """Returns the digests that it has had to make."""
        for prepare in self.before_settling:
            prepare()
        step = self._step
        # What an optimizer steps may be moved to and fro between two passes of one step.
        watched = step.weights.keys() if step.is_told else step.weights.keys() - self._optimized
        now = {name: step.weights[name].digest() for name in watched}
        if not step.is_told:
            has_changed = any(_differ(now[name], step.weights[name].before) for name in watched)
            is_dropped = step.has_overflown and (is_last or not self._has_bad_gradient())
            if has_changed or is_dropped:
                # Optimizers have numbers from 0, and a model that has none is known by a weight.
                model = -1 - digests.of_parts(next(iter(step.weights), ""))
                self._tell_of_step(model, not has_changed, gpus_of(self.tensors()))
            elif not is_last:
                return {}
            now |= {name: step.weights[name].digest() for name in step.weights.keys() - watched}
        self.rounds += step.is_told and step.first_call is not None
        self._tell_of_weights(now, is_last)
        self._step = _Step()
        for listener in self.after if step.is_told and not is_last else ():
            listener(self.taken)
        return {name: (each.size, now[name]) for name, each in step.weights.items() if now[name]}

    def _first_not_finite(self, is_last: bool) -> str:
        names: Iterable[str] = self._step.weights
        if not (is_last or self.taken <= _FINITE_EVERY or self.taken % _FINITE_EVERY == 0):
            names = itertools.islice(names, 1)
        bad = (name for name in names if not digests.is_finite(self._step.weights[name].tensor))
        return next((name for name in bad if not self._never_finite.get(name)), "")

    def _tell_of_weights(self, now: dict[str, Digest], is_last: bool) -> None:
        step = self._step
        self._find_world()
        sets: dict[int, tuple[Shared, list[str]]] = {}
        world = [self._world] if self._world else []
        for shared in world:
            sets[id(shared)] = shared, []
        for name, each in step.weights.items():
            for shared in world if each.sharing is None else each.sharing:
                sets.setdefault(id(shared), (shared, []))[1].append(name)
        events.tell(
            "settled",
            number=self.taken,
            rounds=self.rounds,
            passes=self._passes,
            is_taken=step.is_told and not step.is_skipped,
            is_last=is_last,
            where=step.where,
            settings=step.settings,
            batch=step.batch,
            is_by_loss=step.is_by_loss,
            reductions=step.reductions or 0,
            weights=digests.of_parts(*map(now.get, step.weights)),
            not_finite=self._first_not_finite(is_last),
            sets=[self._describe(shared, names, now) for shared, names in sets.values()],
        )

    def _describe(self, shared: Shared, names: list[str], now: dict[str, Digest]) -> Message:
        weights = [self._step.weights[name] for name in names]
        return {
            "sort": shared.sort,
            "members": shared.members,
            "model": shared.model,
            "calls": collectives_on(shared.group),
            "is_synced": shared.sort != "ddp" or id(shared) in self._step.reduced,
            "names": names,
            "values": [now[name] for name in names],
            **{
                part: [*map(operator.attrgetter(part), weights)]
                for part in ("before", "stepped", "midway", "gradient")
            },
        }
