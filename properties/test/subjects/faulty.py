"""Users' properties of faulty code. Each holds on one process and fails on several."""

import rankcheck as rc
import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Replicate


def _summed(tensor):
    total = tensor.clone()
    dist.all_reduce(total)
    return total


def _gathered(tensor):
    pieces = [torch.empty_like(tensor) for _ in range(dist.get_world_size())]
    dist.all_gather(pieces, tensor.contiguous())
    return pieces


@rc.given(losses=rc.rows(per_rank="nonempty"))
def mean_of_means(losses):
    """Every rank's mean has the same weight, however many rows it covers."""
    rc.same_as_one_process(_summed(losses.mean()) / dist.get_world_size())


@rc.given(rewards=rc.rows())
def empty_rank_offers_zero_as_max(rewards):
    """An empty rank's placeholder wins when all of the rewards are negative."""
    best = rewards.max() if len(rewards) else rewards.new_zeros(())
    dist.all_reduce(best, op=dist.ReduceOp.MAX)
    rc.same_as_one_process(best)


@rc.given(logits=rc.rows(3))
def max_raises_on_empty_rank(logits):
    """A rank with no rows takes the maximum of an empty tensor."""
    largest = logits.abs().max()
    dist.all_reduce(largest, op=dist.ReduceOp.MAX)
    rc.same_as_one_process(largest)


@rc.given(predictions=rc.rows(2))
def padding_left_in(predictions):
    """The rows that were added to even out the gather stay in its result."""
    longest = int(max(_gathered(torch.tensor([len(predictions)]))))
    padding = predictions.new_zeros(longest - len(predictions), 2)
    pieces = _gathered(torch.cat([predictions, padding]))
    rc.same_as_one_process(torch.cat(pieces), ordered=False)


@rc.given(labels=rc.rows(dtype=torch.int64, low=0, high=2))
def counts_averaged_as_integers(labels):
    """Counts go through an averaging reducer, which rounds down, and are scaled back up."""
    world = dist.get_world_size()
    average = _summed(torch.bincount(labels, minlength=3)) // world
    rc.same_as_one_process((average * world).tolist())


@rc.given(values=rc.rows(per_rank="nonempty"))
def variances_pooled_without_means(values):
    """Each rank centres on its own mean, so the spread between ranks is lost."""
    squares = (values - values.mean()).square().sum()
    rc.same_as_one_process(_summed(squares) / _summed(torch.tensor(len(values))))


@rc.given(losses=rc.rows(low=1, high=4, per_rank="equal"))
def epsilon_added_on_every_rank(losses):
    """The guard against a zero count is summed too, which is an error of under 1e-3 relative."""
    count = losses.new_tensor(len(losses) + 1e-3)
    rc.same_as_one_process(_summed(losses.sum()) / _summed(count))


@rc.given(grads=rc.rows(3, dtype=torch.float32, low=-4, high=4, per_rank="equal"))
def gradients_sent_as_half(grads):
    """A float32 gradient is rounded to float16, but only when there is a peer to send it to."""
    grad = grads.sum(0) / 7
    if dist.get_world_size() > 1:
        grad = _summed(grad.half()).float()
    rc.same_as_one_process(grad)


@rc.given(losses=rc.rows(), tasks=rc.rows(dtype=torch.int64, low=0, high=1))
def dict_reduced_in_insertion_order(losses, tasks):
    """Totals are stacked in the order that a rank met their keys, so different keys are added."""
    names = ["caption", "detect"]
    totals = {}
    for loss, task in zip(losses.tolist(), tasks.tolist(), strict=True):
        totals[names[task]] = totals.get(names[task], 0.0) + loss
    for name in names:
        totals.setdefault(name, 0.0)
    stacked = _summed(losses.new_tensor(list(totals.values())))
    rc.same_as_one_process(dict(sorted(zip(totals, stacked, strict=True))))


@rc.given(
    losses=rc.rows(per_rank="nonempty"),
    has_mask=rc.rows(dtype=torch.int64, low=0, high=1, per_rank="nonempty"),
)
def dict_key_missing_on_a_rank(losses, has_mask):
    """Each key has its own all-reduce, and only ranks that saw a mask have the second key."""
    logs = {"loss": losses.sum()}
    if has_mask.any():
        logs["mask_loss"] = losses[has_mask == 1].sum()
    logs = {name: _summed(logs[name]) for name in sorted(logs)}
    dist.barrier()
    rc.same_as_one_process(logs)


@rc.given(losses=rc.rows())
def empty_rank_skips_all_reduce(losses):
    """A rank with no rows returns early, and the others wait for it."""
    if not len(losses):
        return
    rc.same_as_one_process(_summed(losses.sum()))


