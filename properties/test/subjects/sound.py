"""Users' properties of sound code. A failure reported for any of them is a false alarm."""

import math

import rankcheck as rc
import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Partial, Shard
from torch.nn.parallel import DistributedDataParallel


def _summed(tensor):
    total = tensor.clone()
    dist.all_reduce(total)
    return total


def _gathered(tensor):
    pieces = [torch.empty_like(tensor) for _ in range(dist.get_world_size())]
    dist.all_gather(pieces, tensor.contiguous())
    return pieces


@rc.given(losses=rc.rows(dtype=torch.float32))
def float32_mean(losses):
    """The ranks add in another order than one process does, and the terms may cancel."""
    mean = _summed(losses.sum()) / _summed(torch.tensor(len(losses)))
    rc.same_as_one_process(mean)
    rc.same_on_all_ranks(mean)


@rc.given(values=rc.rows(dtype=torch.float32, low=9, high=11))
def variance_from_moments(values):
    """Two moments near 100 are subtracted, so rounding is large beside the result."""
    count = values.new_tensor(len(values))
    count, total, squares = _summed(torch.stack([count, values.sum(), values.square().sum()]))
    rc.same_as_one_process(squares / count - (total / count).square())


@rc.given(
    grads=rc.rows(3, low=-4, high=4),
    dtype=rc.sampled_from([torch.float16, torch.bfloat16]),
)
def half_precision_sum(grads, dtype):
    """Each rank's partial sum is rounded to half precision, where one process rounds once."""
    rc.same_as_one_process(_summed(grads.to(dtype).sum(0)))


@rc.given(scores=rc.rows(), labels=rc.rows(dtype=torch.int64, low=0, high=3))
def absent_class_is_nan(scores, labels):
    """A class with no rows has a mean of NaN, on every rank and on one process."""
    totals = _summed(scores.new_zeros(4).index_add(0, labels, scores))
    means = totals / _summed(torch.bincount(labels, minlength=4))
    rc.same_as_one_process(means)
    rc.same_on_all_ranks(means)


@rc.given(scores=rc.rows(), labels=rc.rows(dtype=torch.int64, low=0, high=1))
def recall_assumes_a_positive(scores, labels):
    """A batch with no positive label would divide by zero, so it is dropped."""
    positive = labels == 1
    counts = torch.stack([(positive & (scores > 0)).sum(), positive.sum()])
    found, positives = _summed(counts).tolist()
    rc.assume(positives > 0)
    assert 0 <= found <= positives
    rc.same_as_one_process(found / positives)


@rc.given(rewards=rc.rows(), labels=rc.rows(dtype=torch.int64, low=0, high=2))
def report_on_rank_zero(rewards, labels):
    """Only rank 0 gets the results, and it reports them as a nest of plain values."""
    best = rewards.max() if len(rewards) else rewards.new_tensor(-math.inf)
    counts = torch.bincount(labels, minlength=3)
    dist.reduce(best, dst=0, op=dist.ReduceOp.MAX)
    dist.reduce(counts, dst=0)
    if dist.get_rank() == 0:
        classes = [
            (name, count or None)
            for name, count in zip(["cat", "dog", "fox"], counts.tolist(), strict=True)
        ]
        metrics = {"best": best.item(), "histogram": counts.numpy(), "classes": classes}
        rc.same_as_one_process({"split": "validation", "metrics": metrics})


@rc.given(predictions=rc.rows(2))
def padding_removed(predictions):
    """The gather deals rows out in turn and skips the padding, so only their order changes."""
    counts = [int(count) for count in _gathered(torch.tensor([len(predictions)]))]
    padding = predictions.new_zeros(max(counts) - len(predictions), 2)
    pieces = _gathered(torch.cat([predictions, padding]))
    kept = [
        piece[row]
        for row in range(max(counts))
        for piece, count in zip(pieces, counts, strict=True)
        if row < count
    ]
    rc.same_as_one_process(torch.stack(kept), ordered=False)


@rc.given(features=rc.integers(1, 4), use_bias=rc.booleans())
def weights_drawn_then_broadcast(features, use_bias):
    """Every rank draws its own initial weights, and then takes those of rank 0."""
    layer = torch.nn.Linear(features, 2, bias=use_bias)
    for parameter in layer.parameters():
        dist.broadcast(parameter.detach(), src=0)
    rc.same_on_all_ranks(dict(layer.state_dict()))
    rc.same_as_one_process(dict(layer.state_dict()))


