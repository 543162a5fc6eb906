import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from torch.autograd import forward_ad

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


def on_gloo(function):
    """Runs `function(group)` on two ranks of Gloo, with a thread to a rank."""
    store = dist.HashStore()

    def run(rank):
        options = dist.ProcessGroupGloo._Options()
        options._devices = [dist.ProcessGroupGloo.create_device(hostname="127.0.0.1")]
        options._timeout = timedelta(seconds=30)
        group = dist.ProcessGroup(store, rank, 2)
        gloo = dist.ProcessGroupGloo(store, rank, 2, options)
        group._register_backend(torch.device("cpu"), group.BackendType.GLOO, gloo)
        group._set_default_backend(group.BackendType.GLOO)
        result = function(group)
        gloo.barrier().wait()
        return result

    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(run, range(2)))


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


def test_sum_has_derivatives_of_higher_order():
    def run(group):
        x = torch.tensor([1.0 + group.rank()], requires_grad=True)
        w = torch.tensor(2.0, requires_grad=True)
        loss = rankcheck.all_gather_with_grad(x * w, group, "sum").sum() ** 2 / 2
        (g,) = torch.autograd.grad(loss, x, create_graph=True)
        (second,) = torch.autograd.grad(g.pow(2).sum(), w, create_graph=True)
        (third,) = torch.autograd.grad(second, w)
        return torch.stack([second.detach(), third])

    # In one process the squares of g add up to 72 w^4.
    assert sum(on_gloo(run)).tolist() == [2304, 3456]


def test_sum_has_second_derivatives_where_one_ranks_loss_is_linear():
    def run(group):
        x = torch.tensor([1.0 + group.rank()], requires_grad=True)
        w = torch.tensor(2.0, requires_grad=True)
        total = rankcheck.all_gather_with_grad(x * w, group, "sum").sum()
        loss = total * 0 if group.rank() else total**2
        (g,) = torch.autograd.grad(loss, x, create_graph=True)
        return torch.autograd.grad(g.pow(2).sum(), w)[0]

    assert sum(on_gloo(run)) == 2304


@pytest.mark.parametrize("gradient", ["local", "scaled", "sum"])
@pytest.mark.parametrize("tracked", [False, True])
@pytest.mark.parametrize(("duals", "due"), [((0, 1), [50, 60, 70]), ((1,), [0, 60, 70])])
def test_gathers_the_tangent(gradient, tracked, duals, due):
    def run(group):
        rows = torch.tensor([[5.0], [6.0, 7.0]][group.rank()], requires_grad=tracked)
        if group.rank() in duals:
            rows = forward_ad.make_dual(rows, rows.detach() * 10)
        result = rankcheck.all_gather_with_grad(rows, group, gradient)
        assert result.requires_grad == tracked
        assert forward_ad.unpack_dual(rankcheck.all_gather_no_grad(rows, group)).tangent is None
        return [part.tolist() for part in forward_ad.unpack_dual(result)]

    with forward_ad.dual_level():
        assert on_gloo(run) == [[[5, 6, 7], due]] * 2


def test_sum_mixes_forward_and_reverse_mode():
    def run(group):
        x = torch.tensor([1.0 + group.rank()], requires_grad=True)
        direction = torch.tensor([10.0 ** group.rank()], requires_grad=True)
        rows = rankcheck.all_gather_with_grad(forward_ad.make_dual(x, direction), group, "sum")
        loss = rows.prod() ** 2 / 2
        (g,) = torch.autograd.grad(loss, x, create_graph=True)
        (h,) = torch.autograd.grad(forward_ad.unpack_dual(loss).tangent, x)
        return forward_ad.unpack_dual(g).tangent.item(), h.item()

    # The Hessian of (ab)^2 at (1, 2) is [[8, 8], [8, 2]], and the direction is (1, 10).
    with forward_ad.dual_level():
        assert on_gloo(run) == [(88, 88), (28, 28)]


@pytest.mark.parametrize("constant_rows", [0, 1])
def test_sum_completes_where_one_input_needs_no_gradient(constant_rows):
    def run(group):
        rows = torch.ones(2, requires_grad=True) if group.rank() else torch.ones(constant_rows)
        weight = torch.tensor(10.0 ** group.rank(), requires_grad=True)
        (rankcheck.all_gather_with_grad(rows, group, "sum") * weight).sum().backward()
        assert not rankcheck.all_gather_with_grad(rows.detach(), group, "sum").requires_grad
        return rows.grad.tolist() if rows.requires_grad else None

    assert on_gloo(run) == [None, [11, 11]]


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_sum_raises_rather_than_wait_for_a_rank_with_gradients_off(mode):
    def run(group):
        rows = torch.ones(1, requires_grad=True)
        with mode() if group.rank() else torch.enable_grad():
            result = rankcheck.all_gather_with_grad(rows, group, "sum")
        assert result.tolist() == [1, 1]
        cause = "does not require grad" if group.rank() else "rank 1 gathered with gradients turned"
        with pytest.raises(RuntimeError, match=cause):
            result.sum().backward()

    on_gloo(run)


# Small and large tensors travel by different calls.
@pytest.mark.parametrize("rows", [(2, 2), (0, 1), (200_000, 2)])
@pytest.mark.parametrize("dtype", ["complex64", "complex128", "int16", "uint32", "float8_e5m2"])
def test_gathers_dtypes_that_gloo_lacks(dtype, rows):
    dtype = getattr(torch, dtype)
    whole = torch.randint(256, (sum(rows), 3 * dtype.itemsize), dtype=torch.uint8)

    def run(group):
        result = rankcheck.all_gather_no_grad(whole.view(dtype).split(rows)[group.rank()], group)
        return result.dtype, result.view(torch.uint8).equal(whole)

    assert on_gloo(run) == [(dtype, True)] * 2


def test_sums_complex_gradients():
    def run(group):
        rows = torch.tensor([1j, 2j][: 1 + group.rank()], requires_grad=True)
        result = rankcheck.all_gather_with_grad(rows.conj(), group, "sum")
        assert result.tolist() == [-1j, -1j, -2j]
        result.backward(torch.tensor([1j, 2j, 3 + 3j]).mul(10 ** group.rank()).conj())
        return rows.grad.tolist()

    assert on_gloo(run) == [[11j], [22j, 33 + 33j]]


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
