import json
import os
import socket
import subprocess
import sys
import time

import pytest

PATIENCE = 300

SUBJECTS = """
import itertools, os, pathlib
import torch, torch.distributed as dist

CALLS = itertools.count()


def sound(tensor):
    if next(CALLS) == 5 and dist.get_rank() == 1:
        pathlib.Path("half-way").touch()
    parts = [torch.empty_like(tensor) for _ in range(dist.get_world_size())]
    dist.all_gather(parts, tensor.detach())
    return torch.cat(parts)


def own_rows_first(tensor):
    return sound(tensor).roll(-dist.get_rank() * len(tensor), 0)


def last_rank_skips(tensor):
    return tensor if 0 < dist.get_rank() == dist.get_world_size() - 1 else sound(tensor)


def wrong_on_odd_host(tensor):
    return sound(tensor).flip(0) if "ODD_HOST" in os.environ else sound(tensor)


def crashes_on_odd_host(tensor):
    return os.abort() if "ODD_HOST" in os.environ else sound(tensor)


def hiccups_once(tensor):
    # No probe has that dtype.
    if dist.get_rank() == 1 and tensor.dtype is torch.int32 and not os.path.exists("hiccup"):
        pathlib.Path("hiccup").touch()
        raise ConnectionResetError
    return sound(tensor)


def only_on_shm(tensor):
    assert dist.get_backend() == "shm"
    return sound(tensor)
"""


class Job:
    """Processes that run in one folder, which holds the subjects and gets the report."""

    def __init__(self, folder):
        self.folder = folder
        self.processes = []
        (folder / "subjects.py").write_text(SUBJECTS)

    @staticmethod
    def check(kind, subject, *flags):
        words = ["check", kind, subject, "--group=launched", "--json=report.json", "--seed=1"]
        return [*words, "--cases=20", *flags]

    @classmethod
    def gather(cls, name, *flags):
        terms = ("gradient=none", "result=concat", "rows=equal", "layout=contiguous")
        contract = [f"--contract={term}" for term in terms]
        return cls.check("gather", f"subjects.py:{name}", *contract, *flags)

    def start(self, command, **options):
        with open(self.folder / f"output-{len(self.processes)}", "w") as output:
            self.processes.append(
                subprocess.Popen(command, cwd=self.folder, stdout=output, stderr=output, **options)
            )

    def await_half_way(self):
        deadline = time.monotonic() + PATIENCE
        while not (self.folder / "half-way").exists():
            assert time.monotonic() < deadline and self.processes[0].poll() is None, self.output(0)
            time.sleep(0.05)

    def codes(self):
        return [process.wait(PATIENCE) for process in self.processes]

    def output(self, index):
        return (self.folder / f"output-{index}").read_text()

    def report(self):
        return json.loads((self.folder / "report.json").read_text())["checks"][0]

    def problems(self):
        found = self.report()["properties"]
        return [each for each in found if each["verdict"] in ("fail", "inconclusive")]


@pytest.fixture
def job(tmp_path):
    made = Job(tmp_path)
    yield made
    for process in made.processes:
        process.terminate()  # torchrun then ends its ranks.
    for process in made.processes:
        try:
            process.wait(40)
        except subprocess.TimeoutExpired:
            process.kill()


@pytest.fixture
def launch(job):
    """Starts a rank for each command line as torchrun would, but lets us see every exit code."""
    import torch.distributed as dist

    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    store = dist.TCPStore(
        "127.0.0.1",
        port,
        is_master=True,
        wait_for_workers=False,
        master_listen_fd=listener.detach(),
    )

    def start(*lines, odd=None, world=None):
        for rank, words in enumerate(lines):
            variables = {
                "RANK": rank,
                "WORLD_SIZE": world or len(lines),
                "MASTER_ADDR": "127.0.0.1",
                "MASTER_PORT": store.port,
                "TORCHELASTIC_USE_AGENT_STORE": True,
                "TORCHELASTIC_RESTART_COUNT": rank,  # as when some nodes were restarted
                "GLOO_SOCKET_IFNAME": "lo",
                **({"ODD_HOST": 1} if rank == odd else {}),
            }
            environment = {**os.environ, **{name: str(v) for name, v in variables.items()}}
            job.start(["rankcheck", *words], env=environment)

    return start


@pytest.fixture
def torchrun(job, two_hosts):
    """Starts torchrun on both hosts."""

    def start(ranks_per_host, *command):
        for host in 0, 1:
            launcher = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2"]
            launcher += [f"--node-rank={host}", f"--nproc-per-node={ranks_per_host}"]
            launcher += [f"--master-addr={two_hosts.addresses[0]}", "--master-port=29500"]
            job.start([*launcher, *command], preexec_fn=lambda host=host: two_hosts.enter(host))

    return start