@rc.given(
    features=rc.integers(1, 3),
    x=rc.rows("features", dtype=torch.float32, per_rank="equal"),
    y=rc.rows(1, dtype=torch.float32, per_rank="equal"),
    lr=rc.floats(0.001, 0.1),
)
def ddp_step_on_equal_batches(features, x, y, lr):
    """DDP copies rank 0's random weights, and a mean of means is right for equal batches."""
    model = DistributedDataParallel(torch.nn.Linear(features, 1))
    torch.nn.functional.mse_loss(model(x), y).backward()
    weights = [(parameter - lr * parameter.grad).detach() for parameter in model.parameters()]
    rc.same_on_all_ranks(weights)
    rc.same_as_one_process(weights)


@rc.given(
    size=rc.integers(1, 12, multiple_of="world"),
    grad=rc.tensors("size", split=0),
    max_norm=rc.floats(0.1, 1.0),
    order=rc.sampled_from([2.0, 1.0]),
)
def clipped_by_global_norm(size, grad, max_norm, order):
    """Each shard is clipped by the norm of all of the shards' norms."""
    norms = _gathered(torch.linalg.vector_norm(grad, order, keepdim=True))
    norm = torch.linalg.vector_norm(torch.cat(norms), order)
    rc.same_on_all_ranks(norm)
    rc.same_as_one_process(grad * (max_norm / (norm + 1e-6)).clamp(max=1), joined=0)


@rc.given(
    features=rc.integers(1, 12, multiple_of="world"),
    x=rc.tensors(2, "features", dtype=torch.float32, split=1),
    weight=rc.tensors(3, "features", dtype=torch.float32, split=1),
    bias=rc.tensors(3, dtype=torch.float32),
)
def bias_added_on_rank_zero(features, x, weight, bias):
    """A row-parallel layer adds its bias before the all-reduce, but on one rank only."""
    partial = torch.nn.functional.linear(x, weight, bias if dist.get_rank() == 0 else None)
    rc.same_as_one_process(_summed(partial))


@rc.given(
    features=rc.integers(1, 12, multiple_of="world"),
    x=rc.tensors(2, "features", split=1),
    weight=rc.tensors("features", 2, split=0),
)
def sharded_and_partial_dtensors(features, x, weight):
    """The ranks' local tensors differ, but the DTensors that they make up are the whole values."""
    mesh = init_device_mesh("cpu", (dist.get_world_size(),))
    sharded = DTensor.from_local(weight, mesh, [Shard(0)])
    partial = DTensor.from_local(x @ weight, mesh, [Partial()])
    rc.same_as_one_process({"weight": sharded, "output": partial})


@rc.given(
    height=rc.integers(1, 12, multiple_of="world"),
    width=rc.integers(1, 12, multiple_of="world"),
    matrix=rc.tensors("height", "width", split=0),
)
def all_to_all_from_rows_to_columns(height, width, matrix):
    """A matrix that was split by rows ends up split by columns."""
    sent = torch.cat(matrix.chunk(dist.get_world_size(), dim=1)).flatten()
    received = torch.empty_like(sent)
    dist.all_to_all_single(received, sent)
    rc.same_as_one_process(received.view(height, -1), joined=1, rtol=0, atol=0)


@rc.given(size=rc.integers(1, 12, multiple_of="world"), shard=rc.tensors("size", split=0))
def ring_gather(size, shard):
    """Pieces travel to the right around a ring, and each is filed under its owner."""
    rank, world = dist.get_rank(), dist.get_world_size()
    pieces = {rank: shard}
    passing = shard.contiguous()
    for step in range(1, world):
        received = torch.empty_like(passing)
        sending = dist.isend(passing, (rank + 1) % world)
        dist.recv(received, (rank - 1) % world)
        sending.wait()
        pieces[(rank - step) % world] = passing = received
    whole = torch.cat([pieces[owner] for owner in range(world)])
    rc.same_on_all_ranks(whole)
    rc.same_as_one_process(whole)
