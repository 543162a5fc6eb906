import copy
import os
import threading
from datetime import timedelta
from pathlib import Path

import pytest
import rankcheck
import torch
import torch.distributed as dist
from torch.distributed import ReduceOp
from torch.distributed import _functional_collectives as functional
from torch.nn.parallel import DistributedDataParallel

FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
INTEGERS = [torch.int8, torch.uint8, torch.int32, torch.int64]
DUE = {
    ReduceOp.SUM: lambda x: x.sum(0),
    ReduceOp.AVG: lambda x: x.mean(0),
    ReduceOp.MAX: lambda x: x.amax(0),
    ReduceOp.MIN: lambda x: x.amin(0),
    ReduceOp.PRODUCT: lambda x: x.prod(0),
}


def values(*shape, dtype=torch.float32, high=1000):
    """The same on every rank; row r is usually rank r's input."""
    return torch.randint(-2, high, shape, generator=torch.Generator().manual_seed(1)).to(dtype)


def same(got, due):
    assert got.dtype == due.dtype and torch.equal(got, due), (got, due)


@pytest.mark.parametrize("world", [2, 3])
def test_reductions(launch, placement, world):
    def body(rank):
        for dtype in FLOATS + INTEGERS:
            for op, reference in DUE.items():
                if op == ReduceOp.AVG and dtype in INTEGERS:
                    continue
                for chunk in 0, 37, 300_007 if dtype == torch.float32 else 7001:
                    inputs = values(world, world * chunk, dtype=dtype, high=4)
                    due = reference(inputs).to(dtype)
                    part = torch.empty(chunk, dtype=dtype)
                    dist.reduce_scatter_tensor(part, inputs[rank], op)
                    same(part, due.view(world, chunk)[rank])
                    dist.all_reduce(inputs[rank], op)
                    same(inputs[rank], due)

    launch(world, body, prepare=placement).results()


@pytest.mark.parametrize("scale", [1, 100_003])
def test_uneven_splits(launch, placement, scale):
    rows = [2 * scale, 0, 3 * scale]

    def body(rank):
        whole = values(sum(rows), 2)
        parts = [torch.empty(n, 2) for n in rows]
        dist.all_gather(parts, whole.split(rows)[rank])
        same(torch.cat(parts), whole)

        dist.reduce_scatter(parts[rank], list((whole * rank).split(rows)))
        same(parts[rank], 3 * whole.split(rows)[rank])

        arrived = torch.empty(3 * rows[rank], 2)
        dist.all_to_all_single(arrived, whole + rank, [rows[rank]] * 3, rows)
        same(arrived, torch.cat([whole.split(rows)[rank] + source for source in range(3)]))

        dist.all_to_all(parts, [torch.full((rows[rank], 2), 10.0 * rank + to) for to in range(3)])
        for source, part in enumerate(parts):
            same(part, torch.full_like(part, 10 * source + rank))

    launch(3, body, prepare=placement).results()


def test_rooted_object_and_functional_collectives(launch, placement):
    def body(rank):
        inputs = values(3, 200_000)
        mine = inputs[rank].clone()
        dist.reduce(mine, 2)
        same(mine, inputs.sum(0) if rank == 2 else inputs[rank])
        dist.broadcast(mine, 2)
        same(mine, inputs.sum(0))
        dist.scatter(mine, list(inputs) if rank == 1 else None, 1)
        same(mine, inputs[rank])
        gathered = torch.zeros_like(inputs)
        dist.gather(mine, list(gathered) if rank == 1 else None, 1)
        same(gathered, inputs * (rank == 1))
        names = [None] * 3
        dist.all_gather_object(names, "x" * rank)
        assert names == ["", "x", "xx"]
        flags = torch.tensor([True, rank == 1, False])
        dist.all_reduce(flags)
        assert flags.view(torch.uint8).tolist() == [1, 1, 0]
        bits = torch.tensor([9 << rank])
        dist.all_reduce(bits, ReduceOp.BXOR)
        assert bits.item() == 63
        part = functional.reduce_scatter_tensor(torch.arange(3.0), "sum", 0, dist.group.WORLD)
        assert functional.wait_tensor(part).item() == 3 * rank

    launch(3, body, prepare=placement).results()


def test_strided_and_overlapping_tensors(launch):
    def body(rank):
        grids = values(2, 6, 4)
        mine = grids[rank].clone()
        dist.all_reduce(mine[:, 1])
        due = grids[rank].clone()
        due[:, 1] = grids.sum(0)[:, 1]
        same(mine, due)
        dist.broadcast(mine.t()[::2], 1)
        due[:, ::2] = grids[1][:, ::2]
        same(mine, due)

        gathered = torch.empty(6, 8).t()
        dist.all_gather_into_tensor(gathered, grids[rank].t())
        same(gathered, torch.cat([grids[0].t(), grids[1].t()]))
        with pytest.raises(RuntimeError, match="expanded"):
            dist.all_reduce(torch.ones(1).expand(3))

        inputs = values(2, 600_000)
        mine = inputs[rank].clone()
        dist.all_to_all_single(mine[2:], mine[:-2])
        same(mine[2:], inputs[:, :-2].chunk(2, 1)[rank].flatten())
        mine = inputs[rank].clone()
        dist.reduce_scatter_tensor(mine[:300_000], mine)
        same(mine[:300_000], inputs.sum(0).chunk(2)[rank])
        gathered = inputs * (torch.arange(2) == rank)[:, None]
        dist.all_gather_into_tensor(gathered.view(-1), gathered[rank])
        same(gathered, inputs)

    launch(2, body).results()


