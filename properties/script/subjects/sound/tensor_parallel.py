"""Sound: the ranks hold parts of one model, so they need the same batches."""

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.utils.data import DataLoader, TensorDataset


def main():
    dist.init_process_group("gloo")
    world = dist.get_world_size()
    assert 12 % world == 0, "the world size must divide the hidden width"
    mesh = init_device_mesh("cpu", (world,))
    torch.manual_seed(0)
    dataset = TensorDataset(torch.randn(24, 4), torch.randn(24, 1))
    loader = DataLoader(dataset, batch_size=12, shuffle=True)
    model = nn.Sequential(nn.Linear(4, 12), nn.ReLU(), nn.Linear(12, 1))
    parallelize_module(model, mesh, {"0": ColwiseParallel(), "2": RowwiseParallel()})
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

    for _ in range(2):
        for x, y in loader:
            optimizer.zero_grad()
            F.mse_loss(model(x), y).backward()
            optimizer.step()

    dist.destroy_process_group()


if __name__ == "__main__":
    main()
