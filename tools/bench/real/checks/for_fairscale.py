import rankcheck as rc
import torch
from fairscale.optim import OSS
from torch import Tensor


@rc.given(weights=rc.tensors("count", 3), count=rc.integers(1, 10))
def test_step(weights: Tensor, count: int) -> None:
    parameters = [torch.nn.Parameter(row.clone()) for row in weights]
    optimizer = OSS(parameters, optim=torch.optim.SGD, lr=0.1, momentum=0.9)
    for _ in range(2):
        for parameter in parameters:  # Every rank has the same gradient, as after DDP's backward.
            parameter.grad = parameter.detach().sin()
        optimizer.step()
    rc.same_as_one_process(parameters)
