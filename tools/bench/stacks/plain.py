"""Each sort of fault that the public scripts have, in a few lines of plain torch that assert it.

torchrun --nproc-per-node 2 plain.py
"""

import argparse
import contextlib
import datetime
import os
import pickle
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.nn.functional as differentiable
from torch.utils.data import DistributedSampler, TensorDataset, random_split

FAULTS: list[Callable[[int, Path], None]] = []
DATA = TensorDataset(torch.arange(64.0))


def fault(show: Callable[[int, Path], None]) -> Callable[[int, Path], None]:
    """It gets its rank, and a folder that both ranks share."""
    FAULTS.append(show)
    return show


class Killed(Exception):
    pass


class Kill:
    """The job dies when a save comes to this."""

    def __reduce__(self) -> str:
        raise Killed


@contextlib.contextmanager
def raises(*errors: type[Exception]) -> Iterator[None]:
    try:
        yield
    except errors:
        return
    raise AssertionError("it did not raise")


@fault
def overwritten_in_place(rank: int, folder: Path) -> None:
    torch.save({"step": 1}, last := folder / f"last-{rank}.pt")
    with raises(Killed):
        torch.save({"step": 2, "more": Kill()}, last)
    with raises(RuntimeError, OSError):
        torch.load(last)


@fault
def removed_first(rank: int, folder: Path) -> None:
    torch.save({"step": 1}, last := folder / f"last-{rank}.pt")
    last.unlink()
    with raises(Killed):
        torch.save({"step": 2, "more": Kill()}, folder / f"next-{rank}.pt")
    assert not last.exists()


@fault
def newest_is_unfinished(rank: int, folder: Path) -> None:
    torch.save({"step": 1}, folder / f"{rank}-step-1.pt")
    with raises(Killed):
        torch.save({"step": 2, "more": Kill()}, folder / f"{rank}-step-2.pt")
    with raises(RuntimeError, OSError):
        torch.load(max(folder.glob(f"{rank}-*")))


@fault
def own_save_is_refused(rank: int, folder: Path) -> None:
    torch.save({"args": argparse.Namespace(lr=0.1)}, last := folder / f"last-{rank}.pt")
    with raises(pickle.UnpicklingError):
        torch.load(last, weights_only=True)


@fault
def data_starts_again(rank: int, _: Path) -> None:
    def batches(first_step: int) -> list[list[int]]:
        torch.manual_seed(1337 + rank)
        return [torch.randint(10_000, (4,)).tolist() for _ in range(first_step, 6)]

    assert batches(3) == batches(0)[:3] != batches(0)[3:]


@fault
def average_is_saved(_: int, __: Path) -> None:
    average = torch.optim.swa_utils.AveragedModel(model := torch.nn.Linear(1, 1, bias=False))
    for value in 1.0, 2.0:
        torch.nn.init.constant_(model.weight, value)
        average.update_parameters(model)
    model.load_state_dict(average.module.state_dict())
    assert model.weight == 1.5


@fault
def optimizer_is_not_saved(_: int, __: Path) -> None:
    def train(weight: torch.Tensor, steps: int) -> torch.Tensor:
        optimizer = torch.optim.Adam([weight := weight.detach().clone().requires_grad_()], lr=0.3)
        for _step in range(steps):
            optimizer.zero_grad()
            weight.square().sum().backward()
            optimizer.step()
        return weight

    assert not train(train(torch.ones(1), 3), 3).allclose(train(torch.ones(1), 6), atol=0.1)


@fault
def no_set_epoch(_: int, __: Path) -> None:
    sampler: DistributedSampler[int] = DistributedSampler(DATA, shuffle=True)
    assert list(sampler) == list(sampler)


@fault
def one_seed_for_all(_: int, __: Path) -> None:
    torch.manual_seed(0)
    dist.broadcast(first := (batch := torch.randint(1024, (32,))).clone(), 0)
    assert batch.equal(first)


