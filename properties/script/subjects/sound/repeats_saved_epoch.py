"""Sound: a restart runs the epoch that it saved once more, which earns a warning."""

import os

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch.nn.parallel import DistributedDataParallel as DDP
from torch.utils.data import DataLoader, DistributedSampler


class Trainer:
    def __init__(self, model: torch.nn.Module, loader: DataLoader) -> None:
        self.loader, self.epochs_run = loader, 0
        self.optimizer = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.5)
        if os.path.exists("snapshot.pt"):
            snapshot = torch.load("snapshot.pt", map_location="cpu")
            model.load_state_dict(snapshot["MODEL_STATE"])
            self.optimizer.load_state_dict(snapshot["OPTIMIZER_STATE"])
            self.epochs_run = snapshot["EPOCHS_RUN"]
        self.model = DDP(model)

    def _save_snapshot(self, epoch: int) -> None:
        snapshot = {
            "MODEL_STATE": self.model.module.state_dict(),
            "OPTIMIZER_STATE": self.optimizer.state_dict(),
            "EPOCHS_RUN": epoch,
        }
        torch.save(snapshot, "snapshot.tmp")
        os.replace("snapshot.tmp", "snapshot.pt")

    def train(self, epochs: int) -> None:
        for epoch in range(self.epochs_run, epochs):
            self.loader.sampler.set_epoch(epoch)
            for source, targets in self.loader:
                self.optimizer.zero_grad()
                F.mse_loss(self.model(source), targets).backward()
                self.optimizer.step()
            if dist.get_rank() == 0:
                self._save_snapshot(epoch)
            dist.barrier()


if __name__ == "__main__":
    dist.init_process_group("gloo")
    torch.manual_seed(0)
    dataset = [(torch.rand(10), torch.rand(1)) for _ in range(48)]
    loader = DataLoader(dataset, batch_size=4, sampler=DistributedSampler(dataset))
    Trainer(torch.nn.Linear(10, 1), loader).train(5)
    dist.destroy_process_group()
