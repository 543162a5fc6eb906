"""Times the search beside a bare random loop over PyTorch's threaded process group."""

import argparse
import random
import statistics
import threading
import time

import torch
import torch.distributed as dist
from rankcheck._bench.catalogue import run_check
from rankcheck._bench.commands import SUBJECTS
from rankcheck._bench.subjects.tensors import gather

WORLD = 4


def bare_loop(cases: int) -> float:
    """Cases a second on lasting threads: random float32 rows, with values and gradient checked."""
    from torch.testing._internal.distributed import multi_threaded_pg as threaded

    draw = random.Random(0)
    inputs = [[torch.randn(draw.randint(0, 9), 3) for _ in range(WORLD)] for _ in range(cases)]
    store, ready, done = dist.HashStore(), threading.Barrier(WORLD + 1), []

    def run(rank: int) -> None:
        dist.init_process_group("threaded", rank=rank, world_size=WORLD, store=store)
        torch.ones(1, requires_grad=True).mul(1).backward(torch.ones(1))  # Its first use is slow.
        ready.wait()
        for tensors in inputs:
            x = tensors[rank].clone().requires_grad_()
            result = gather(x)
            upstream = torch.randn(result.shape)
            result.backward(upstream)
            assert torch.equal(result, torch.cat(tensors)) and x.grad is not None
            assert torch.equal(x.grad, upstream.split([len(each) for each in tensors])[rank])
        done.append(rank)

    torch._C._distributed_c10d._set_thread_isolation_mode(True)  # type: ignore[attr-defined]
    threaded._install_threaded_pg()
    threads = [threading.Thread(target=run, args=(rank,), daemon=True) for rank in range(WORLD)]
    for thread in threads:
        thread.start()
    ready.wait()
    start = time.perf_counter()
    for thread in threads:
        thread.join(timeout=300)
    seconds = time.perf_counter() - start
    threaded._uninstall_threaded_pg()
    assert len(done) == WORLD, "the bare loop failed"
    return cases / seconds


def search_rate(subject: str, cases: int, seed: int) -> float:
    flags = [f"--fix=world={WORLD}", "--group=sim", f"--cases={cases}", f"--seed={seed}"]
    (check,) = run_check("gather", subject, *flags)
    assert check["verdict"] == "pass", check
    return float(check["cases"]["sim"] / check["search_seconds"])


def main() -> None:
    parser = argparse.ArgumentParser("rankcheck bench search", description=__doc__)
    parser.add_argument("--cases", type=int, default=2000)
    parser.add_argument("--repeats", type=int, default=5, help="medians of this many (default 5)")
    options = parser.parse_args()
    torch.set_num_threads(1)
    rounds = [
        (
            bare_loop(options.cases // 2),
            search_rate(f"{SUBJECTS}/tensors.py:gather", options.cases, seed),
            search_rate("impl", options.cases, seed),
        )
        for seed in range(options.repeats)
    ]
    bare, python, native = map(statistics.median, zip(*rounds, strict=True))
    print(f"| {WORLD} ranks | cases a second | times the bare loop |\n|---|---|---|")
    for name, rate in {"bare loop": bare, "Python subject": python, "C++ subject": native}.items():
        print(f"| {name} | {rate:,.0f} | {rate / bare:.1f} |")


if __name__ == "__main__":
    main()
