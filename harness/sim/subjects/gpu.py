"""Programs that use a GPU's devices, streams, generators and wrappers."""

import threading
from typing import Any

import torch
import torch.distributed as dist
from nccl import on_gpu
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from training import batch, network, train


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


def fsdp(rank: int, world: int) -> Any:
    from torch.distributed.fsdp import FullyShardedDataParallel

    model = FullyShardedDataParallel(network().cpu(), device_id=torch.cuda.current_device())
    return train(model, rank)


PROGRAMS = devices, streams, generators, mixed_precision, sync_batch_norm, fsdp
