import multiprocessing
import os
import random
import resource
import signal
import subprocess
import sys
import time
from datetime import timedelta
from pathlib import Path

import pytest
import torch
import torch.distributed as dist

FORK = multiprocessing.get_context("fork")


def traces(pids):
    """What these processes could have left on the host."""
    files = [name for name in os.listdir("/dev/shm") if "rankcheck" in name]
    maps = [Path(f"/proc/{pid}/maps") for pid in pids]
    return files + [path for path in maps if path.exists() and "rankcheck-shm" in path.read_text()]


def test_killing_a_rank_at_random_moments(launch):
    dice = random.Random(0)
    for _ in range(24):
        world, length = dice.choice([2, 3, 4]), 12 * dice.choice([1, 100_000])
        victim, is_async = dice.randrange(world), dice.random() < 0.5
        started = FORK.Barrier(world + 1)

        def body(rank, world=world, length=length, is_async=is_async, started=started):
            x, y = torch.zeros(length), torch.zeros(length)
            calls = [
                (dist.all_reduce, x),
                (dist.all_gather_into_tensor, y, x[: length // world]),
                (dist.reduce_scatter_tensor, y[: length // world], x),
                (dist.all_to_all_single, y, x),
                (dist.broadcast, x, 1),
            ]
            started.wait()
            with pytest.raises(RuntimeError) as raised:
                while True:
                    for call, *arguments in calls:
                        if work := call(*arguments, async_op=is_async):
                            work.wait()
            with pytest.raises(RuntimeError, match="has died"):
                dist.barrier()
            return str(raised.value)

        ranks = launch(world, body, timeout=3600)
        started.wait(60)
        time.sleep(dice.uniform(0, 0.02))
        ranks.processes[victim].kill()
        for message in ranks.results([rank for rank in range(world) if rank != victim]):
            assert f"rank {victim} has died" in message
        ranks.stop()
        assert not traces(process.pid for process in ranks.processes)


def test_a_dead_rank_is_noticed_while_another_is_late(launch):
    def body(rank):
        if rank == 1:
            signal.pause()
        if rank == 2:
            os._exit(0)
        with pytest.raises(RuntimeError, match="rank 2 has died"):
            dist.barrier()

    launch(3, body, timeout=3600).results([0])


def test_a_forked_child_neither_hides_a_death_nor_keeps_the_memory(launch):
    release, keep = os.pipe()
    said = FORK.SimpleQueue()

    def body(rank):
        os.close(keep)
        if rank == 0:
            with pytest.raises(RuntimeError, match="rank 1 has died"):
                dist.barrier()
            return
        if os.fork() == 0:
            try:
                dist.barrier()
            except RuntimeError as error:
                dist.destroy_process_group()
                said.put((str(error), traces([os.getpid()])))
                os.read(release, 1)
        os._exit(0)

    try:
        launch(2, body, timeout=3600).results([0])
        assert said.get() == ("shm: a forked child cannot use its parent's group", [])
    finally:
        os.close(keep)
        os.close(release)


def test_a_dead_rank_on_another_host(launch, on_two_hosts):
    started = FORK.Barrier(3)

    def body(rank):
        started.wait()
        if rank == 0:
            os._exit(0)
        for _ in range(2):
            with pytest.raises(RuntimeError, match="shm all_reduce"):
                dist.all_reduce(torch.ones(3))

    launch(3, body, timeout=3600, prepare=on_two_hosts).results([1, 2])


def test_a_silent_rank_times_out_and_learns_of_it(launch):
    gave_up = FORK.Event()

    def body(rank):
        if rank == 1:
            gave_up.wait()
        options = dist.BarrierOptions()
        options.timeout = timedelta(seconds=0.3)
        start = time.monotonic()
        with pytest.raises(RuntimeError, match="timed out waiting for rank 1"):
            dist.group.WORLD.barrier(options).wait()
        gave_up.set()
        return time.monotonic() - start

    assert launch(2, body, timeout=3600).results()[0] >= 0.3


def test_a_rank_that_destroys_its_group_is_named(launch):
    def body(rank):
        if rank == 1:
            return dist.destroy_process_group()
        with pytest.raises(RuntimeError, match="rank 1 has left the group"):
            dist.barrier()

    launch(2, body).results()


def test_too_little_shared_memory_is_an_error_on_every_rank(launch):
    def limit(rank):
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 16, 1 << 16))

    ranks = launch(3, lambda rank: None, prepare=limit)
    for rank in range(3):
        returned, text = ranks.outcome(rank)
        assert not returned
        assert "shm cannot start: on rank 0, too little shared memory: the group needs" in text


def test_python_exits_cleanly_without_destroying_the_group():
    program = """
import torch, torch.distributed as dist, rankcheck.shm
dist.init_process_group("shm", store=dist.HashStore(), rank=0, world_size=1)
for _ in range(100):
    dist.all_reduce(torch.ones(100_000), async_op=True)
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=120)
