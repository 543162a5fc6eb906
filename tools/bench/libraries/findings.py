"""Each finding as a few lines of plain torch, which assert it. They run on every rank, and are
given the library's module. A name is that of a check in rankcheck.toml."""

import contextlib
import dataclasses
import functools
import importlib
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

Show = TypeVar("Show", bound=Callable[[Any, int], None])


@dataclasses.dataclass
class Finding:
    module: str
    world: int
    show: Callable[[Any, int], None]
    aborts: bool = False  # Gloo ends a rank, where `show` could assert nothing


FINDINGS: dict[str, list[Finding]] = defaultdict(list)


def finding(name: str, module: str, world: int = 2) -> Callable[[Show], Show]:
    def register(show: Show) -> Show:
        FINDINGS[name].append(Finding(module, world, show))
        return show

    return register


@contextlib.contextmanager
def raises(error: type[Exception]) -> Iterator[None]:
    try:
        yield
    except error:
        return
    raise AssertionError(f"it raised no {error.__name__}")


# Gathers


def gradient_of_a_transposed_use(gather: Callable[[Tensor], Tensor]) -> None:
    x = torch.zeros(2, 2, requires_grad=True)
    upstream = torch.tensor([[1.0, 2.0], [3.0, 4.0]])
    gather(x).backward(upstream.t().contiguous().t())
    assert x.grad is not None
    assert x.grad.tolist() == [[1, 3], [2, 4]]  # due: [[1, 2], [3, 4]]


def backward_on_a_subgroup(gather: Callable[[Tensor, Any], Tensor], rank: int) -> None:
    group = dist.new_group([1])
    if rank == 1:
        gathered = gather(torch.zeros(1, requires_grad=True), group)
        with raises(ValueError):
            gathered.sum().backward()


@finding("torch: nn.functional.all_gather", "torch.distributed.nn.functional", world=1)
def torch_transposed(functional: Any, rank: int) -> None:
    gradient_of_a_transposed_use(lambda x: functional.all_gather(x)[0])


@finding("torch: nn.functional.all_gather", "torch.distributed.nn.functional")
def torch_subgroup(functional: Any, rank: int) -> None:
    backward_on_a_subgroup(lambda x, group: functional.all_gather(x, group)[0], rank)


@finding("lightning: _all_gather_ddp_if_available", "lightning.fabric.utilities.distributed", 1)
def lightning_transposed(fabric: Any, rank: int) -> None:
    gradient_of_a_transposed_use(
        lambda x: fabric._all_gather_ddp_if_available(x, None, True).squeeze(0)
    )


@finding("lightning: _all_gather_ddp_if_available", "lightning.fabric.utilities.distributed")
def lightning_subgroup(fabric: Any, rank: int) -> None:
    backward_on_a_subgroup(
        lambda x, group: fabric._all_gather_ddp_if_available(x, group, True), rank
    )


@finding("sentence-transformers: all_gather_with_grad", "sentence_transformers.util", world=1)
def sentence_transformers_transposed(util: Any, rank: int) -> None:
    gradient_of_a_transposed_use(util.all_gather_with_grad)


@finding("lightly: gather", "lightly.utils.dist")
def layouts_differ_by_rank(lightly: Any, rank: int) -> None:
    x = torch.zeros(1, 2, 1, 2, requires_grad=True)
    upstream = torch.arange(1.0, 5.0).view(1, 2, 1, 2)
    if rank == 1:
        upstream = (10 * upstream).contiguous(memory_format=torch.channels_last)
    torch.autograd.backward(lightly.gather(x), [upstream, upstream])
    assert x.grad is not None
    assert x.grad.flatten().tolist() != [11, 22, 33, 44]


@finding("transformers: distributed_concat", "transformers.trainer_pt_utils")
def not_detached(utils: Any, rank: int) -> None:
    x = torch.zeros(1, requires_grad=True)
    assert utils.distributed_concat(x).requires_grad


# Collectives


@finding("torch: nn.functional.all_reduce, max", "torch.distributed.nn.functional")
def max_reduces_its_gradient_by_max(functional: Any, rank: int) -> None:
    x = torch.tensor([1.0 + rank], requires_grad=True)
    functional.all_reduce(x, dist.ReduceOp.MAX).backward()
    assert x.grad == 1  # due: 0 on rank 0, and 2 on rank 1


@finding("mmengine-lite: all_reduce", "mmengine.dist")
@finding("pytorch-ignite: all_reduce", "ignite.distributed")
def reduces_the_neighbours_of_a_column(library: Any, rank: int) -> None:
    matrix = torch.ones(2, 2)
    library.all_reduce(matrix[:, 0])
    assert matrix.tolist() == [[2, 2], [1, 1]]  # due: [[2, 1], [2, 1]]


@finding(
    "vector-quantize-pytorch: maybe_distributed_mean",
    "vector_quantize_pytorch.lookup_free_quantization",
)
def drops_the_sum(quantization: Any, rank: int) -> None:
    mean = quantization.maybe_distributed_mean(torch.tensor([1.0 + rank]))
    assert mean == (1 + rank) / 2  # due: 1.5


