"""Times the check of a whole script beside torchrun on Gloo, and weighs a long run."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from rankcheck._bench.catalogue import PROGRAM

SCRIPT = str(Path(__file__).with_name("_training.py"))
LARGE = ["--width=2048", "--epochs=3"]  # 25.2 million parameters
ONE_RUN = ["--fix=world=2", "--cases=1", "--group=sim"]


def torchrun(ranks: int) -> list[str]:
    flags = ["--standalone", "--local-addr=127.0.0.1", f"--nproc-per-node={ranks}"]
    return [sys.executable, "-m", "torch.distributed.run", *flags, SCRIPT]


def check(*flags: str) -> list[str]:
    return [PROGRAM, "check", "script", SCRIPT, "--python", sys.executable, *flags, "--"]


def measure(command: list[str], *arguments: str) -> dict[str, Any]:
    """What the script notes, with the seconds that the whole command takes."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as notes:
        start = time.perf_counter()
        with subprocess.Popen(
            [*command, *arguments, f"--notes={notes}"],
            cwd=folder,
            env={**os.environ, "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as process:
            Path(notes, "pid").write_text(str(process.pid))
            output = process.communicate()[0]
        seconds = time.perf_counter() - start
        if process.returncode != 0:
            sys.exit(f"{' '.join(command)} failed:\n{output}")
        return {"seconds": seconds, **json.loads(Path(notes, "measured.json").read_text())}


def main() -> None:
    parser = argparse.ArgumentParser("rankcheck bench scripts", description=__doc__)
    parser.add_argument("--repeats", type=int, default=3, help="medians of this many (default 3)")
    parser.add_argument("--steps", type=int, default=10000, help="of the long run (default 10000)")
    options = parser.parse_args()
    rounds = [
        (
            measure(torchrun(4))["seconds"],
            measure(check())["seconds"],
            measure(torchrun(2), *LARGE)["step"],
            measure(check(*ONE_RUN), *LARGE)["step"],
        )
        for _ in range(options.repeats)
    ]
    launch, search, real_step, step = map(statistics.median, zip(*rounds, strict=True))
    print("| seconds | torchrun | rankcheck | ratio |\n|---|---|---|---|")
    rows = {
        "a small script: one run on 4 ranks; the default search": (launch, search),
        "a step of 25 million parameters on 2 ranks": (real_step, step),
    }
    for name, (peer, ours) in rows.items():
        print(f"| {name} | {peer:.3g} | {ours:.3g} | {ours / peer:.2f} |")
    epochs = max(10, options.steps // 10)
    memory = measure(check(*ONE_RUN), f"--epochs={epochs}")["memory"]
    print("\n| resident MiB | a rank | rankcheck |\n|---|---|---|")
    for steps, (rank, command) in zip((epochs // 10 * 10, epochs * 10), memory, strict=True):
        print(f"| after {steps:,} steps | {rank:.1f} | {command:.1f} |")


if __name__ == "__main__":
    main()
