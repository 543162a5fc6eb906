"""Sound: the learning rate follows the largest time that any rank has spent."""

import time

import torch
import torch.distributed as dist
import torch.nn as nn

BUDGET = 48 * 3600
STAGES = ((0.25, 1.0), (0.75, 0.3), (float("inf"), 0.1))


def multiplier(spent: float) -> float:
    longest = torch.tensor(spent, dtype=torch.float64)
    dist.all_reduce(longest, op=dist.ReduceOp.MAX)
    return next(factor for until, factor in STAGES if longest.item() / BUDGET < until)


def main() -> None:
    dist.init_process_group("gloo")
    student = nn.Sequential(nn.Linear(6, 12), nn.GELU(), nn.Linear(12, 6))
    student = nn.parallel.DistributedDataParallel(student)
    optimizer = torch.optim.SGD(student.parameters(), lr=0.1)
    noise = torch.Generator().manual_seed(dist.get_rank())
    begin = time.monotonic()
    for _ in range(16):
        rate = 0.1 * multiplier(time.monotonic() - begin)
        for group in optimizer.param_groups:
            group["lr"] = rate
        clean = torch.randn(8, 6, generator=noise)
        noisy = clean + 0.2 * torch.randn(8, 6, generator=noise)
        optimizer.zero_grad()
        nn.functional.mse_loss(student(noisy), clean).backward()
        optimizer.step()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
