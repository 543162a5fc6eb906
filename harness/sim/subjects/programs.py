"""Training programs and calls, each of which returns what it computed on this rank.

`subject` is an all_reduce that first runs those of one set, and writes down their results.
"""

import functools
import json
import random
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

Program = Callable[[int, int], Any]
SETS: dict[str, list[Program]] = {"training": [], "calls": [], "nccl": [], "gpu": []}


def of(name: str) -> Callable[[Program], Program]:
    def add(program: Program) -> Program:
        SETS[name].append(program)
        return program

    return add


def device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


def network() -> nn.Sequential:
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 6), nn.Tanh(), nn.Linear(6, 4)).double().to(device())


def batch(seed: int) -> Tensor:
    return torch.arange(16.0, dtype=torch.float64).add(seed).sin().view(4, 4).to(device())


def train(model: nn.Module, seed: int, steps: int = 2, optimizer: Any = None) -> list[Tensor]:
    optimizer = optimizer or torch.optim.Adam(model.parameters(), 0.1)
    for step in range(steps):
        optimizer.zero_grad()
        model(batch(seed + step)).square().mean().backward()
        optimizer.step()
    return [getattr(each, "full_tensor", each.detach)() for each in model.parameters()]


def mesh(world: int) -> Any:
    from torch.distributed.device_mesh import init_device_mesh

    return init_device_mesh(device(), (world,))


def sharded(world: int) -> nn.Module:
    from torch.distributed._composable.fsdp import fully_shard

    model, ranks = network(), mesh(world)
    for module in model[0], model[2], model:
        fully_shard(module, mesh=ranks)
    return model


@of("training")
def unused_parameters(rank: int, world: int) -> Any:
    model = network()
    model[1].spare = nn.Parameter(torch.ones(1, dtype=torch.float64, device=device()))
    return train(DistributedDataParallel(model, find_unused_parameters=True), rank)


@of("training")
def join(rank: int, world: int) -> Any:
    model = DistributedDataParallel(network())
    with model.join():
        train(model, rank, steps=1 + rank)
    return list(model.parameters())


@of("training")
def comm_hook(rank: int, world: int) -> Any:
    from torch.distributed.algorithms.ddp_comm_hooks import default_hooks

    model = DistributedDataParallel(network())
    model.register_comm_hook(None, default_hooks.allreduce_hook)
    return train(model, rank)


@of("training")
def zero(rank: int, world: int) -> Any:
    from torch.distributed.optim import ZeroRedundancyOptimizer

    model = DistributedDataParallel(network())
    optimizer = ZeroRedundancyOptimizer(model.parameters(), torch.optim.Adam, lr=0.1)
    trained = train(model, rank, optimizer=optimizer)
    optimizer.consolidate_state_dict()
    return trained


@of("training")
def fsdp2(rank: int, world: int) -> Any:
    return train(sharded(world), rank)


@of("training")
def tensor_parallel(rank: int, world: int) -> Any:
    from torch.distributed.tensor import parallel

    plan = {"0": parallel.ColwiseParallel(), "2": parallel.RowwiseParallel()}
    return train(parallel.parallelize_module(network(), mesh(world), plan), 0)


@of("training")
def pipeline(rank: int, world: int) -> Any:
    from torch.distributed.pipelining import PipelineStage, Schedule1F1B

    model = network()
    example = batch(0)[:1].requires_grad_(rank > 0)
    stage = PipelineStage(model, rank, world, example.device, example, model(example))
    schedule = Schedule1F1B(stage, 4, nn.functional.mse_loss)
    schedule.step(*[batch(0)] * (rank == 0), target=batch(1) if rank == world - 1 else None)
    return [each.grad for each in model.parameters()]


@of("training")
def checkpoint(rank: int, world: int) -> Any:
    import torch.distributed.checkpoint as dcp

    saved, loaded = sharded(world), sharded(world)
    train(saved, rank)
    dcp.save(saved.state_dict(), checkpoint_id="checkpoint")
    dcp.load(loaded.state_dict(), checkpoint_id="checkpoint")
    return train(loaded, rank, steps=0)