@rc.given(
    size=rc.integers(1, 12, multiple_of="world"),
    grad=rc.tensors("size", split=0),
    max_norm=rc.floats(0.1, 1.0),
    order=rc.sampled_from([2.0, 1.0]),
)
def clipped_by_local_norm(size, grad, max_norm, order):
    """Each shard is clipped by its own norm instead of the whole gradient's."""
    norm = torch.linalg.vector_norm(grad, order)
    rc.same_as_one_process(grad * (max_norm / (norm + 1e-6)).clamp(max=1), joined=0)


@rc.given(
    features=rc.integers(1, 12, multiple_of="world"),
    x=rc.tensors(2, "features", split=1),
    weight=rc.tensors(3, "features", split=1),
    bias=rc.tensors(3),
    use_bias=rc.booleans(),
)
def bias_added_on_every_rank(features, x, weight, bias, use_bias):
    """A row-parallel layer adds its bias before the all-reduce."""
    partial = torch.nn.functional.linear(x, weight, bias if use_bias else None)
    rc.same_as_one_process(_summed(partial))


@rc.given(
    features=rc.integers(1, 12, multiple_of="world"),
    x=rc.tensors(2, 3),
    weight=rc.tensors("features", 3, split=0),
)
def input_gradient_not_reduced(features, x, weight):
    """A column-parallel layer keeps only its own columns' share of the input's gradient."""
    x = x.clone().requires_grad_()
    output = x @ weight.T
    output.square().sum().backward()
    rc.same_as_one_process(output.detach(), joined=1)
    rc.same_as_one_process(x.grad)


@rc.given(
    features=rc.integers(1, 12, multiple_of="world"),
    x=rc.tensors(2, "features", split=1),
    weight=rc.tensors("features", 2, split=0),
)
def partial_sum_marked_replicated(features, x, weight):
    """A DTensor of partial products is declared replicated, so it is never summed."""
    mesh = init_device_mesh("cpu", (dist.get_world_size(),))
    rc.same_as_one_process(DTensor.from_local(x @ weight, mesh, [Replicate()], run_check=False))


@rc.given(
    height=rc.integers(1, 12, multiple_of="world"),
    width=rc.integers(1, 12, multiple_of="world"),
    matrix=rc.tensors("height", "width", split=0),
)
def all_to_all_without_regrouping(height, width, matrix):
    """Blocks of rows are sent where blocks of columns are meant, which one row a rank hides."""
    sent = matrix.flatten().contiguous()
    received = torch.empty_like(sent)
    dist.all_to_all_single(received, sent)
    rc.same_as_one_process(received.view(height, -1), joined=1)


@rc.given(size=rc.integers(1, 12, multiple_of="world"), shard=rc.tensors("size", split=0))
def ring_gather_counts_the_wrong_way(size, shard):
    """A piece is filed as if it came from the right, which is the same rank in a ring of two."""
    rank, world = dist.get_rank(), dist.get_world_size()
    pieces = {rank: shard}
    passing = shard.contiguous()
    for step in range(1, world):
        received = torch.empty_like(passing)
        sending = dist.isend(passing, (rank + 1) % world)
        dist.recv(received, (rank - 1) % world)
        sending.wait()
        pieces[(rank + step) % world] = passing = received
    rc.same_as_one_process(torch.cat([pieces[owner] for owner in range(world)]))


@rc.given(samples=rc.integers(1, 20))
def remainder_of_samples_dropped(samples):
    """The ranks take equal shares, so the last few samples are evaluated by none of them."""
    rank, share = dist.get_rank(), samples // dist.get_world_size()
    mine = range(samples)[rank * share : (rank + 1) * share]
    evaluated = int(_summed(torch.tensor(len(mine))))
    assert evaluated == samples, f"evaluated {evaluated} of {samples} samples"


@rc.given(features=rc.integers(1, 4))
def only_weight_broadcast(features):
    """The initial weight is copied from rank 0, but every rank keeps the bias that it drew."""
    layer = torch.nn.Linear(features, 2)
    dist.broadcast(layer.weight.detach(), src=0)
    rc.same_on_all_ranks(dict(layer.state_dict()))


@rc.given(grads=rc.rows(4, dtype=torch.float32, per_rank="nonempty"))
def own_gradient_added_first(grads):
    """Each rank starts the sum with its own term, so three or more of them round differently."""
    total = grads.sum(0) / 7
    for peer, grad in enumerate(_gathered(total)):
        if peer != dist.get_rank():
            total = total + grad
    rc.same_on_all_ranks(total)
