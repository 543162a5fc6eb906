"""SGD with momentum, where each rank updates one shard of the weights and keeps its momentum.

The promise: after some steps, every rank has the weights that one process would have.
The fault: the shards' size is rounded down, so the last few weights have no owner and never move.
"""

import rankcheck as rc
import torch
import torch.distributed as dist

SIZE = rc.integers(1, 8)
WEIGHTS = rc.tensors("size", low=-2, high=2)
BATCH = rc.rows("size", low=-2, high=2)


def train(weights: torch.Tensor, batch: torch.Tensor, steps: int, shard_size: int) -> torch.Tensor:
    weights = weights.clone()
    shards = [slice(r * shard_size, (r + 1) * shard_size) for r in range(dist.get_world_size())]
    mine = shards[dist.get_rank()]
    momentum = torch.zeros_like(weights[mine])
    for _ in range(steps):
        # This is the gradient of half the squared error, where every target is 1.
        grad = batch.T @ (batch @ weights - 1)
        dist.all_reduce(grad)
        momentum = 0.9 * momentum + grad[mine]
        weights[mine] -= 0.01 * momentum
        for owner, shard in enumerate(shards):
            if len(weights[shard]):
                dist.broadcast(weights[shard], src=owner)
    return weights


@rc.given(size=SIZE, weights=WEIGHTS, batch=BATCH, steps=rc.integers(1, 3))
def test_sharded_optimizer(
    size: int, weights: torch.Tensor, batch: torch.Tensor, steps: int
) -> None:
    world = dist.get_world_size()
    rc.same_as_one_process(train(weights, batch, steps, (size + world - 1) // world))


@rc.given(size=SIZE, weights=WEIGHTS, batch=BATCH, steps=rc.integers(1, 3))
def faulty_sharded_optimizer(
    size: int, weights: torch.Tensor, batch: torch.Tensor, steps: int
) -> None:
    rc.same_as_one_process(train(weights, batch, steps, size // dist.get_world_size()))
