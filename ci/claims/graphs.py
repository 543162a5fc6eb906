"""CUDA graphs."""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from . import claim, on_gpu


def captured(work: Callable[[], Any]) -> tuple[Any, Any]:
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = work()
    return graph, result


@claim([0.0, 1.0, 2.0])
def a_capture_computes_nothing() -> Any:
    count, seen = torch.zeros((), device="cuda"), []
    graph, _ = captured(lambda: count.add_(1))
    for _ in range(3):
        seen.append(count.item())
        graph.replay()
    return seen


@claim([10.0, 10.0])
def a_replay_keeps_numbers_and_memory() -> Any:
    given: dict[str, Any] = {"x": (first := torch.ones((), device="cuda")), "factor": 2}
    graph, result = captured(lambda: given["x"] * given["factor"])
    first.fill_(5)
    graph.replay()
    seen = [result.item()]
    given.update(x=torch.zeros((), device="cuda"), factor=3)
    graph.replay()
    return [*seen, result.item()]


@claim(False)
def each_replay_draws_anew() -> Any:
    graph, result = captured(lambda: on_gpu(4))
    graph.replay()
    first = result.clone()
    graph.replay()
    return result.equal(first)


@claim(True, since="2.1")
def a_replayed_step_trains_as_a_plain_one() -> bool:
    models = [
        model := nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4)).cuda(),
        copy.deepcopy(model),
    ]
    optimizers = [torch.optim.SGD(each.parameters(), 0.1, momentum=0.9) for each in models]
    batch = on_gpu(8, 4)

    def step(index: int) -> None:
        optimizers[index].zero_grad()
        models[index](batch).sin().sum().backward()
        optimizers[index].step()

    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        step(0)
    torch.cuda.synchronize()
    step(1)
    graph, _ = captured(lambda: step(0))
    for _ in range(3):
        batch.copy_(on_gpu(8, 4))
        graph.replay()
        step(1)
    pairs = zip(*(each.state_dict().values() for each in models), strict=True)
    return all(a.allclose(b, atol=1e-4) for a, b in pairs)


@claim(True, since="2.1")
def a_graphed_callable_has_gradients() -> bool:
    model = nn.Linear(2, 1).cuda()
    graphed: Any = torch.cuda.make_graphed_callables(model, (on_gpu(1, 2),))
    graphed(x := on_gpu(1, 2)).sum().backward()
    return model.weight.grad is not None and model.weight.grad.allclose(x)
