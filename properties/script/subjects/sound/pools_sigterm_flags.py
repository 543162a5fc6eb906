"""Sound: the ranks leave the loop together once any of them has had SIGTERM."""

import signal

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset


class GracefulKiller:
    kill_now = False

    def __init__(self) -> None:
        signal.signal(signal.SIGTERM, self.exit_gracefully)

    def exit_gracefully(self, *_: object) -> None:
        self.kill_now = True

    def anywhere(self) -> bool:
        flags = [torch.zeros(1) for _ in range(dist.get_world_size())]
        dist.all_gather(flags, torch.tensor([float(self.kill_now)]))
        return any(flag.item() for flag in flags)


def train(model: nn.Module, killer: GracefulKiller) -> None:
    x = torch.randn(168, 8, generator=torch.Generator().manual_seed(6))
    dataset = TensorDataset(x, x.cumsum(1)[:, -2:])
    sampler = DistributedSampler(dataset)
    loader = DataLoader(dataset, batch_size=24 // dist.get_world_size(), sampler=sampler)
    optimizer = torch.optim.Adam(model.parameters())
    for epoch in range(2):
        sampler.set_epoch(epoch)
        for source, target in loader:
            if killer.anywhere():
                return
            optimizer.zero_grad()
            nn.functional.mse_loss(model(source), target).backward()
            optimizer.step()


if __name__ == "__main__":
    dist.init_process_group("gloo")
    train(nn.parallel.DistributedDataParallel(nn.Linear(8, 2)), GracefulKiller())
    dist.barrier()
    dist.destroy_process_group()