# Samplers


@finding("torchvision: DistributedSampler", "torchvision.datasets.samplers", world=1)
def pads_only_once(samplers: Any, rank: int) -> None:
    with raises(AssertionError):
        list(samplers.DistributedSampler(range(1), num_replicas=3, rank=0))


@finding("monai: DistributedSampler, uneven", "monai.data", world=1)
def uneven_with_drop_last(data: Any, rank: int) -> None:
    options = {"num_replicas": 2, "rank": 0, "even_divisible": False, "drop_last": True}
    with raises(AssertionError):
        list(data.DistributedSampler(range(3), **options))


@finding("lightning: UnrepeatedDistributedSampler", "lightning.pytorch.overrides.distributed", 1)
def ignores_the_seed(overrides: Any, rank: int) -> None:
    first, second = (overrides.UnrepeatedDistributedSampler(range(18), seed=s) for s in (0, 1))
    assert list(first) == list(second)


# Losses


def against_one_process(loss: Callable[..., Tensor], alone: Callable[..., Tensor]) -> list[float]:
    """The ratio and cosine of a model's gradient under DDP, with four rows on each of two ranks,
    to its gradient on all eight. A loss takes two batches of features, and labels."""
    torch.manual_seed(0)
    model = torch.nn.Linear(5, 3, bias=False).double()
    inputs, labels = torch.randn(2, 8, 5).double(), torch.arange(8) % 3
    (due,) = torch.autograd.grad(alone(*model(inputs), labels), model.weight)
    own = slice(4 * dist.get_rank(), 4 * dist.get_rank() + 4)
    ddp = torch.nn.parallel.DistributedDataParallel(model)
    loss(*ddp(inputs[:, own]), labels[own]).backward()
    got = model.weight.grad
    assert got is not None
    cosine = torch.cosine_similarity(got.flatten(), due.flatten(), dim=0)
    return [round(float(got.norm() / due.norm()), 9), round(float(cosine), 9)]


@finding("imbalanced-losses: SoftmaxFocalLoss", "imbalanced_losses")
def focal(losses: Any, rank: int) -> None:
    loss, alone = losses.SoftmaxFocalLoss(), losses.SoftmaxFocalLoss(gather_distributed=False)
    assert against_one_process(lambda x, _, y: loss(x, y), lambda x, _, y: alone(x, y)) == [0.5, 1]


def smooth_ap(losses: Any, gathers: bool | None) -> list[float]:
    loss = losses.SmoothAPLoss(3, gather_distributed=gathers)
    alone, gather = losses.SmoothAPLoss(3, gather_distributed=False), losses.distributed
    return against_one_process(
        lambda x, _, y: loss(gather.all_gather_with_grad(x), gather.all_gather_no_grad(y)),
        lambda x, _, y: alone(x, y),
    )


@finding("imbalanced-losses: SmoothAPLoss, its gather", "imbalanced_losses")
def gathered_once(losses: Any, rank: int) -> None:
    assert smooth_ap(losses, gathers=False) == [0.5, 1]


@finding("imbalanced-losses: SmoothAPLoss, as in its README", "imbalanced_losses")
def gathered_twice(losses: Any, rank: int) -> None:
    assert smooth_ap(losses, gathers=None)[0] < 0.4


def clip(losses: Any, rank: int, local_loss: bool, gather_with_grad: bool) -> list[float]:
    loss = losses.ClipLoss(local_loss, gather_with_grad, rank=rank, world_size=2)
    alone, scale = losses.ClipLoss(), torch.tensor(2.0)
    return against_one_process(
        lambda a, b, _: loss(a, b, scale), lambda a, b, _: alone(a, b, scale)
    )


@finding("open_clip_torch: ClipLoss, plain", "open_clip.loss")
def clip_plain(losses: Any, rank: int) -> None:
    assert clip(losses, rank, local_loss=False, gather_with_grad=False) == [0.5, 1]


@finding("open_clip_torch: ClipLoss, local_loss", "open_clip.loss")
def clip_local(losses: Any, rank: int) -> None:
    assert clip(losses, rank, local_loss=True, gather_with_grad=False)[1] < 0.999


@finding("open_clip_torch: ClipLoss, gather_with_grad", "open_clip.loss")
def clip_with_grad_is_right(losses: Any, rank: int) -> None:
    assert clip(losses, rank, local_loss=False, gather_with_grad=True) == [1, 1]


@finding("open_clip_torch: ClipLoss, both", "open_clip.loss")
def clip_with_both_is_right(losses: Any, rank: int) -> None:
    assert clip(losses, rank, local_loss=True, gather_with_grad=True) == [1, 1]


# Metrics


def rank_one_has_no_data(name: str, data: list[Tensor], metrics: Any, rank: int) -> None:
    metric = getattr(metrics, name)(**({"num_classes": 3} if "Multiclass" in name else {}))
    if rank == 0:
        metric.update(*data)
    metric.compute()


