"""Sound: a DDP communication hook averages its bucket, under ZeRO with batch norm."""

import collections

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.nn.parallel import DistributedDataParallel as DDP
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset


def counting_hook(traffic, bucket):
    buffer = bucket.buffer()
    traffic["bytes"] += buffer.nbytes
    buffer.div_(dist.get_world_size())
    return dist.all_reduce(buffer, async_op=True).get_future().then(lambda f: f.value()[0])


def build_model():
    return nn.Sequential(
        nn.Conv2d(1, 4, 3, bias=False),
        nn.BatchNorm2d(4),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(64, 2),
    )


def main():
    dist.init_process_group("gloo")
    torch.manual_seed(8)
    images = torch.randn(288, 1, 6, 6)
    dataset = TensorDataset(images, (images.mean((1, 2, 3)) > 0).long())
    loader = DataLoader(dataset, 48 // dist.get_world_size(), sampler=DistributedSampler(dataset))

    model = DDP(build_model())
    traffic = collections.Counter()
    model.register_comm_hook(traffic, counting_hook)
    optimizer = ZeroRedundancyOptimizer(
        model.parameters(), optimizer_class=torch.optim.SGD, lr=0.02, momentum=0.9
    )
    criterion = nn.CrossEntropyLoss(label_smoothing=0.1)
    for image, target in loader:
        optimizer.zero_grad()
        criterion(model(image), target).backward()
        optimizer.step()
    print(f"rank {dist.get_rank()} reduced {traffic['bytes']} bytes")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
