"""Sound: rank 0 prints its own progress, then an AUC of all ranks' scores without duplicates."""

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset


def clicks(n):
    x = torch.randn(n, 6)
    return TensorDataset(torch.arange(n), x, (x[:, 0] + torch.randn(n) > 0).float())


def auc(scores, labels):
    gaps = scores[labels == 1, None] - scores[None, labels == 0]
    return ((gaps.sign() + 1) / 2).mean().item()


@torch.no_grad()
def test(model, dataset, chief):
    model.eval()
    loader = DataLoader(dataset, 8, sampler=DistributedSampler(dataset, shuffle=False))
    results = {}
    for i, (ids, x, y) in enumerate(loader, 1):
        scores = model(x).squeeze(1)
        results.update(zip(ids.tolist(), torch.stack([scores, y], 1).tolist(), strict=True))
        if chief:
            loss = F.binary_cross_entropy_with_logits(scores, y)
            print(f"Test: [{i}/{len(loader)}] loss {loss:.4f}")
    parts = [None] * dist.get_world_size() if chief else None
    dist.gather_object(results, parts, dst=0)
    if chief:
        by_id = {key: row for part in parts for key, row in part.items()}
        print(f"Test AUC {auc(*torch.tensor(list(by_id.values())).T):.3f}")


def main():
    dist.init_process_group("gloo")
    torch.manual_seed(77)
    train_set, test_set = clicks(120), clicks(67)
    model = nn.parallel.DistributedDataParallel(nn.Linear(6, 1))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
    sampler = DistributedSampler(train_set)
    for _, x, y in DataLoader(train_set, 24 // dist.get_world_size(), sampler=sampler):
        optimizer.zero_grad()
        F.binary_cross_entropy_with_logits(model(x).squeeze(1), y).backward()
        optimizer.step()
    test(model.module, test_set, chief=dist.get_rank() == 0)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
