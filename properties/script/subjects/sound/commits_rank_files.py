"""Sound: each rank writes its file in place, and a marker commits the folder once all are done."""

from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn


def main() -> None:
    dist.init_process_group("gloo")
    rank = dist.get_rank()
    torch.manual_seed(100 + rank)
    model = nn.parallel.DistributedDataParallel(
        nn.Sequential(nn.Linear(4, 16), nn.Dropout(0.2), nn.ReLU(), nn.Linear(16, 2))
    )
    opt = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
    decay = torch.optim.lr_scheduler.ExponentialLR(opt, 0.95)
    committed = [int(p.parent.name) for p in Path("run").glob("*/COMMIT")]
    start = max(committed, default=0)
    if committed:
        own = torch.load(f"run/{start}/rank{rank}.pt", map_location="cpu")
        model.load_state_dict(own["model"])
        opt.load_state_dict(own["opt"])
        decay.load_state_dict(own["decay"])
        torch.set_rng_state(own["rng"])

    for step in range(start + 1, 21):
        x = torch.randn(8, 4)
        opt.zero_grad()
        nn.functional.mse_loss(model(x), x[:, :2] - x[:, 2:]).backward()
        opt.step()
        decay.step()
        if step % 5 == 0:
            folder = Path("run", str(step))
            folder.mkdir(parents=True, exist_ok=True)
            own = {
                "model": model.state_dict(),
                "opt": opt.state_dict(),
                "decay": decay.state_dict(),
                "rng": torch.get_rng_state(),
            }
            torch.save(own, folder / f"rank{rank}.pt")
            dist.barrier()
            if rank == 0:
                (folder / "COMMIT").touch()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
