"""A run with noisy inputs that stops, and is resumed from a checkpoint.

The promise: the resumed run ends with the same weights as a run that never stopped.
The fault: every rank restores the random state of rank 0, so the others draw the wrong noise.
"""

import io

import rankcheck as rc
import torch
import torch.distributed as dist


def train(weights: torch.Tensor, batch: torch.Tensor, steps: int) -> torch.Tensor:
    for _ in range(steps):
        noisy = batch + 0.1 * torch.randn_like(batch)
        grad = noisy.T @ (noisy @ weights - 1)
        dist.all_reduce(grad)
        weights = weights - 0.01 * grad
    return weights


def save(weights: torch.Tensor) -> io.BytesIO:
    states = [torch.get_rng_state() for _ in range(dist.get_world_size())]
    dist.all_gather(states, torch.get_rng_state())
    file = io.BytesIO()
    torch.save({"weights": weights, "random_states": states}, file)
    file.seek(0)
    return file


def check_resume(batch: torch.Tensor, stop: int, state_of_rank: int) -> None:
    weights = train(batch.new_zeros(2), batch, stop)
    file = save(weights)
    unbroken = train(weights, batch, 2)

    checkpoint = torch.load(file)
    torch.set_rng_state(checkpoint["random_states"][state_of_rank])
    torch.testing.assert_close(train(checkpoint["weights"], batch, 2), unbroken)


@rc.given(batch=rc.rows(2, low=-2, high=2), stop=rc.integers(0, 2))
def test_resume(batch: torch.Tensor, stop: int) -> None:
    check_resume(batch, stop, state_of_rank=dist.get_rank())


@rc.given(batch=rc.rows(2, low=-2, high=2), stop=rc.integers(0, 2))
def faulty_resume(batch: torch.Tensor, stop: int) -> None:
    check_resume(batch, stop, state_of_rank=0)