def each_rank_has_one_row(name: str, metrics: Any, rank: int) -> None:
    metric, alone = getattr(metrics, name)(), getattr(metrics, name)(sync_on_compute=False)
    x = torch.tensor([0.0, 1.0])
    metric.update(x[rank : rank + 1], x[rank : rank + 1])
    alone.update(x, x)
    assert metric.compute().isnan()
    assert alone.compute() > 0.99


def add_metrics() -> None:
    score, scores, label = torch.tensor([0.5]), torch.tensor([[0.2, 0.3, 0.5]]), torch.tensor([1])
    for module, name, data in [
        ("classification", "BinaryAUROC", [score, label]),
        ("classification", "BinaryAveragePrecision", [score, label]),
        ("classification", "BinaryCalibrationError", [score, label]),
        ("classification", "BinaryROC", [score, label]),
        ("classification", "MulticlassAUROC", [scores, label]),
        ("regression", "KendallRankCorrCoef", [score, score]),
        ("regression", "CosineSimilarity", [scores, scores]),
        ("clustering", "RandScore", [label, label]),
    ]:
        show = functools.partial(rank_one_has_no_data, name, data)
        FINDINGS[f"torchmetrics: {name}"].append(Finding(f"torchmetrics.{module}", 2, show, True))
    for name in ("PearsonCorrCoef", "ConcordanceCorrCoef"):
        show = functools.partial(each_rank_has_one_row, name)
        finding(f"torchmetrics: {name}", "torchmetrics.regression")(show)


add_metrics()


# Loaders


@finding("datasets: split_dataset_by_node, resumed", "datasets", world=1)
def a_worker_starts_again(datasets: Any, rank: int) -> None:
    """A row a shard. It takes one row, resumes, takes another, and resumes again."""
    loaders = importlib.import_module("torchdata.stateful_dataloader")
    table, state, seen = datasets.Dataset.from_dict({"id": range(3)}), None, []
    for count in (1, 1, None):
        stream = table.to_iterable_dataset(num_shards=3)
        loader = loaders.StatefulDataLoader(stream, batch_size=None, num_workers=2)
        if state:
            loader.load_state_dict(state)
        seen += [row["id"] for row in itertools.islice(loader, count)]
        state = loader.state_dict()
    assert seen == [0, 1, 0, 2]


@finding("accelerate: use_stateful_dataloader", "accelerate", world=1)
def the_epoch_starts_again(accelerate: Any, rank: int) -> None:
    config = accelerate.DataLoaderConfiguration(use_stateful_dataloader=True)
    accelerator = accelerate.Accelerator(cpu=True, dataloader_config=config)
    data: Any = range(2)
    saved, fresh = (accelerator.prepare(torch.utils.data.DataLoader(data)) for _ in range(2))
    running = iter(saved)
    next(running), next(running)
    fresh.load_state_dict(saved.state_dict())
    assert len(list(fresh)) == 2


def chunked(litdata: Any, size: int, workers: int = 0) -> Callable[[], Any]:
    """Makes loaders over one set of chunks."""
    folder = importlib.import_module("wrappers.for_litdata").chunks(size)
    return lambda: litdata.StreamingDataLoader(
        litdata.StreamingDataset(folder, shuffle=True, seed=0), num_workers=workers
    )


@finding("litdata: StreamingDataLoader", "litdata")
def a_peek_puts_one_rank_an_epoch_ahead(litdata: Any, rank: int) -> None:
    loader = chunked(litdata, 11)()
    if rank == 0:
        next(iter(loader))
    loader.dataset.set_epoch(1)
    shares: list[Any] = [None, None]
    dist.all_gather_object(shares, {int(batch["id"]) for batch in loader})
    assert shares[0] & shares[1]


@finding("litdata: StreamingDataLoader", "litdata")
def one_sample_is_never_drawn(litdata: Any, rank: int) -> None:
    loader = chunked(litdata, 3)()
    assert {int(batch["id"]) for _ in range(50) for batch in loader} == {rank}


@finding("litdata: StreamingDataLoader", "litdata", world=1)
def a_new_pass_starts(litdata: Any, rank: int) -> None:
    make = chunked(litdata, 1)
    saved, fresh = make(), make()
    running = iter(saved)
    next(running)
    fresh.load_state_dict(saved.state_dict())
    assert len(list(fresh)) == 1


@finding("litdata: StreamingDataLoader", "litdata", world=1)
def a_second_resume_loses_samples(litdata: Any, rank: int) -> None:
    make, state, seen = chunked(litdata, 67, workers=2), None, set()
    for count in (3, 1, None):
        loader = make()
        loader.dataset.set_epoch(0)
        if state:
            loader.load_state_dict(state)
        seen |= {int(batch["id"]) for batch in itertools.islice(loader, count)}
        state = loader.state_dict()
    assert len(seen) < 67
