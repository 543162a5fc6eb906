"""Trains a small classifier on imbalanced data, with a loss that compares rows across ranks.

torchrun --standalone --nproc-per-node 2 examples/train.py
"""

import torch
import torch.distributed as dist
from rankcheck import (
    DistributedSampler,
    StratifiedBatchSampler,
    all_gather_no_grad,
    all_gather_with_grad,
)
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, TensorDataset

CLASS_SIZES = [900, 80, 21]


def make_data(seed: int) -> TensorDataset:
    labels = torch.repeat_interleave(torch.tensor(CLASS_SIZES))
    noise = torch.randn(len(labels), 8, generator=torch.Generator().manual_seed(seed))
    return TensorDataset(noise + 4 * nn.functional.one_hot(labels, 8), labels)


def ranking_loss(scores: Tensor, labels: Tensor) -> Tensor:
    """Each class's own rows should outscore all others. A missing class would make this NaN."""
    losses = []
    for label, column in enumerate(scores.T):
        margins = column[labels == label, None] - column[labels != label]
        losses.append(nn.functional.softplus(-margins).mean())
    return torch.stack(losses).mean() + nn.functional.cross_entropy(scores, labels)


@torch.no_grad()
def evaluate(model: nn.Module, data: TensorDataset) -> str:
    # With no padding each sample counts once, and the ranks' row counts may differ.
    features, labels = data[list(DistributedSampler(data, shuffle=False, pad=False))]
    guesses = all_gather_no_grad(model(features).argmax(1))
    labels = all_gather_no_grad(labels)
    recalls = [(guesses[labels == label] == label).float().mean() for label in labels.unique()]
    return f"mean recall {sum(recalls) / len(recalls):.3f} on {len(labels)} samples"


def main() -> None:
    dist.init_process_group("gloo")
    torch.manual_seed(0)
    training, held_out = make_data(seed=1), make_data(seed=2)
    sampler = StratifiedBatchSampler(training.tensors[1], batch_size=24)
    loader = DataLoader(training, batch_sampler=sampler)
    network = nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, len(CLASS_SIZES)))
    model = DistributedDataParallel(network)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02)

    for epoch in range(3):
        sampler.set_epoch(epoch)
        for features, labels in loader:
            # Every rank computes the same loss and DDP averages the gradients, so "scaled" gives
            # what one process would get on the whole batch.
            scores = all_gather_with_grad(model(features), gradient="scaled")
            loss = ranking_loss(scores, all_gather_no_grad(labels))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        result = evaluate(network, held_out)
        if dist.get_rank() == 0:
            print(f"epoch {epoch}: {result}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
