"""The all-to-all that comes before attention in sequence parallelism.

The promise: a rank that had all heads of some positions gets all positions of some heads.
The fault: a reshape stands in for a transpose, which is right only with one position on each rank.
"""

import rankcheck as rc
import torch
import torch.distributed as dist

SIZE = rc.integers(1, 12, multiple_of="world")
QUERIES = rc.tensors("length", "heads", 2, split=0)


def exchange(blocks: torch.Tensor) -> torch.Tensor:
    """Send blocks[r] to rank r, and join the blocks that arrive along the sequence."""
    blocks = blocks.contiguous()
    received = torch.empty_like(blocks)
    dist.all_to_all_single(received, blocks)
    return received.flatten(0, 1)


@rc.given(length=SIZE, heads=SIZE, queries=QUERIES)
def test_sequence_to_heads(length: int, heads: int, queries: torch.Tensor) -> None:
    world = dist.get_world_size()
    blocks = queries.reshape(length // world, world, heads // world, 2).transpose(0, 1)
    rc.same_as_one_process(exchange(blocks), joined=1)


@rc.given(length=SIZE, heads=SIZE, queries=QUERIES)
def faulty_sequence_to_heads(length: int, heads: int, queries: torch.Tensor) -> None:
    world = dist.get_world_size()
    blocks = queries.reshape(world, length // world, heads // world, 2)
    rc.same_as_one_process(exchange(blocks), joined=1)
