import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.distributed as dist

import rankcheck


class ThreadGroup(dist.ProcessGroup):
    """One rank of a process group that is written in Python, with a thread to a rank."""

    def __init__(self, rank, board, barrier):
        super().__init__(rank, len(board))
        self.board = board
        self.meeting = barrier

    def exchange(self, value):
        self.board[self.rank()] = value
        self.meeting.wait()
        values = list(self.board)
        self.meeting.wait()
        return values

    def done(self):
        future = torch.futures.Future()
        future.set_result(None)
        return torch._C._distributed_c10d._create_work_from_future(future)

    def broadcast(self, tensors, options):
        tensors[0].copy_(self.exchange(tensors[0].clone())[options.rootRank])
        return self.done()

    def all_to_all_single(self, output, source, arriving, leaving, options):
        chunks = source.clone().split(leaving or len(source) // self.size())
        output.copy_(torch.cat([sent[self.rank()] for sent in self.exchange(chunks)]))
        return self.done()

    alltoall_base = all_to_all_single


def on_two_ranks(function):
    board, barrier = [None, None], threading.Barrier(2, timeout=60)
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(function, [ThreadGroup(rank, board, barrier) for rank in range(2)]))


@pytest.mark.parametrize(
    ("gradient", "due"),
    [("local", [[1], [20, 30]]), ("scaled", [[2], [40, 60]]), ("sum", [[11], [22, 33]])],
)
def test_gathers_uneven_rows_over_a_python_group(gradient, due):
    def run(group):
        rows = torch.tensor([[5.0], [6.0, 7.0]][group.rank()], requires_grad=True)
        result = rankcheck.all_gather_with_grad(rows, group, gradient)
        result.backward(torch.tensor([1.0, 2.0, 3.0]) * 10 ** group.rank())
        assert result.tolist() == [5, 6, 7]
        assert not rankcheck.all_gather_no_grad(rows, group).requires_grad
        return rows.grad.tolist()

    assert on_two_ranks(run) == due


def test_mismatched_shapes_raise_on_every_rank():
    def run(group):
        with pytest.raises(RuntimeError, match=r"rank 0 has Float \[1, 1\] and rank 1 .* \[1, 2\]"):
            rankcheck.all_gather_no_grad(torch.ones(1, 1 + group.rank()), group)

    on_two_ranks(run)


def test_needs_a_process_group():
    for gather in rankcheck.all_gather_with_grad, rankcheck.all_gather_no_grad:
        with pytest.raises(RuntimeError, match="init_process_group"):
            gather(torch.ones(1))
        with pytest.raises(RuntimeError, match="not a member"):
            gather(torch.ones(1), dist.GroupMember.NON_GROUP_MEMBER)


def test_refuses_an_unknown_gradient_rule():
    with pytest.raises(ValueError, match="local, scaled, sum"):
        rankcheck.all_gather_with_grad(torch.ones(1), gradient="mean")


def test_torch_is_imported_late_and_its_version_checked_first():
    program = """
import sys, rankcheck
assert "torch" not in sys.modules
import torch
torch.__version__ = "1.0.0"
try:
    rankcheck.all_gather_no_grad
except ImportError as error:
    print(error)
assert "rankcheck._native" not in sys.modules
"""
    said = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert "but this is torch 1.0.0" in said
    assert "pip install" in said
