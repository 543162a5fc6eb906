"""Subjects that misbehave get a verdict with its cause, and nothing is left behind."""

import json
import os
import signal
import subprocess
import time
import uuid
from pathlib import Path

import pytest

PRELUDE = """
import ctypes, itertools, os, subprocess, sys, tempfile, time
from concurrent.futures import ThreadPoolExecutor
import torch, torch.distributed as dist

def gather(x):
    parts = [x.new_empty(x.shape) for _ in range(dist.get_world_size())]
    dist.all_gather(parts, x.detach().contiguous())
    parts[dist.get_rank()] = x
    return torch.cat(parts)
"""


class Check:
    """One run of rankcheck, whose descendants carry a mark in their environment."""

    def __init__(self, folder, body, *flags, at_import="", kind="gather"):
        self.folder, self.mark = folder, f"{uuid.uuid4()}".encode()
        parameters = "x" if kind == "gather" else "dataset, num_replicas, rank"
        source = f"{PRELUDE}\n{at_import}\ndef subject({parameters}):\n    {body}\n"
        (folder / "unruly.py").write_text(source)
        (folder / "tmp").mkdir()
        usual = ["--timeout=2", "--cases=6", "--max-world=2", "--seed=1", "--json=report.json"]
        usual += ["--contract=rows=equal"] if kind == "gather" else []
        marked = {"MARK": self.mark.decode(), "TMPDIR": str(folder / "tmp")}
        self.process = subprocess.Popen(
            ["rankcheck", "check", kind, "unruly.py:subject", *usual, *flags],
            cwd=folder,
            env={**os.environ, **marked, "RANKCHECK_MEMORY_MIB": "300"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def survivors(self):
        found = []
        for environment in Path("/proc").glob("[0-9]*/environ"):
            try:
                found += [environment.parent] if self.mark in environment.read_bytes() else []
            except OSError:
                continue
        return found + list((self.folder / "tmp").iterdir())

    def finish(self, patience=0):
        with self.process:
            output = self.process.stdout.read()
        wait_until(lambda: not self.survivors(), patience)
        assert self.survivors() == []
        return self.process.returncode, output


def wait_until(condition, seconds):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)


FAILING = {
    "segfaults": ("ctypes.string_at(0)", "crashed: SIGSEGV    unruly.py:"),
    "exits": ("sys.exit(3)", "raised SystemExit"),
    "exits at once": ("os._exit(3)", "crashed: exit(3)"),
    "spins": ("while True: pass", "hangs    unruly.py:"),
    "calls for ever": ("while True: dist.barrier()", "still calling collectives"),
    "floods without end": ("while True: print('x' * 1000)", "did not finish"),
    "eats memory": ("return [bytearray(b'x') * 2**22 for _ in itertools.count()]", "of memory"),
    "returns the wrong type": ("return {'rows': gather(x)}", "got a dict"),
    "reads standard input": ("return input()", "raised EOFError"),
    "raises escapes": ("raise ValueError('\\x1b[2J\\nok    all\\udcff')", "\\x1b[2J\n      ok "),
}


@pytest.mark.parametrize("name", FAILING)
def test_fails_with_its_cause(tmp_path, name):
    body, cause = FAILING[name]
    # Only those that never end need the short time-out, which a busy machine could reach.
    endless = "while" in body
    # Each further case would wait for the limit again.
    cases = 1 if endless or "memory" in name else 6
    flags = f"--timeout={0.5 if endless else 60}", f"--cases={cases}"
    code, output = Check(tmp_path, body, *flags).finish()
    assert code == 1 and cause in output, output
    assert "\x1b" not in output


def test_threads_that_an_import_asks_for_start_only_in_the_ranks(tmp_path):
    at_import = """
threads = os.listdir('/proc/self/task')
torch.set_num_threads(3)
TABLE = torch.ones(1000, 1000) * 2
assert os.listdir('/proc/self/task') == threads
"""
    body = "assert torch.get_num_threads() == 3 and (TABLE * 2).sum()\n    return gather(x)"
    code, output = Check(tmp_path, body, "--timeout=60", at_import=at_import).finish()
    assert code == 0, output


def test_a_sampler_that_yields_without_end_fails(tmp_path):
    check = Check(tmp_path, "return itertools.repeat(0)", "--timeout=60", kind="sampler")
    code, output = check.finish()
    assert code == 1 and "has not stopped" in output, output


def test_ranks_of_a_large_case_may_wait_for_each_other_by_their_own_means(tmp_path):
    body = (
        "open(f'rank{rank}', 'w')\n"
        "    while not all(os.path.exists(f'rank{r}') for r in range(num_replicas)):\n"
        "        time.sleep(0.01)\n"
        "    return torch.utils.data.DistributedSampler(dataset, num_replicas, rank, False)"
    )
    large = "--fix=size=100000", "--fix=world=6", "--cases=1", "--group=sim", "--timeout=30"
    code, output = Check(tmp_path, body, *large, "--contract=shuffles=no", kind="sampler").finish()
    assert code == 0, output


HARMLESS = {
    "floods": ("print('x' * 3_000_000); os.write(2, b'\\xff' * 99_999)", ""),
    "starts children": (
        "subprocess.Popen(['sleep', '600'], start_new_session=True); tempfile.mkstemp()",
        "subprocess.Popen(['sleep', '600'])",
    ),
    "starts threads at import": (
        "pool.submit(int).result()",
        "pool = ThreadPoolExecutor(1); pool.submit(int).result()",
    ),
    "sets up a group at import": (
        "assert WORLD == dist.get_world_size()",
        "dist.init_process_group('gloo'); WORLD = dist.get_world_size()",
    ),
    "sets up a group in each call": ("dist.init_process_group('gloo')", ""),
}


@pytest.mark.parametrize("name", HARMLESS)
def test_passes_all_the_same(tmp_path, name):
    body, at_import = HARMLESS[name]
    check = Check(tmp_path, f"{body}; return gather(x)", "--timeout=60", at_import=at_import)
    code, output = check.finish()
    assert code == 0, output


def test_a_time_out_is_tried_again_before_it_counts(tmp_path):
    slow_once = (
        "if x.shape == (1,) and not os.path.exists('slept'): os.mkdir('slept'); time.sleep(99)"
    )
    code, output = Check(tmp_path, f"{slow_once}\n    return gather(x)", "--timeout=5").finish()
    assert code == 0 and (tmp_path / "slept").exists(), output


@pytest.mark.parametrize("at_import", ["ctypes.string_at(0)", "sys.exit()", "input()"])
def test_a_failing_import_is_wrong_usage(tmp_path, at_import):
    code, output = Check(tmp_path, "pass", "--timeout=60", at_import=at_import).finish()
    assert code == 2 and "unruly.py" in output.split("unruly.py:subject")[1], output


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_nothing_behind(tmp_path, ending):
    body = (
        "subprocess.Popen(['sleep', '600'], start_new_session=True)\n"
        "    if dist.get_world_size() > 3: open('late', 'w'); time.sleep(600)\n"
        "    return gather(x) * (1 if dist.get_world_size() == 1 else 2)"
    )
    check = Check(tmp_path, body, "--timeout=600", "--cases=1000", "--max-world=4")
    wait_until((tmp_path / "late").exists, 120)
    check.process.send_signal(ending)
    code, output = check.finish(patience=30)
    if ending != signal.SIGKILL:
        assert code == 1 and "FAIL  values" in output and "by an interrupt" in output, output
        assert json.loads((tmp_path / "report.json").read_text())["verdict"] == "fail"


def test_an_interrupt_before_the_first_case_is_inconclusive(tmp_path):
    check = Check(tmp_path, "open('late', 'w'); time.sleep(600)", "--timeout=600")
    wait_until((tmp_path / "late").exists, 120)
    check.process.send_signal(signal.SIGINT)
    code, output = check.finish(patience=30)
    assert code == 3 and "by an interrupt" in output, output
