"""Faulty: keys saved with DDP's prefix are loaded into the bare model with strict=False."""

import os

import torch
from torch import distributed, nn, optim
from torch.utils import data


class Classifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.body = nn.Linear(7, 14)
        self.head = nn.Linear(14, 2)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.head(self.body(x).relu())


def train() -> None:
    torch.manual_seed(11)
    xs = torch.randn(96, 7)
    ds = data.TensorDataset(xs, (xs[:, 0] > xs[:, 1]).long())
    dl = data.DataLoader(
        ds, 24 // distributed.get_world_size(), sampler=data.DistributedSampler(ds)
    )
    net = Classifier()
    sgd = optim.SGD(net.parameters(), lr=0.05, momentum=0.9, nesterov=True)
    done = 0
    if os.path.exists("model_last.pt"):
        saved = torch.load("model_last.pt", map_location="cpu")
        net.load_state_dict(saved["net"], strict=False)
        sgd.load_state_dict(saved["sgd"])
        done = saved["done"]
    net = nn.parallel.DistributedDataParallel(net)
    for ep in range(done, 5):
        dl.sampler.set_epoch(ep)
        for x, y in dl:
            sgd.zero_grad()
            nn.functional.cross_entropy(net(x), y).backward()
            sgd.step()
        if distributed.get_rank() == 0:
            torch.save(
                {"net": net.state_dict(), "sgd": sgd.state_dict(), "done": ep + 1}, "_tmp.pt"
            )
            os.replace("_tmp.pt", "model_last.pt")
        distributed.barrier()


if __name__ == "__main__":
    distributed.init_process_group("gloo")
    train()
    distributed.destroy_process_group()
