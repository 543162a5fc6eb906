"""Sound: strips DDP's prefix before a loose load, and winds a new scheduler up to the epoch."""

import os

import torch
from torch import distributed, nn, optim
from torch.nn.modules.utils import consume_prefix_in_state_dict_if_present
from torch.utils import data


def train() -> None:
    torch.manual_seed(11)
    xs = torch.randn(96, 7)
    ds = data.TensorDataset(xs, (xs[:, 0] > xs[:, 1]).long())
    sampler = data.DistributedSampler(ds, shuffle=False)
    dl = data.DataLoader(ds, 24 // distributed.get_world_size(), sampler=sampler)
    net = nn.Sequential(nn.Linear(7, 14), nn.ReLU(), nn.Linear(14, 2))
    sgd = optim.SGD(net.parameters(), lr=0.2)
    drops = optim.lr_scheduler.MultiStepLR(sgd, [1, 3, 4], gamma=0.5)
    done = 0
    if os.path.exists("model_last.pt"):
        saved = torch.load("model_last.pt", map_location="cpu")
        consume_prefix_in_state_dict_if_present(saved["net"], "module.")
        net.load_state_dict(saved["net"], strict=False)
        done = saved["done"]
        for _ in range(done):
            drops.step()
    net = nn.parallel.DistributedDataParallel(net)
    for ep in range(done, 6):
        for x, y in dl:
            sgd.zero_grad()
            nn.functional.cross_entropy(net(x), y).backward()
            sgd.step()
        drops.step()
        if distributed.get_rank() == 0:
            torch.save({"net": net.state_dict(), "done": ep + 1}, "_tmp.pt")
            os.replace("_tmp.pt", "model_last.pt")
        distributed.barrier()


if __name__ == "__main__":
    distributed.init_process_group("gloo")
    train()
    distributed.destroy_process_group()
