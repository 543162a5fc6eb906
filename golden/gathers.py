"""The gather's cases. Rows travel over Gloo, and autograd gives the gradients."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
import torch.distributed as dist

from .fixture import Case, Data, name_of, tensor
from .gloo import exchange
from .values import counting, extremes, tens

Tensors = Sequence[torch.Tensor]


def _answer(call: Data, rule: str | None, group: dist.ProcessGroup) -> Data:
    parts = exchange(call["inputs"][group.rank()], group)
    results = {"output": torch.cat(parts)}
    if "upstream" not in call:
        return results
    leaves = [part.requires_grad_() for part in parts]
    loss = (torch.cat(leaves) * call["upstream"][group.rank()]).sum()
    gradients = torch.autograd.grad(loss * group.size() if rule == "scaled" else loss, leaves)
    if rule == "sum":
        for gradient in gradients:
            dist.all_reduce(gradient, group=group)
    return {**results, "gradient": gradients[group.rank()].clone()}


def _call(inputs: Tensors) -> Data:
    shape = {"shape": list(inputs[0].shape[1:])} if inputs[0].dim() > 1 else {}
    rows = [len(each) for each in inputs]
    return {"rows": rows, **shape, "dtype": name_of(inputs[0].dtype), "inputs": list(inputs)}


def _case(
    name: str,
    catches: str,
    inputs: Tensors,
    rule: str | None = None,
    then: Sequence[Tensors] = (),
    **fields: Any,
) -> Case:
    data = {"world": len(inputs), **_call(inputs), **fields}
    if rule not in (None, "none"):
        data.setdefault(
            "upstream", tens(len(inputs), torch.cat(list(inputs)).shape, inputs[0].dtype)
        )
    if then:
        data["then"] = [_call(later) for later in then]

    def answer(group: dist.ProcessGroup) -> Data:
        first, *later = (_answer(call, rule, group) for call in [data, *data.get("then", ())])
        return {**first, "then": later} if later else first

    return Case(
        f"gather-{rule}-{name}" if rule else f"gather-{name}",
        catches,
        {"gradient": rule, "dim": "0"} if rule else {"dim": "0"},
        data,
        by_value=["gradient"] if "upstream" in data else (),
        answer=answer,
    )


def _rows(*rows: int, shape: Sequence[int] = (), **options: Any) -> Tensors:
    return counting([(count, *shape) for count in rows], **options)


def _values() -> Iterator[Case]:
    yield _case(
        "one-row-each",
        "One buffer in every slot; rows out of rank order; a result read before its wait; ranks "
        "that pass different reduce ops.",
        _rows(1, 1),
    )
    yield _case("alone", "A lone rank that is handled apart, and wrongly.", _rows(2))
    yield _case("uneven", "Uneven rows not handled, or their padding left in.", _rows(1, 2))
    yield _case("empty-rank", "An empty rank that skips the call.", _rows(0, 1))
    yield _case("all-empty", "A result with no rows that loses its shape.", _rows(0, 0, shape=[2]))
    yield _case(
        "uneven-bool",
        "Padding that changes the dtype on some ranks.",
        [tensor([True], torch.bool), tensor([False, True], torch.bool)],
    )
    yield _case(
        "zero-rows",
        "Rows of zeros that are taken for padding.",
        [tensor([1, 0]), tensor([0, 2, 0])],
    )
    yield _case(
        "many-rows", "A row count that is kept in a byte.", _rows(1, 256, dtype=torch.int32)
    )
    yield _case(
        "five-ranks",
        "A ring or tree that is right only for a power of two.",
        _rows(1, 1, 1, 1, 1, shape=[2]),
    )
    yield _case("column", "A strided view read as contiguous.", _rows(2, 2), layout="strided")
    for layout in ("transposed", "offset", "channels-last"):
        yield _case(
            layout,
            f"A view's memory sent as it lies, where one rank's is {layout}.",
            _rows(2, 2, shape=[2, 2]),
            layout=[layout, "contiguous"],
        )
    yield _case(
        "same-shape-again",
        "A buffer that is reused by the next call, or an unchanged input that is not sent again.",
        _rows(1, 1),
        then=[_rows(1, 1, start=3), _rows(1, 1, start=3)],
    )
    yield _case(
        "other-rows-next",
        "Row counts that are cached from the first call.",
        _rows(1, 1),
        then=[_rows(1, 2, start=3)],
    )
    for dtype, inputs in extremes():
        yield _case(f"extremes-{dtype}", f"Any change to the bits of {dtype}.", inputs)


def _gradients(rule: str) -> Iterator[Case]:
    yield _case(
        "one-row-each",
        "A gradient that is cut, follows another rule, or is sliced before it is reduced.",
        _rows(1, 1),
        rule,
    )
    yield _case(
        "group-passed",
        "A backward pass that returns too few values once a group is passed.",
        _rows(1, 1),
        rule,
        group=[0, 1],
    )
    yield _case(
        "subgroup",
        "A group rank used as a global rank, or a group that is ignored.",
        _rows(1, 1),
        rule,
        world=3,
        group=[1, 2],
    )
    yield _case(
        "transposed-upstream",
        "A gradient that is permuted when the upstream gradient is transposed.",
        _rows(1, 1, shape=[2]),
        rule,
        upstream_layout="transposed",
    )
    yield _case(
        "one-transposed-upstream",
        "Upstream gradients summed as they lie in memory, where only one rank's is transposed.",
        _rows(1, 1, shape=[2]),
        rule,
        upstream_layout=["contiguous", "transposed"],
    )
    yield _case("uneven", "Own rows looked for as if all counts were equal.", _rows(2, 1, 3), rule)
    yield _case("empty-rank", "An empty rank that skips the backward pass.", _rows(1, 0, 2), rule)
    yield _case(
        "float64",
        "A gradient that passes through float32.",
        _rows(1, 1, dtype=torch.float64),
        rule,
        upstream=[each + 2**-40 for each in tens(2, [2], torch.float64)],
    )
    yield _case("bfloat16", "A gradient of another dtype.", _rows(1, 1, dtype=torch.bfloat16), rule)


def _refusals() -> Iterator[Case]:
    for name, reason, inputs, fields in (
        ("shapes", "the other dimensions differ", counting([(1, 2), (1, 3)]), {}),
        ("dtypes", "the dtypes differ", [tensor([1]), tensor([2], torch.int32)], {}),
        ("no-group", "there is no process group", _rows(1), {"initialized": False}),
    ):
        data = {"world": len(inputs), "inputs": inputs, **fields}
        catches = f"A result, a hang or an abort where {reason}."
        yield Case(f"gather-refuses-{name}", catches, {}, data, refused=reason)


def cases() -> Iterator[Case]:
    yield from _values()
    for rule in ("local", "scaled", "sum"):
        yield from _gradients(rule)
    yield _case("one-row-each", "A result that is not detached.", _rows(1, 1), "none")
    yield from _refusals()