@fault
def split_by_own_seed(rank: int, _: Path) -> None:
    torch.manual_seed(rank)  # as if there were no seed
    training, _test = random_split(DATA, [48, 16])
    sampler: DistributedSampler[int] = DistributedSampler(training)
    uses = torch.tensor([training.indices[each] for each in sampler]).bincount(minlength=64)
    dist.all_reduce(uses)
    assert uses.max() == 2


@fault
def metric_of_one_share(rank: int, _: Path) -> None:
    (losses,) = DATA.tensors
    assert losses[rank::2].mean() != losses.mean()


@fault
def read_without_barrier(rank: int, folder: Path) -> None:
    if rank == 0:
        time.sleep(1)
        torch.save({"step": 1}, folder / "best.pt")
    else:
        with raises(FileNotFoundError):
            torch.load(folder / "best.pt")


@fault
def folder_made_twice(rank: int, folder: Path) -> None:
    assert not (folder / "save").exists()
    time.sleep(1 + rank)
    with raises(FileExistsError) if rank else contextlib.nullcontext():
        os.makedirs(folder / "save")


@fault
def all_write_one_file(rank: int, folder: Path) -> None:
    (folder / "sample").write_text(str(rank))
    dist.barrier()
    dist.all_reduce(kept := torch.tensor(int((folder / "sample").read_text() == str(rank))))
    assert kept == 1


@fault
def reduction_has_no_backward(rank: int, _: Path) -> None:
    (samples,), weight = DATA.tensors, torch.ones(1, requires_grad=True)
    total = (samples[rank::2] * weight).sum()
    dist.all_reduce(total.detach())
    (gradient,) = torch.autograd.grad(total.square(), weight)
    dist.all_reduce(gradient.div_(2))  # as DDP does
    assert gradient == torch.autograd.grad((samples * weight).sum().square(), weight)[0] / 2


@fault
def clipped_by_one_stage(rank: int, _: Path) -> None:
    gradient = torch.tensor([3.0, 4.0][rank])
    dist.broadcast(norm := gradient.abs(), 0)
    dist.all_reduce(squares := (gradient / norm).square())
    assert squares.sqrt() > 1.6  # The limit was 1.


@fault
def sharded_gradient_is_summed(_: int, __: Path) -> None:
    table = torch.ones(1, requires_grad=True)  # Each rank has one, and looks up all four samples.
    own_share = differentiable.all_to_all_single(torch.empty(4), table.repeat(4))
    own_share.view(2, 2).sum(0).mean().backward()
    assert table.grad == 2  # The mean over all samples has a gradient of 1.


@fault
def one_rank_broadcasts(rank: int, _: Path) -> None:
    group = dist.new_group(timeout=datetime.timedelta(seconds=1))
    assert isinstance(group, dist.ProcessGroup)
    with raises(RuntimeError):  # Without that time-out, both would hang.
        if rank == 0:  # as in its handler of SIGTERM, while the other goes on with its step
            dist.broadcast(torch.ones(1), 1, group)
        else:
            dist.all_reduce(torch.ones(8), group=group)


@fault
def stages_expect_one_shape(rank: int, _: Path) -> None:
    if rank == 0:
        dist.send(torch.ones(1, 8), 1)  # the short last batch
    else:
        dist.recv(batch := torch.zeros(2, 8), 0)
        assert not batch[1].any()


if __name__ == "__main__":
    dist.init_process_group("gloo")
    with tempfile.TemporaryDirectory() as own:
        dist.broadcast_object_list(shared := [own])
        for show in FAULTS:
            os.makedirs(folder := Path(shared[0], show.__name__), exist_ok=True)
            dist.barrier()
            show(dist.get_rank(), folder)
            dist.barrier()
            if dist.get_rank() == 0:
                print(f"shown: {show.__name__}", flush=True)
    dist.destroy_process_group()
