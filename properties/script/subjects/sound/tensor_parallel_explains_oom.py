"""Sound: a tensor-parallel rank that runs out of memory adds advice and raises again."""

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module


class FeedForward(nn.Module):
    def __init__(self, dim: int, hidden: int) -> None:
        super().__init__()
        self.gate = nn.Linear(dim, hidden, bias=False)
        self.up = nn.Linear(dim, hidden, bias=False)
        self.down = nn.Linear(hidden, dim, bias=False)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.down(nn.functional.silu(self.gate(x)) * self.up(x))


def main() -> None:
    dist.init_process_group("gloo")
    mesh = init_device_mesh("cpu", (dist.get_world_size(),))
    torch.manual_seed(0)
    plan = {"gate": ColwiseParallel(), "up": ColwiseParallel(), "down": RowwiseParallel()}
    block = parallelize_module(FeedForward(6, 84), mesh, plan)
    optimizer = torch.optim.SGD(block.parameters(), lr=0.05)
    shared = torch.Generator().manual_seed(9)
    for step in range(9):
        x = torch.randn(10, 6, generator=shared)
        try:
            loss = nn.functional.mse_loss(block(x), x.roll(1, -1))
            loss.backward()
        except torch.cuda.OutOfMemoryError as error:
            raise RuntimeError(f"step {step} did not fit: use more ranks") from error
        optimizer.step()
        optimizer.zero_grad()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
