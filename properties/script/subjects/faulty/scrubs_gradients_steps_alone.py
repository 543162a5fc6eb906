"""Faulty: all ranks scrub NaN from the gradients, but only the one that saw it skips the step."""

import numpy as np
import torch
from torch import distributed, nn, optim


def get_batch(rng: np.random.Generator) -> tuple[torch.Tensor, torch.Tensor]:
    x = rng.standard_normal((8, 5), dtype=np.float32)
    return torch.from_numpy(x), torch.from_numpy(np.sin(x[:, :2]))


def train() -> None:
    rng = np.random.default_rng(100 + distributed.get_rank())
    model = nn.parallel.DistributedDataParallel(
        nn.Sequential(nn.Linear(5, 12), nn.SiLU(), nn.Linear(12, 2))
    )
    opt = optim.AdamW(model.parameters(), lr=3e-3)
    for it in range(14):
        x, y = get_batch(rng)
        loss = nn.functional.smooth_l1_loss(model(x), y)
        loss.backward()
        for p in model.parameters():
            torch.nan_to_num(p.grad, nan=0.0, posinf=1e5, neginf=-1e5, out=p.grad)
        if torch.isnan(loss):
            print(f"iter {it}: NaN loss, no update")
        else:
            opt.step()
        opt.zero_grad()


if __name__ == "__main__":
    distributed.init_process_group("gloo")
    train()
    distributed.destroy_process_group()
