import multiprocessing
import traceback
from datetime import timedelta

import pytest
import rankcheck.shm  # noqa: F401
import torch
import torch.distributed as dist

FORK = multiprocessing.get_context("fork")
PATIENCE = 120


class Ranks:
    """Forked processes that each run `body(rank)` in a new shm group."""

    def __init__(self, store_file, world, body, timeout, prepare):
        def main(rank, pipe):
            torch.set_num_threads(1)
            try:
                prepare(rank)
                store = dist.FileStore(str(store_file), world)
                dist.init_process_group(
                    "shm", store=store, rank=rank, world_size=world, timeout=timedelta(0, timeout)
                )
                pipe.send((True, body(rank)))
            except BaseException:
                pipe.send((False, traceback.format_exc()))

        self.processes, self.pipes = [], []
        for rank in range(world):
            ours, theirs = FORK.Pipe()
            self.processes.append(FORK.Process(target=main, args=(rank, theirs)))
            self.processes[-1].start()
            self.pipes.append(ours)
            theirs.close()

    def outcome(self, rank):
        """Whether the rank returned, and its result or its traceback."""
        assert self.pipes[rank].poll(PATIENCE), f"rank {rank} hangs"
        return self.pipes[rank].recv()

    def results(self, ranks=None):
        outcomes = [self.outcome(rank) for rank in ranks or range(len(self.pipes))]
        failures = [text for returned, text in outcomes if not returned]
        assert not failures, "\n".join(failures)
        return [result for _, result in outcomes]

    def stop(self):
        for process in self.processes:
            process.kill()
            process.join()


@pytest.fixture
def launch(tmp_path):
    launched = []

    def start(world, body, timeout=PATIENCE / 2, prepare=lambda rank: None):
        launched.append(Ranks(tmp_path / f"store{len(launched)}", world, body, timeout, prepare))
        return launched[-1]

    yield start
    for ranks in launched:
        ranks.stop()


@pytest.fixture
def on_two_hosts(two_hosts):
    """A `prepare` that puts rank 0 on one host and the rest on the other."""
    return lambda rank: two_hosts.enter(min(rank, 1))


@pytest.fixture(params=["one host", "two hosts"])
def placement(request):
    if request.param == "one host":
        return lambda rank: None
    return request.getfixturevalue("on_two_hosts")
