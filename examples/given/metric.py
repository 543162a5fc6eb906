"""A metric over a validation set that is spread across ranks.

The promise: the accuracy is that of the whole set, however its rows are spread.
The fault: the ranks' accuracies are averaged, so a row on a rank with few rows counts for more.
"""

import rankcheck as rc
import torch
import torch.distributed as dist


def summed(tensor: torch.Tensor) -> torch.Tensor:
    total = tensor.clone()
    dist.all_reduce(total)
    return total


def count_correct(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    return (logits.argmax(dim=1) == labels).double().sum()


@rc.given(logits=rc.rows(3), labels=rc.rows(dtype=torch.int64, low=0, high=2))
def test_metric(logits: torch.Tensor, labels: torch.Tensor) -> None:
    correct = summed(count_correct(logits, labels))
    rc.same_as_one_process(correct / summed(torch.tensor(len(labels))))


@rc.given(logits=rc.rows(3), labels=rc.rows(dtype=torch.int64, low=0, high=2))
def faulty_metric(logits: torch.Tensor, labels: torch.Tensor) -> None:
    accuracy = count_correct(logits, labels) / max(len(labels), 1)
    rc.same_as_one_process(summed(accuracy) / dist.get_world_size())
