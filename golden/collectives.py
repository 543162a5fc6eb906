"""The four collectives' cases. Gloo gives the results, and autograd the gradients."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import torch
import torch.distributed as dist

from .fixture import Case, Data, name_of, tensor
from .values import FLOATS, INTEGERS, counting, extremes, tens

KINDS = ("all_gather", "all_reduce", "reduce_scatter", "all_to_all")
_REDUCING = ("all_reduce", "reduce_scatter")
_FORMULAS: dict[str, Any] = {
    "sum": torch.sum,
    "avg": torch.mean,
    "max": torch.amax,
    "min": torch.amin,
    "product": torch.prod,
}

Tensors = Sequence[torch.Tensor]


def _on_gloo(kind: str, op: str, own: torch.Tensor, group: dist.ProcessGroup) -> torch.Tensor:
    reduce_op = getattr(dist.ReduceOp, op.upper())
    result = own.clone()
    if kind == "all_gather":
        parts = [torch.empty_like(own) for _ in range(group.size())]
        dist.all_gather(parts, own, group=group)
        result = torch.cat(parts)
    elif kind == "all_reduce":
        dist.all_reduce(result, reduce_op, group=group)
    elif kind == "reduce_scatter":
        result = own.new_empty(len(own) // group.size())
        dist.reduce_scatter(result, list(own.tensor_split(group.size())), reduce_op, group=group)
    else:
        dist.all_to_all_single(result, own, group=group)
    return result


def _in_one_process(kind: str, op: str, inputs: Tensors) -> Tensors:
    """Every rank's result, as a graph for autograd."""
    world, stacked = len(inputs), torch.stack(list(inputs))
    if kind == "all_gather":
        return [stacked.flatten()] * world
    if kind == "all_to_all":
        return [columns.flatten() for columns in stacked.tensor_split(world, dim=1)]
    reduced: torch.Tensor = _FORMULAS[op](stacked, dim=0)
    return [reduced] * world if kind == "all_reduce" else reduced.tensor_split(world)


def _answer(kind: str, contract: dict[str, str], data: Data, group: dist.ProcessGroup) -> Data:
    rank, op = group.rank(), contract.get("op", "sum")
    results: Data = {"output": _on_gloo(kind, op, data["inputs"][rank], group)}
    if "gradient" in contract:
        leaves = [each.clone().requires_grad_() for each in data["inputs"]]
        outputs = _in_one_process(kind, op, leaves)
        if not torch.equal(outputs[rank], results["output"]):
            raise RuntimeError(f"Gloo and the formula disagree on {kind}")
        loss = (torch.stack(list(outputs)) * torch.stack(data["upstream"])).sum()
        results["gradient"] = torch.autograd.grad(loss, leaves)[rank].clone()
    if "then" in data:
        results["then"] = [_answer(kind, contract, later, group) for later in data["then"]]
    return results


def _call(inputs: Tensors) -> Data:
    return {"length": len(inputs[0]), "dtype": name_of(inputs[0].dtype), "inputs": list(inputs)}


def _case(
    kind: str,
    name: str,
    catches: str,
    inputs: Tensors,
    op: str = "sum",
    gradient: str | None = None,
    **fields: Any,
) -> Case:
    data = {"world": len(inputs), **_call(inputs), **fields}
    contract = {"op": op} if kind in _REDUCING else {}
    by_value = ["output"] if kind in _REDUCING else []
    if gradient:
        contract["gradient"] = gradient
        by_value.append("gradient")
        shape = _in_one_process(kind, op, inputs)[0].shape
        data.setdefault("upstream", tens(len(inputs), shape, inputs[0].dtype))
    answer = partial(_answer, kind, contract, data)
    return Case(f"{kind}-{name}", catches, contract, data, by_value, answer=answer)