def test_floats_are_added_in_rank_order_and_in_float32(launch, placement):
    def body(rank):
        for dtype in FLOATS[:3]:
            for length in 5, 100_001:
                inputs = torch.randn(3, length, generator=torch.Generator().manual_seed(2))
                inputs[:, 0] = 1e-40
                inputs = inputs.to(dtype)
                due = (inputs[0].float() + inputs[1] + inputs[2]).to(dtype)
                torch.set_flush_denormal(rank == 0)
                dist.all_reduce(inputs[rank])
                torch.set_flush_denormal(False)
                same(inputs[rank], due)

    launch(3, body, prepare=placement).results()


def test_ranks_that_disagree_all_raise_and_carry_on(launch, placement):
    def body(rank):
        odd = rank == 2
        x = torch.ones(6)
        mistakes = {
            "op: rank 0 has all_reduce but rank 2 has barrier": lambda: (
                dist.barrier() if odd else dist.all_reduce(x)
            ),
            "size: rank 0 has 6 elements for rank 2, which expects 900000": lambda: dist.all_reduce(
                torch.ones(900_000) if odd else x
            ),
            "dtype: rank 0 has float32 but rank 2 has int32": lambda: dist.all_reduce(
                x.int() if odd else x
            ),
            "reduce op: rank 0 has sum but rank 2 has max": lambda: dist.all_reduce(
                x, ReduceOp.MAX if odd else ReduceOp.SUM, async_op=True
            ).wait(),
            "root: rank 0 has 0 but rank 2 has 1": lambda: dist.broadcast(x, int(odd)),
            "size: rank 0 has 2 elements for rank 2, which expects 1": lambda: (
                dist.all_to_all_single(x, x + 1, [1, 2, 3] if odd else None)
            ),
            "on rank 2, split sizes": lambda: dist.all_to_all_single(
                x, x + 1, [-1, 4, 3] if odd else None
            ),
            "on rank 2, the sizes don't fit": lambda: dist.reduce_scatter_tensor(
                x[:2], torch.ones(6 + odd)
            ),
            "avg does not work on dtype int32": lambda: dist.all_reduce(x.int(), ReduceOp.AVG),
        }
        for message, mistake in mistakes.items():
            with pytest.raises(RuntimeError, match=message):
                mistake()
        dist.all_reduce(x)
        same(x, torch.full((6,), 3.0))

    launch(3, body, prepare=placement).results()


def test_async_calls_return_at_once_and_need_no_wait(launch):
    def body(rank):
        groups = [dist.new_group(), dist.new_group()]
        x = torch.ones(2, 4)
        if rank == 0:
            works = [dist.all_reduce(x[i], group=groups[i], async_op=True) for i in (0, 1)]
            assert not works[0].is_completed()
            with pytest.raises(RuntimeError, match="still running"):
                works[0].wait(timedelta(milliseconds=1))
            dist.barrier()
            dist.barrier()
            same(works[1].get_future().wait()[0], torch.full((4,), 2.0))
            works[0].wait()
        else:
            dist.barrier()
            for i in 1, 0:
                dist.all_reduce(x[i], group=groups[i])
            dist.barrier()
        same(x, torch.full((2, 4), 2.0))

        def again(future):
            return dist.all_reduce(future.value()[0], async_op=True).get_future().wait()[0]

        same(dist.all_reduce(x, async_op=True).get_future().then(again).wait(), x * 0 + 8)

    launch(2, body).results()


def test_ddp_and_our_gather_in_a_subgroup(launch, placement):
    def body(rank):
        group = dist.new_group([1, 2])
        if rank == 0:
            return
        torch.manual_seed(rank)
        model = DistributedDataParallel(torch.nn.Linear(3, 2).double(), process_group=group)
        alone = copy.deepcopy(model.module)
        batch = values(5, 3, dtype=torch.float64)
        for _ in range(3):
            rows = model(batch.split([1, 4])[rank - 1])
            rankcheck.all_gather_with_grad(rows, group, "sum").square().mean().backward()
            alone(batch).square().mean().backward()
        torch.testing.assert_close(model.module.weight.grad, alone.weight.grad)

    launch(3, body, prepare=placement).results()


def held():
    """The sizes of this process's shm segments, and its number of descriptors."""
    lines = Path("/proc/self/maps").read_text().splitlines()
    spans = [line.split()[0].split("-") for line in lines if "memfd:rankcheck-shm" in line]
    sizes = [int(end, 16) - int(start, 16) for start, end in spans]
    return sizes, len(os.listdir("/proc/self/fd"))


def test_memory_is_bounded_and_released(launch):
    def body(rank):
        before = held()
        assert len(before[0]) == 1 and before[0][0] < 3 << 20
        for _ in range(3):
            # The thread that makes a group need not outlive it.
            made = []
            maker = threading.Thread(target=lambda made=made: made.append(dist.new_group()))
            maker.start()
            maker.join()
            dist.all_reduce(torch.ones(4 << 20), group=made[0], async_op=True).wait()
            assert held()[0] == before[0] * 2
            dist.destroy_process_group(made[0])
        assert held() == before

    launch(2, body).results()


def test_two_hosts_share_no_memory(launch, on_two_hosts):
    assert launch(2, lambda rank: held()[0], prepare=on_two_hosts).results() == [[], []]


def test_a_store_can_be_used_again(launch, tmp_path):
    def body(rank):
        store = dist.FileStore(str(tmp_path / "again"), 2)
        for _ in range(2):
            dist.destroy_process_group()
            dist.init_process_group("shm", store=store, rank=rank, world_size=2)
            assert len(held()[0]) == 1
            dist.barrier()

    launch(2, body).results()
