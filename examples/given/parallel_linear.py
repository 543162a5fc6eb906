"""A column-parallel linear layer followed by a row-parallel one, as in a transformer's MLP.

The promise: the output and all of the gradients are those of the unsplit layers.
The fault: the input's gradient is not summed over ranks, though the output is right.
"""

import rankcheck as rc
import torch
import torch.distributed as dist
from torch.nn.functional import linear, silu

HIDDEN = rc.integers(1, 12, multiple_of="world")
UP = rc.tensors("hidden", 3, low=-2, high=2, split=0)
DOWN = rc.tensors(3, "hidden", low=-2, high=2, split=1)


def summed(tensor: torch.Tensor) -> torch.Tensor:
    total = tensor.detach().clone(memory_format=torch.contiguous_format)
    dist.all_reduce(total)
    return total


def check_layers(x: torch.Tensor, up: torch.Tensor, down: torch.Tensor) -> None:
    up, down = up.clone().requires_grad_(), down.clone().requires_grad_()
    partial = linear(silu(linear(x, up)), down)
    output = summed(partial)
    # The gradient of the loss output.square().sum() passes through the all-reduce unchanged.
    partial.backward(2 * output)
    rc.same_as_one_process(output)
    rc.same_as_one_process(up.grad, joined=0)
    rc.same_as_one_process(down.grad, joined=1)
    rc.same_as_one_process(x.grad)


@rc.given(hidden=HIDDEN, x=rc.tensors(2, 3, low=-2, high=2), up=UP, down=DOWN)
def test_parallel_linear(
    hidden: int, x: torch.Tensor, up: torch.Tensor, down: torch.Tensor
) -> None:
    x = x.clone().requires_grad_()
    x.register_hook(summed)
    check_layers(x, up, down)


@rc.given(hidden=HIDDEN, x=rc.tensors(2, 3, low=-2, high=2), up=UP, down=DOWN)
def faulty_parallel_linear(
    hidden: int, x: torch.Tensor, up: torch.Tensor, down: torch.Tensor
) -> None:
    check_layers(x.clone().requires_grad_(), up, down)
