import rankcheck as rc
from mmengine import dist
from torch import Tensor


@rc.given(size=rc.integers(1, 20), padded=rc.booleans())
def test_collect_results(size: int, padded: bool) -> None:
    """The samples are dealt as DefaultSampler deals them, with and without `round_up`."""
    rank, world = dist.get_dist_info()
    dealt = size + -size % world * padded
    results = dist.collect_results([index % size for index in range(rank, dealt, world)], size)
    if rank == 0:
        rc.same_as_one_process(results)


@rc.given(x=rc.tensors(3, 4), view=rc.sampled_from(["whole", "transposed", "row", "column"]))
def test_broadcast(x: Tensor, view: str) -> None:
    x = x + dist.get_rank()
    data = {"whole": x, "transposed": x.T, "row": x[0], "column": x[:, 0]}[view]
    dist.broadcast(data)
    rc.same_as_one_process(data)
