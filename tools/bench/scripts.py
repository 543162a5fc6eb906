"""Times the check of a whole script beside torchrun on Gloo, and in folders that hold much."""

import argparse
import functools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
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


def fill_with_files(folder: Path) -> None:
    for number in range(100_000):
        (folder / f"{number}.jpg").touch()


def fill_with_data(folder: Path) -> None:
    """It is all one hole but for its ends, so it needs no room."""
    with (folder / "train.bin").open("wb") as file:
        file.write(b"first")
        file.seek(20 << 30)
        file.write(b"last")


def measure(command: list[str], folder: Path, *arguments: str) -> dict[str, Any]:
    """What the script notes, with the seconds that the whole command takes."""
    with tempfile.TemporaryDirectory() as notes:
        if command[0] == PROGRAM:
            command = [*command[:-1], f"--writable={notes}", "--"]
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


def medians(repeats: int, *measures: Callable[[], float]) -> list[float]:
    """They are taken in turn."""
    rounds = [[each() for each in measures] for _ in range(repeats)]
    return [statistics.median(column) for column in zip(*rounds, strict=True)]


def beside_torchrun(folder: Path, repeats: int) -> None:
    def figure(key: str, command: list[str], *arguments: str) -> Callable[[], float]:
        return lambda: measure(command, folder, *arguments)[key]

    rows = {
        "a small script: one run on 4 ranks; the default search": (
            figure("seconds", torchrun(4)),
            figure("seconds", check()),
        ),
        "a step of 25 million parameters on 2 ranks": (
            figure("step", torchrun(2), *LARGE),
            figure("step", check(*ONE_RUN), *LARGE),
        ),
        "a million looks at a file, by compiled code": (
            figure("look", torchrun(2), "--looks"),
            figure("look", check(*ONE_RUN), "--looks"),
        ),
    }
    print("| seconds | torchrun | rankcheck | ratio |\n|---|---|---|---|")
    for name, measures in rows.items():
        peer, ours = medians(repeats, *measures)
        print(f"| {name} | {peer:.3g} | {ours:.3g} | {ours / peer:.2f} |", flush=True)


def in_full_folders(top: Path, repeats: int) -> None:
    fillers = {"nothing": None, "100,000 files": fill_with_files, "20 GiB of data": fill_with_data}
    for name, fill in fillers.items():
        (top / name).mkdir()
        if fill:
            fill(top / name)

    def one_run(folder: Path) -> float:
        return float(measure(check(*ONE_RUN), folder, "--files")["seconds"])

    times = medians(repeats, *(functools.partial(one_run, top / name) for name in fillers))
    print("\n| the working folder holds | seconds for one run on 2 ranks |\n|---|---|")
    for name, seconds in zip(fillers, times, strict=True):
        print(f"| {name} | {seconds:.2f} |", flush=True)


def in_a_long_run(folder: Path, steps: int) -> None:
    epochs = max(10, steps // 10)
    memory = measure(check(*ONE_RUN), folder, f"--epochs={epochs}")["memory"]
    print("\n| resident MiB | a rank | rankcheck |\n|---|---|---|")
    for done, (rank, command) in zip((epochs // 10 * 10, epochs * 10), memory, strict=True):
        print(f"| after {done:,} steps | {rank:.1f} | {command:.1f} |")


def main() -> None:
    parser = argparse.ArgumentParser("rankcheck bench scripts", description=__doc__)
    parser.add_argument("--repeats", type=int, default=3, help="medians of this many (default 3)")
    parser.add_argument("--steps", type=int, default=10000, help="of the long run (default 10000)")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as empty, tempfile.TemporaryDirectory() as full:
        beside_torchrun(Path(empty), options.repeats)
        in_full_folders(Path(full), options.repeats)
        in_a_long_run(Path(empty), options.steps)


if __name__ == "__main__":
    main()
