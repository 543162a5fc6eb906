"""Sound: a meter's average is worked out again after its sum and count are reduced."""

import torch
import torch.distributed as dist
import torch.utils.data as tud
from torch import nn


class AverageMeter:
    def __init__(self):
        self.sum = self.count = self.avg = 0.0

    def update(self, value, n):
        self.sum += value * n
        self.count += n
        self.avg = self.sum / self.count

    def all_reduce(self):
        total = torch.tensor([self.sum, self.count], dtype=torch.float64)
        dist.all_reduce(total)
        self.sum, self.count = total.tolist()
        self.avg = self.sum / self.count


dist.init_process_group("gloo")
torch.manual_seed(17)
features = torch.randn(204, 5)
prices = features @ torch.randn(5, 1) + 2
train_set = tud.TensorDataset(features[:120], prices[:120])
test_set = tud.TensorDataset(features[120:], prices[120:])
model = nn.parallel.DistributedDataParallel(nn.Linear(5, 1))
criterion = nn.L1Loss()
optimizer = torch.optim.RMSprop(model.parameters(), lr=0.02)

per_rank = 24 // dist.get_world_size()
for data, target in tud.DataLoader(train_set, per_rank, sampler=tud.DistributedSampler(train_set)):
    optimizer.zero_grad()
    criterion(model(data), target).backward()
    optimizer.step()

model.eval()
errors = AverageMeter()
test_sampler = tud.DistributedSampler(test_set, shuffle=False)
with torch.inference_mode():
    for data, target in tud.DataLoader(test_set, 10, sampler=test_sampler):
        errors.update(criterion(model.module(data), target).item(), len(data))
errors.all_reduce()
if dist.get_rank() == 0:
    print(f" * Test MAE {errors.avg:.5f} over {errors.count:.0f} samples")
dist.destroy_process_group()