@of("training")
def objects(rank: int, world: int) -> Any:
    gathered, sent, mine = [None] * world, [{"from": rank}], [None]
    dist.all_gather_object(gathered, "x" * rank)
    dist.broadcast_object_list(sent, world - 1)
    dist.scatter_object_list(mine, None if rank else gathered)
    dist.gather_object(mine, None if rank else gathered)
    return repr((gathered, sent, mine))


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


@of("calls")
def random_calls(rank: int, world: int) -> Any:
    draw = random.Random(world)
    return [random_call(draw, rank, world) for _ in range(200)]


def on_gpu(*values: Any) -> Tensor:
    return torch.tensor(values, device="cuda")


@of("nccl")
def other_shapes(rank: int, world: int) -> Any:
    stack, slots = (
        torch.empty(world, device="cuda"),
        [on_gpu(*[0] * r) for r in range(1, world + 1)],
    )
    dist.all_gather_into_tensor(stack, on_gpu(float(rank))[0])
    dist.all_gather(slots, on_gpu(*[rank] * (rank + 1)))
    assert stack.tolist() == list(range(world))
    assert [slot.tolist() for slot in slots] == [[r] * (r + 1) for r in range(world)]
    arrived = [on_gpu(*[0] * (rank + 1)) for _ in range(world)]
    dist.all_to_all(arrived, slots)
    return arrived


@of("nccl")
def other_reductions(rank: int, world: int) -> Any:
    flags, counts, scaled = on_gpu(True), on_gpu(2 * rank + 1, rank == 0), on_gpu(1.0)
    dist.all_reduce(flags)
    dist.all_reduce(counts, dist.ReduceOp.AVG)
    dist.all_reduce(scaled, dist._make_nccl_premul_sum(0.5))
    assert (flags.view(torch.uint8).item(), counts.tolist()) == (1, [world, 0])
    assert scaled.item() == world / 2
    if rank == 0:
        dist.all_reduce(torch.empty(0, device="cuda"))


@of("nccl")
def one_stream(rank: int, world: int) -> Any:
    first, slots = on_gpu(1), [on_gpu(0) for _ in range(world)]
    dist.all_reduce(first, async_op=True)
    dist.all_gather(slots, first, async_op=True)
    torch.cuda.synchronize()
    assert [slot.item() for slot in slots] == [world] * world


@of("nccl")
def one_batch(rank: int, world: int) -> Any:
    slots = [on_gpu(-1) for _ in range(world)]
    sends = [dist.P2POp(dist.isend, on_gpu(rank), peer) for peer in range(world)]
    receives = [dist.P2POp(dist.irecv, slots[peer], peer) for peer in range(world)]
    (work,) = dist.batch_isend_irecv(sends + receives)
    assert work.wait() and work.wait()
    return slots


@of("nccl")
def gloo_beside_it(rank: int, world: int) -> Any:
    group, count = dist.new_group(backend="gloo"), torch.tensor(1)
    dist.all_reduce(count, group=group)
    dist.monitored_barrier(group)
    return dist.get_backend(), dist.get_backend(group), count


@of("gpu")
def devices(rank: int, world: int) -> Any:
    own, cpu = torch.device("cuda", rank), torch.device("cpu")
    assert (torch.cuda.current_device(), torch.cuda.device_count()) == (rank, world)
    x = torch.ones(2, 2)
    with torch.device("cuda"):
        by_default = nn.Linear(1, 1).weight
    for each in (
        *(x.cuda(), x.to(rank), x.to(own, torch.int64)[0], x.pin_memory().cuda(non_blocking=True)),
        *(torch.cuda.FloatTensor([1]), x.type(torch.cuda.LongTensor), x.type_as(by_default)),
        *(nn.Linear(1, 1).to(rank).bias, x.new_ones(1, device=own), torch.LongTensor([1]).cuda()),
    ):
        assert each.device == own and each.is_cuda and each.cpu().device == cpu
    for each in (
        x,
        torch.Tensor([1]),
        torch.tensor([x.cuda().sum()]),
        nn.Linear(1, 1).cuda().cpu().bias,
    ):
        assert each.device == cpu and not each.is_cuda
    assert x.cuda().add_(1).sum() == 8 and x.sum() == 4
    with torch.cuda.device(0):
        torch.save(x.cuda(), f"saved-{rank}")
    assert torch.load(f"saved-{rank}").device.index == 0
    assert torch.load(f"saved-{rank}", map_location=own).device == own
    seen: list[Any] = []
    thread = threading.Thread(target=lambda: seen.append(x.cuda().device))
    thread.start()
    thread.join()
    leaf = x.cuda().requires_grad_()
    leaf.register_hook(lambda _: seen.append(torch.ones(1, device="cuda").device))
    leaf.sum().backward()
    assert leaf.grad is not None and [*seen, leaf.grad.device] == [torch.device(0), own, own]
    return torch.cuda.get_device_properties(own).total_memory


