"""Faulty: a restart from an epoch's last batch skips every batch and then divides by zero."""

import os

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset


class Trainer:
    def __init__(self) -> None:
        torch.manual_seed(8)
        x = torch.randn(144, 5)
        dataset = TensorDataset(x, x.mean(1, keepdim=True))
        self.rank = dist.get_rank()
        self.loader = DataLoader(
            dataset, 24 // dist.get_world_size(), sampler=DistributedSampler(dataset)
        )
        self.model = nn.parallel.DistributedDataParallel(nn.Linear(5, 1))
        self.opt = torch.optim.Adagrad(self.model.parameters(), lr=0.1)
        self.epoch = self.batch = 0
        if os.path.exists("trainer.pt"):
            model, opt, self.epoch, self.batch = torch.load("trainer.pt", map_location="cpu")
            self.model.load_state_dict(model)
            self.opt.load_state_dict(opt)

    def save(self) -> None:
        if self.rank == 0:
            state = [self.model.state_dict(), self.opt.state_dict(), self.epoch, self.batch]
            torch.save(state, "trainer.tmp")
            os.replace("trainer.tmp", "trainer.pt")
        dist.barrier()

    def fit(self, epochs: int) -> None:
        while self.epoch < epochs:
            self.loader.sampler.set_epoch(self.epoch)
            losses = []
            for i, (x, y) in enumerate(self.loader):
                if i < self.batch:
                    continue
                loss = nn.functional.mse_loss(self.model(x), y)
                self.opt.zero_grad()
                loss.backward()
                self.opt.step()
                losses.append(loss.item())
                self.batch = i + 1
                if self.batch % 2 == 0:
                    self.save()
            print(f"rank {self.rank} epoch {self.epoch} train loss {sum(losses) / len(losses):.4f}")
            self.epoch, self.batch = self.epoch + 1, 0


if __name__ == "__main__":
    dist.init_process_group("gloo")
    Trainer().fit(3)
    dist.destroy_process_group()
