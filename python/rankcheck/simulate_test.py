import pytest
import torch

import rankcheck


@pytest.mark.parametrize(
    ("collective", "op", "due"),
    [
        ("all_gather", "sum", [[1, 2, 3, 4], [1, 2, 3, 4]]),
        ("all_reduce", "product", [[3, 8], [3, 8]]),
        ("reduce_scatter", "sum", [[4], [6]]),
        ("all_to_all", "sum", [[1, 3], [2, 4]]),
    ],
)
def test_gives_every_ranks_result(collective, op, due):
    results = rankcheck.simulate(torch.tensor([[1, 2], [3, 4]], dtype=torch.int32), collective, op)
    assert [result.tolist() for result in results] == due
    assert {result.dtype for result in results} == {torch.int32}


def test_refuses_bad_input():
    with pytest.raises(ValueError, match="rank 1 has length 2 but rank 0 has 1"):
        rankcheck.simulate([torch.ones(1), torch.ones(2)], "all_gather")
    with pytest.raises(TypeError, match="rank 0 has a list"):
        rankcheck.simulate([[1, 2]], "all_gather")
