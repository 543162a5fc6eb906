"""Times the samplers beside their peers: one epoch on one of 8 ranks, construction included."""

import argparse
import multiprocessing
import random
import statistics
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import cycle, islice
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Literal

import torch.utils.data
from rankcheck import DistributedSampler, StratifiedBatchSampler

WORLD, RANK, GROUPS, BATCH = 8, 3, 10, 256

Make = Callable[[], Iterable[Any]]


def plain_sharded(size: int) -> Iterator[int]:
    order = list(range(size))
    random.Random(0).shuffle(order)
    order += order[: -size % WORLD]
    return iter(order[RANK::WORLD])


def plain_stratified(labels: list[int]) -> Iterator[list[int]]:
    generator = random.Random(0)
    groups: dict[int, list[int]] = {}
    for sample, label in enumerate(labels):
        groups.setdefault(label, []).append(sample)
    shards = []
    for members in groups.values():
        generator.shuffle(members)
        shards.append(members[RANK::WORLD][: len(members) // WORLD])

    def endless(shard: list[int]) -> Iterator[int]:
        while True:
            generator.shuffle(shard)
            yield from shard

    turns = cycle([endless(shard) for shard in shards])
    for _ in range(-(-max(map(len, shards)) * len(shards) // BATCH)):
        batch = [next(queue) for queue in islice(turns, BATCH)]
        generator.shuffle(batch)
        yield batch


def sharded(size: int, order: Literal["python", "torch", "indexed"]) -> DistributedSampler:
    return DistributedSampler(range(size), WORLD, RANK, order=order)


def first_index(size: int, share: float) -> Iterator[int]:
    """The first index of an indexed epoch that is resumed when `share` of it is done."""
    sampler = sharded(size, "indexed")
    sampler.load_state_dict(sampler.state_dict(consumed=int(share * len(sampler))))
    return islice(sampler, 1)


@dataclass
class Cost:
    seconds: float
    megabytes: float


def _megabytes(field: str) -> float:
    status = Path("/proc/self/status").read_text()
    return int(status.partition(f"{field}:")[2].split()[0]) * 1024 / 1e6


def _measure_here(make: Make, pipe: Connection) -> None:
    # A forked process has to fault in the code that it runs, which is no cost of an epoch.
    torch.randperm(2).tolist()
    list(sharded(2, "indexed"))
    before = _megabytes("VmRSS")
    start = time.perf_counter()
    deque(make(), maxlen=0)
    pipe.send(Cost(time.perf_counter() - start, _megabytes("VmHWM") - before))


def measure(make: Make) -> Cost:
    """In a process of its own, so that one run's peak memory does not hide the next one's."""
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    process = context.Process(target=_measure_here, args=(make, theirs))
    process.start()
    theirs.close()
    try:
        cost: Cost = ours.recv()
    except EOFError:
        raise SystemExit("a measurement died; if it ran out of memory, lower --size") from None
    finally:
        process.join()
    return cost


def table(title: str, rows: dict[str, Make], repeats: int, against_first: bool = True) -> None:
    rounds = [[measure(make) for make in rows.values()] for _ in range(repeats)]
    seconds = [statistics.median(cost.seconds for cost in row) for row in zip(*rounds, strict=True)]
    print(f"\n{title:<44}{'ms':>10}{'added MB':>10}{'speed-up' if against_first else '':>10}")
    for row, name in enumerate(rows):
        megabytes = max(costs[row].megabytes for costs in rounds)
        ratio = f"{seconds[0] / seconds[row]:.1f}x" if against_first and row else ""
        print(f"  {name:<42}{seconds[row] * 1e3:>10.2f}{megabytes:>10.1f}{ratio:>10}", flush=True)


def compare(size: int, repeats: int) -> None:
    dataset: Any = range(size)
    peer = partial(torch.utils.data.DistributedSampler, dataset, WORLD, RANK)
    rows: dict[str, Make] = {
        "torch.utils.data.DistributedSampler": peer,
        "rankcheck, order=torch": partial(sharded, size, "torch"),
        "rankcheck, order=indexed": partial(sharded, size, "indexed"),
    }
    table(f"{size:,} samples", rows, repeats)
    rows = {
        "plain Python, random.shuffle": partial(plain_sharded, size),
        "rankcheck, order=python": partial(sharded, size, "python"),
    }
    table(f"{size:,} samples", rows, repeats)


def compare_stratified(size: int, repeats: int) -> None:
    labels = random.Random(0).choices(range(GROUPS), k=size)
    rows: dict[str, Make] = {
        "plain Python, stratified": partial(plain_stratified, labels),
        "rankcheck": partial(StratifiedBatchSampler, labels, BATCH, "oversample", WORLD, RANK),
    }
    table(f"{size:,} labels, {GROUPS} groups, batch {BATCH}", rows, repeats)


def scale(size: int, repeats: int) -> None:
    rows: dict[str, Make] = {
        f"10^{power} samples, {share:.0%} done": partial(first_index, 10**power, share)
        for power in (6, 12)
        for share in (0, 0.5, 0.99)
    }
    table("first index, order=indexed", rows, repeats, against_first=False)
    orders: list[Literal["python", "torch"]] = ["python", "torch"]
    rows = {
        f"order={order}, {samples:,} samples": partial(sharded, samples, order)
        for order in orders
        for samples in (size // 10, size, size * 10)
    }
    table("growth", rows, repeats, against_first=False)


def main() -> None:
    parts = {"sharded": compare, "stratified": compare_stratified, "scale": scale}
    parser = argparse.ArgumentParser("rankcheck bench samplers", description=__doc__)
    parser.add_argument("--size", type=int, default=10_000_000, help="samples; default 10 million")
    parser.add_argument("--repeats", type=int, default=3, help="runs for each median; default 3")
    parser.add_argument("--only", choices=parts, help="run one part")
    arguments = parser.parse_args()
    if arguments.size < 1000 or arguments.repeats < 1:
        parser.error("--size must be at least 1000, and --repeats at least 1")

    print(f"Samplers: one epoch on rank {RANK} of {WORLD}, torch {torch.__version__}")
    for name, part in parts.items():
        if arguments.only in (None, name):
            part(arguments.size, arguments.repeats)


if __name__ == "__main__":
    main()