def _shared(kind: str) -> Iterator[Case]:
    case = partial(_case, kind)
    yield case(
        "two-ranks",
        "Chunks or ranks out of order; one buffer in every slot; a result read before its wait; "
        "ranks that pass different reduce ops.",
        tens(2, [4], torch.float32),
    )
    yield case("alone", "A lone rank that is handled apart, and wrongly.", counting([[2]]))
    yield case("three-ranks", "Code that is right only for a power of two.", counting([[6]] * 3))
    yield case("four-ranks", "Chunks dealt in turn, not in blocks.", counting([[8]] * 4))
    yield case("empty", "A failure on no elements.", counting([[0]] * 2))
    yield case(
        "column",
        "A strided view read as contiguous, or its neighbours overwritten.",
        counting([[4]] * 2),
        layout="strided",
    )
    yield case("offset", "A view's offset ignored.", counting([[2]] * 2), layout="offset")
    yield case(
        "subgroup",
        "A group rank used as a global rank, or a group that is ignored.",
        counting([[2]] * 2),
        world=3,
        group=[1, 2],
    )
    yield case(
        "later-calls",
        "A buffer or a size that is kept from an earlier call.",
        counting([[2]] * 2),
        then=[_call(counting([[2]] * 2, start=5)), _call(counting([[4]] * 2, start=9))],
    )
    yield case(
        "adjoint",
        "A gradient that is cut, or that leaves out other ranks' losses.",
        counting([[2]] * 2),
        gradient="adjoint",
    )


def _reductions(kind: str) -> Iterator[Case]:
    case = partial(_case, kind)
    copies = 1 if kind == "all_reduce" else 2
    one_and_two = [tensor([1] * copies), tensor([2] * copies)]
    for op in ("avg", "max", "min", "product"):
        yield case(op, "A reduced value that is thrown away, or another op.", one_and_two, op)
        yield case(
            f"{op}-signs",
            "A reduction that starts from the wrong value, or a mean that is taken in pairs.",
            [tensor(row) for row in ([-1, 3, 0], [-2, 1, 4], [-6, 2, -1])],
            op,
        )
        yield case(
            f"{op}-adjoint",
            f"The gradient of {op} taken as that of sum.",
            one_and_two,
            op,
            "adjoint",
            upstream=[tensor([1]), tensor([1])],
        )
    yield case(
        "avg-subgroup",
        "A mean that is taken over the world, not the group.",
        one_and_two,
        "avg",
        world=3,
        group=[1, 2],
    )
    for dtype in FLOATS:
        eps = torch.finfo(dtype).eps
        inputs = [tensor([1 + eps, -0.0], dtype), tensor([2 * eps, 0.0], dtype)]
        yield case(name_of(dtype), "A sum in less precision, or of another dtype.", inputs)
    for dtype in INTEGERS:
        low, high = torch.iinfo(dtype).min, torch.iinfo(dtype).max
        inputs = [tensor([high - 3, low], dtype), tensor([1, 1], dtype)]
        yield case(name_of(dtype), "A sum that passes through floats, or that widens.", inputs)
    yield case(
        "not-finite",
        "A NaN or an infinity that is cleaned away.",
        [tensor([math.nan, math.inf]), tensor([1, 2])],
    )


def _refusals(kind: str) -> Iterator[Case]:
    refused = [
        ("no-ranks", "there are no tensors", []),
        ("lengths", "the lengths differ", counting([[2], [4]])),
        ("dtypes", "the dtypes differ", [tensor([1, 2]), tensor([3, 4], torch.int32)]),
    ]
    if kind in ("reduce_scatter", "all_to_all"):
        refused.append(("remainder", "the world does not divide the length", counting([[3]] * 2)))
    for name, reason, inputs in refused:
        data = {"world": len(inputs), "inputs": inputs}
        catches = f"A result where {reason}."
        yield Case(f"{kind}-refuses-{name}", catches, {"form": "world"}, data, refused=reason)


def cases(kind: str) -> Iterator[Case]:
    yield from _shared(kind)
    if kind in _REDUCING:
        yield from _reductions(kind)
    else:
        for dtype, inputs in extremes():
            yield _case(kind, f"extremes-{dtype}", f"Any change to the bits of {dtype}.", inputs)
    yield from _refusals(kind)
