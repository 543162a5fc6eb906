"""Training programs, on the CPU or on a GPU."""

from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel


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


def unused_parameters(rank: int, world: int) -> Any:
    model = network()
    model[1].spare = nn.Parameter(torch.ones(1, dtype=torch.float64, device=device()))
    return train(DistributedDataParallel(model, find_unused_parameters=True), rank)


def join(rank: int, world: int) -> Any:
    model = DistributedDataParallel(network())
    with model.join():
        train(model, rank, steps=1 + rank)
    return list(model.parameters())


def comm_hook(rank: int, world: int) -> Any:
    from torch.distributed.algorithms.ddp_comm_hooks import default_hooks

    model = DistributedDataParallel(network())
    model.register_comm_hook(None, default_hooks.allreduce_hook)
    return train(model, rank)


def zero(rank: int, world: int) -> Any:
    from torch.distributed.optim import ZeroRedundancyOptimizer

    model = DistributedDataParallel(network())
    optimizer = ZeroRedundancyOptimizer(model.parameters(), torch.optim.Adam, lr=0.1)
    trained = train(model, rank, optimizer=optimizer)
    optimizer.consolidate_state_dict()
    return trained


def fsdp2(rank: int, world: int) -> Any:
    return train(sharded(world), rank)


def tensor_parallel(rank: int, world: int) -> Any:
    from torch.distributed.tensor import parallel

    plan = {"0": parallel.ColwiseParallel(), "2": parallel.RowwiseParallel()}
    return train(parallel.parallelize_module(network(), mesh(world), plan), 0)


def pipeline(rank: int, world: int) -> Any:
    from torch.distributed.pipelining import PipelineStage, Schedule1F1B

    model = network()
    example = batch(0)[:1].requires_grad_(rank > 0)
    stage = PipelineStage(model, rank, world, example.device, example, model(example))
    schedule = Schedule1F1B(stage, 4, nn.functional.mse_loss)
    schedule.step(*[batch(0)] * (rank == 0), target=batch(1) if rank == world - 1 else None)
    return [each.grad for each in model.parameters()]


def checkpoint(rank: int, world: int) -> Any:
    import torch.distributed.checkpoint as dcp

    saved, loaded = sharded(world), sharded(world)
    train(saved, rank)
    dcp.save(saved.state_dict(), checkpoint_id="checkpoint")
    dcp.load(loaded.state_dict(), checkpoint_id="checkpoint")
    return train(loaded, rank, steps=0)


def objects(rank: int, world: int) -> Any:
    gathered, sent, mine = [None] * world, [{"from": rank}], [None]
    dist.all_gather_object(gathered, "x" * rank)
    dist.broadcast_object_list(sent, world - 1)
    dist.scatter_object_list(mine, None if rank else gathered)
    dist.gather_object(mine, None if rank else gathered)
    return repr((gathered, sent, mine))


PROGRAMS = (
    unused_parameters,
    join,
    comm_hook,
    zero,
    fsdp2,
    tensor_parallel,
    pipeline,
    checkpoint,
    objects,
)
