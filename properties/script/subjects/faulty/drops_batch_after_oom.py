"""Faulty: a rank that runs out of memory drops its batch, and the others wait in DDP."""

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset


class Trainer:
    def __init__(self) -> None:
        layers = nn.Embedding(20, 8), nn.Flatten(), nn.Linear(32, 20)
        self.model = DDP(nn.Sequential(*layers))
        self.optimizer = torch.optim.Adam(self.model.parameters(), lr=5e-3)
        self.ooms = 0

    def train_step(self, tokens: torch.Tensor) -> None:
        self.optimizer.zero_grad()
        try:
            loss = nn.functional.cross_entropy(self.model(tokens[:, :4]), tokens[:, 4])
            loss.backward()
        except RuntimeError as e:
            if "out of memory" not in str(e):
                raise
            print("| WARNING: ran out of memory, skipping batch")
            self.ooms += 1
            torch.cuda.empty_cache()
            return
        self.optimizer.step()


if __name__ == "__main__":
    dist.init_process_group("gloo")
    torch.manual_seed(1)
    text = TensorDataset(torch.randint(20, (168, 5)))
    sampler = DistributedSampler(text)
    trainer = Trainer()
    for epoch in range(2):
        sampler.set_epoch(epoch)
        for (tokens,) in DataLoader(text, 24 // dist.get_world_size(), sampler=sampler):
            trainer.train_step(tokens)
    dist.barrier()
    dist.destroy_process_group()
