import json
import textwrap

import pytest
from rankcheck._bench import served

# Nothing is left to infer, so the first case is the first call.
CONTRACT = ["form=rank", "input=kept", "dims=1", "groups=world", "layout=contiguous", "modes=plain"]

HEAD = """
import os, threading, time
import torch, torch.distributed as dist

def summed(x):
    total = x.detach().clone()
    dist.all_reduce(total)
    return total
"""


@pytest.fixture
def check(tmp_path):
    """Checks an all_reduce on one case, and returns its report with the command's `text`."""

    def run(subject, *flags, world=2, group="sim"):
        if "\n" in subject:
            (tmp_path / "mine.py").write_text(HEAD + textwrap.dedent(subject))
            subject = "mine.py:subject"
        command = ["check", "all_reduce", subject, "--json=report.json", "--seed=1"]
        command += ["--cases=1", f"--fix=world={world}", f"--group={group}", "--timeout=120"]
        command += [*(f"--contract={term}" for term in CONTRACT), *flags]
        done = served.run(*command, cwd=tmp_path)
        assert done.returncode in (0, 1, 3), done.stderr
        (report,) = json.loads((tmp_path / "report.json").read_text())["checks"]
        return {**report, "text": done.stdout}

    return run
