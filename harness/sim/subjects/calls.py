"""Random calls of every sort that sim models."""

import random
import threading
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor


class Marked(Tensor):
    pass


def random_call(draw: random.Random, rank: int, world: int) -> list[Tensor]:
    """Makes one call, which all ranks draw alike."""
    from torch.distributed import _functional_collectives as functional

    dtype = draw.choice([torch.float32, torch.bfloat16, torch.int64, torch.uint8])
    rows, root, is_async = draw.randint(1, 3), draw.randrange(world), draw.random() < 0.5
    op: Any = draw.choice([dist.ReduceOp.SUM, dist.ReduceOp.MAX, dist.ReduceOp.MIN])
    bitwise = draw.choice([dist.ReduceOp.BAND, dist.ReduceOp.BOR, dist.ReduceOp.BXOR])
    parts = [(torch.arange(rows) + 3 * rank + other).to(dtype) for other in range(world)]
    x, joined, out = parts[0].clone(), torch.cat(parts), [torch.zeros_like(p) for p in parts]
    whole, on_root, key = torch.zeros_like(joined), rank == root, str(draw.random())
    bits, complex_ = x.int(), x.float() * (1 + 2j)
    after, before = (rank + 1) % world, (rank - 1) % world
    everyone: Any = dist.group.WORLD

    def ring() -> None:
        """The receive is larger than its message."""
        calls = [dist.P2POp(dist.isend, x, after), dist.P2POp(dist.irecv, whole, before)]
        for work in dist.batch_isend_irecv(calls):
            work.wait()

    def tags_out_of_order() -> None:
        works = [dist.isend(parts[tag], after, tag=tag) for tag in (0, 1)]
        for tag in (1, 0):
            dist.recv(out[tag], before, tag=tag)
        for work in works:
            assert work and not work.is_completed() and work.wait() and work.is_completed()

    def from_any() -> None:
        if rank == 0:
            out[1].fill_(dist.recv(out[0], tag=7))
        elif rank == 1:
            dist.send(x, 0, tag=7)

    def on_a_thread() -> None:
        sender = threading.Thread(target=dist.send, args=(x, after))
        sender.start()
        dist.recv(out[0], before)
        sender.join()

    def local_group() -> None:
        members = sorted({root, world - 1}) if rank in (root, world - 1) else [rank]
        group = dist.new_group(members, use_local_synchronization=True)
        dist.broadcast(x, members[-1], group)
        dist.destroy_process_group(group)

    def reduce() -> None:
        dist.reduce(x, root, op)
        x.mul_(on_root)  # Gloo leaves anything on the other ranks.

    def functionals() -> None:
        summed = functional.all_reduce(x, "sum", everyone)
        dist.all_gather(out, summed)  # It is still wrapped in a subclass.
        whole.copy_(functional.all_gather_tensor(x, 0, everyone))

    def futures() -> None:
        first = dist.all_reduce(x, op, async_op=True).get_future().then(lambda f: f.value()[0] + 1)
        second = dist.all_gather(out, parts[1], async_op=True).get_future()
        x.copy_(torch.futures.collect_all([first, second]).wait()[0].value())

    def future_across_a_receive() -> None:
        if rank == 1:
            dist.send(parts[1], 0)
        future = dist.all_reduce(x, op, async_op=True).get_future().then(lambda _: None)
        if rank == 0:
            dist.recv(out[0], 1)
        future.wait()

    def coalesced() -> None:
        with dist._coalescing_manager():
            dist.all_reduce(x, op)
            dist.all_reduce(joined, op)
        dist.all_gather_coalesced([[slot] for slot in out], [x])
        dist.all_reduce_coalesced([x, whole], op, async_op=True).wait()

    def sparse() -> None:
        own = torch.sparse_coo_tensor([[0, rank]], [1.0, 2.0], (world + 1,))
        dist.all_reduce(own)
        bits.fill_(int(own.coalesce().values().square().sum()))

    def store() -> None:
        shared = dist.distributed_c10d._get_default_store()
        shared.set(f"{key}/{rank}", str(rank))
        shared.add(key, 1)
        while shared.add(key, 0) < world:
            pass
        x.fill_(int(shared.get(f"{key}/{after}")))

    calls: list[Callable[[], Any]] = [
        lambda: dist.all_reduce(x, op, async_op=is_async),
        lambda: dist.all_reduce(bits, bitwise, async_op=is_async),
        lambda: dist.all_reduce(complex_, async_op=is_async),
        lambda: dist.all_reduce(x.as_subclass(Marked), op, async_op=is_async),
        lambda: dist.broadcast(x, root, async_op=is_async),
        lambda: dist.all_gather(out, x, async_op=is_async),
        lambda: dist.all_gather_into_tensor(whole, x, async_op=is_async),
        lambda: dist.reduce_scatter(x, parts, op, async_op=is_async),
        lambda: dist.reduce_scatter_tensor(x, joined, op, async_op=is_async),
        lambda: dist.all_to_all(out, parts, async_op=is_async),
        lambda: dist.all_to_all_single(whole, joined, async_op=is_async),
        lambda: dist.gather(x, out if on_root else None, root, async_op=is_async),
        lambda: dist.scatter(x, parts if on_root else None, root, async_op=is_async),
        lambda: dist.barrier(async_op=is_async),
        dist.monitored_barrier,
        *(ring, tags_out_of_order, from_any, on_a_thread, local_group, reduce, functionals),
        *(futures, future_across_a_receive, coalesced, sparse, store),
    ]
    if work := draw.choice(calls)():
        work.wait()
    return [x, whole, bits, torch.view_as_real(complex_), *out]


def random_calls(rank: int, world: int) -> Any:
    draw = random.Random(world)
    return [random_call(draw, rank, world) for _ in range(200)]


PROGRAMS = (random_calls,)