@of("gpu")
def streams(rank: int, world: int) -> Any:
    side, (start, end) = torch.cuda.Stream(), [torch.cuda.Event(enable_timing=True) for _ in "ab"]
    start.record()
    with torch.cuda.stream(side), torch.cuda.nvtx.range("side"):
        x = on_gpu(rank)
        dist.all_reduce(x)
    torch.cuda.current_stream().wait_stream(side)
    x.record_stream(side)
    end.record()
    assert start.elapsed_time(end) > 0
    return x


@of("gpu")
def generators(rank: int, world: int) -> Any:
    from torch.utils.checkpoint import checkpoint

    torch.manual_seed(rank)
    on_cpu = torch.rand(2)
    torch.manual_seed(rank)
    torch.cuda.manual_seed(7)
    slots = [torch.rand(2, device="cuda") for _ in range(world)]
    dist.all_gather(slots, own := torch.rand(2, device="cuda"))
    assert all(slot.equal(own) for slot in slots) and torch.rand(2).equal(on_cpu)
    x = torch.ones(64, device="cuda", requires_grad=True)
    dropped = checkpoint(nn.Dropout(), x, use_reentrant=False)
    assert torch.autograd.grad(dropped.sum(), x)[0].equal(dropped)
    return torch.randn(2, device="cuda", generator=torch.Generator("cuda").manual_seed(1))


@of("gpu")
def mixed_precision(rank: int, world: int) -> Any:
    model = torch.compile(DistributedDataParallel(network().float(), [rank]), fullgraph=True)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    scaler = torch.amp.GradScaler("cuda", init_scale=4.0)
    with torch.autocast("cuda"):
        output = model(batch(rank).float().cpu())
    assert output.dtype is torch.float16 and output.is_cuda
    scaler.scale(output.float().mean()).backward()
    scaler.step(optimizer)
    scaler.update()
    return scaler.get_scale(), list(model.state_dict())


@of("gpu")
def sync_batch_norm(rank: int, world: int) -> Any:
    def normed() -> nn.Module:
        return nn.Sequential(network(), nn.BatchNorm1d(4).double(), nn.Tanh()).cuda()

    alone, synced = normed(), nn.SyncBatchNorm.convert_sync_batchnorm(normed())
    alone(torch.cat([batch(each) for each in range(world)])).exp().mean().backward()
    model = DistributedDataParallel(synced, [rank])
    model(batch(rank)).exp().mean().backward()
    for one, many in zip(alone.parameters(), synced.parameters(), strict=True):
        torch.testing.assert_close(many.grad, one.grad)
    torch.testing.assert_close(synced.state_dict(), alone.state_dict())


@of("gpu")
def fsdp(rank: int, world: int) -> Any:
    from torch.distributed.fsdp import FullyShardedDataParallel

    model = FullyShardedDataParallel(network().cpu(), device_id=torch.cuda.current_device())
    return train(model, rank)


def plain(value: Any) -> Any:
    """The order of a sum is the backend's own, so the last digits are left out."""
    if isinstance(value, Tensor):
        return (value.detach().double().round(decimals=6) + 0).tolist()
    return [plain(each) for each in value] if isinstance(value, (list, tuple)) else value


@functools.cache
def run_once(name: str, log: str) -> None:
    rank, world = dist.get_rank(), dist.get_world_size()
    programs = SETS.get(name) or [
        each for some in SETS.values() for each in some if each.__name__ == name
    ]
    results = {program.__name__: plain(program(rank, world)) for program in programs}
    Path(f"{log}-{world}-{rank}.json").write_text(json.dumps(results))


def subject(x: Tensor, name: str, log: str) -> Tensor:
    run_once(name, log)
    total = x.detach().clone(memory_format=torch.contiguous_format)
    dist.all_reduce(total)
    return total
