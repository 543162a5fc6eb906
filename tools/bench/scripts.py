"""Times the check of a whole script beside torchrun on Gloo, and in folders that hold much."""

import argparse
import contextlib
import functools
import itertools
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
from rankcheck._bench.environments import OFFLINE

SCRIPT = str(Path(__file__).with_name("_training.py"))
TRAINER = str(Path(__file__).with_name("_trainer.py"))
TRANSFORMER = str(Path(__file__).with_name("_transformer.py"))
LARGE = ["--width=2048", "--epochs=3"]  # 25.2 million parameters
MANY = ["--width=8", "--layers=1000", "--epochs=4"]  # 2,000 tensors
HUGE = ["--width=4096", "--epochs=2"]  # 101 million parameters
PROBED = "--contract=unchecked=resumes,saves-safely"
UNPROBED = f"{PROBED},matches-one-process,metrics-match"
ONE_RUN = ["--fix=world=2", "--cases=1", "--group=sim"]

python = sys.executable


def torchrun(ranks: int, script: str = SCRIPT) -> list[str]:
    flags = ["--standalone", "--local-addr=127.0.0.1", f"--nproc-per-node={ranks}"]
    return [python, "-m", "torch.distributed.run", *flags, script]


def check(*flags: str, script: str = SCRIPT) -> list[str]:
    return [PROGRAM, "check", "script", script, "--python", python, *flags, "--"]


def fill_with_files(folder: Path) -> None:
    for number in range(100_000):
        (folder / f"{number}.jpg").touch()


def fill_with_data(folder: Path) -> None:
    """It is all one hole but for its ends, so it needs no room."""
    with (folder / "train.bin").open("wb") as file:
        file.write(b"first")
        file.seek(20 << 30)
        file.write(b"last")


FILLERS = {"nothing": None, "100,000 files": fill_with_files, "20 GiB of data": fill_with_data}


def starts_in(moments: Path, start: float) -> dict[str, float]:
    """The seconds to the first step of the first run, and from an end to the next run's."""
    lines = [["end", str(start)], *map(str.split, moments.read_text().splitlines())]
    waits = [float(b[1]) - float(a[1]) for a, b in itertools.pairwise(lines) if a[0] == "end"]
    return {"first": waits[0], "further": statistics.median(waits[1:] or waits)}


def largest_under(pid: int) -> float:
    """The peak resident MiB of the largest process that it has started, at any depth."""
    peaks = [0.0]
    with contextlib.suppress(OSError, IndexError):  # It has ended meanwhile.
        for listed in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in listed.read_text().split():
                status = Path("/proc", child, "status").read_text()
                peaks += [
                    largest_under(int(child)),
                    int(status.split("VmHWM:")[1].split()[0]) / 1024,
                ]
    return max(peaks)


def measure(command: list[str], folder: Path, *arguments: str) -> dict[str, Any]:
    """What the script notes, with the whole command's seconds and its largest rank's MiB."""
    with tempfile.TemporaryDirectory() as notes:
        if command[0] == PROGRAM:
            command = [*command[:-1], f"--writable={notes}", "--"]
        start = time.monotonic()
        with subprocess.Popen(
            [*command, *arguments, f"--notes={notes}"],
            cwd=folder,
            env={**os.environ, **OFFLINE, "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as process:
            Path(notes, "pid").write_text(str(process.pid))
            output, peak = None, 0.0
            while output is None:
                peak = max(peak, largest_under(process.pid))
                with contextlib.suppress(subprocess.TimeoutExpired):
                    output, _ = process.communicate(timeout=0.25)
        whole = {"seconds": time.monotonic() - start, "peak": peak}
        # A thread of Gloo's may abort a rank that is done, while Python exits.
        if command[0] != PROGRAM and "terminate called without an active exception" in output:
            return measure(command, folder, *arguments)
        if process.returncode != 0:
            sys.exit(f"{' '.join(command)} failed:\n{output}")
        if Path(notes, "moments").exists():
            return {**whole, **starts_in(Path(notes, "moments"), start)}
        return {**whole, **json.loads(Path(notes, "measured.json").read_text())}


def medians(repeats: int, *measures: Callable[[], float]) -> list[float]:
    """They are taken in turn."""
    rounds = [[each() for each in measures] for _ in range(repeats)]
    return [statistics.median(column) for column in zip(*rounds, strict=True)]


def beside_torchrun(folder: Path, full: Path, repeats: int, only: str) -> None:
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
        "a step of 2,000 small tensors on 2 ranks": (
            figure("step", torchrun(2), *MANY),
            figure("step", check(*ONE_RUN), *MANY),
        ),
        "a run on 2 ranks that each open 100,000 files": (
            figure("seconds", torchrun(2), f"--read={full}"),
            figure("seconds", check(*ONE_RUN), f"--read={full}"),
        ),
        "a million looks at a file, by compiled code": (
            figure("look", torchrun(2), "--looks"),
            figure("look", check(*ONE_RUN), "--looks"),
        ),
    }
    if any(only in name for name in rows):
        print("| seconds | torchrun | rankcheck | ratio |\n|---|---|---|---|")
    for name, measures in rows.items():
        if only in name:
            peer, ours = medians(repeats, *measures)
            print(f"| {name} | {peer:.3g} | {ours:.3g} | {ours / peer:.2f} |", flush=True)


def has_trainer() -> bool:
    command = [python, "-c", "import accelerate, transformers"]
    return subprocess.run(command, capture_output=True).returncode == 0


def under_trainer(folder: Path, repeats: int) -> None:
    if not has_trainer():
        print(f"\nThe rows for Trainer are left out: {python} lacks transformers or accelerate.")
        return

    def one_round() -> list[float]:
        with tempfile.TemporaryDirectory() as out:
            peer = measure(torchrun(4, TRAINER), Path(out))
        ours = measure(check(script=TRAINER), folder)
        return [peer["seconds"], ours["seconds"], ours["first"], ours["further"]]

    rounds = zip(*(one_round() for _ in range(repeats)), strict=True)
    peer, ours, first, further = map(statistics.median, rounds)
    print("\n| a small Llama under Trainer | seconds | against | ratio |\n|---|---|---|---|")
    for name, own, other in (
        ("the default check; one torchrun on 4 ranks", ours, peer),
        ("to the first step: a further run; the first", further, first),
    ):
        print(f"| {name} | {own:.3g} | {other:.3g} | {own / other:.2f} |")


def on_pretended_gpus(folder: Path, repeats: int) -> None:
    def step(device: str, width: int) -> float:
        command = check(*ONE_RUN, f"--device={device}", script=TRANSFORMER)
        return float(measure(command, folder, f"--width={width}")["step"])

    print("\n| seconds for a step on 2 ranks | on the CPU | on pretended GPUs | ratio |")
    print("|---|---|---|---|")
    for width in (128, 32):
        measures = (functools.partial(step, device, width) for device in ("cpu", "cuda"))
        plain, ours = medians(repeats, *measures)
        print(f"| a transformer of width {width} | {plain:.3g} | {ours:.3g} | {ours / plain:.2f} |")


def with_probes(folder: Path, repeats: int) -> None:
    rows = {
        "a small script": ([], SCRIPT, []),
        "the same, with an evaluation": ([], SCRIPT, ["--evaluates"]),
        "101 million parameters, on 2 ranks": (["--max-world=2"], SCRIPT, HUGE),
    }
    if has_trainer():
        rows["a small Llama under Trainer"] = ([], TRAINER, [])
    print("\n| the default check of | seconds without the probes | with them | ratio |", end="")
    print(" MiB without | with |\n|---|---|---|---|---|---|")
    for name, (flags, script, arguments) in rows.items():
        commands = [check(*flags, "--cases=3", x, script=script) for x in (UNPROBED, PROBED)]
        rounds = [[measure(x, folder, *arguments) for x in commands] for _ in range(repeats)]
        plain, ours, *peaks = (
            statistics.median(each[key] for each in column)
            for key in ("seconds", "peak")
            for column in zip(*rounds, strict=True)
        )
        cells = [f"{plain:.3g}", f"{ours:.3g}", f"{ours / plain:.2f}", *map(round, peaks)]
        print(f"| {name} | {' | '.join(map(str, cells))} |", flush=True)


def in_full_folders(top: Path, repeats: int) -> None:
    def one_run(folder: Path) -> float:
        return float(measure(check(*ONE_RUN), folder, "--files")["seconds"])

    times = medians(repeats, *(functools.partial(one_run, top / name) for name in FILLERS))
    print("\n| the working folder holds | seconds for one run on 2 ranks |\n|---|---|")
    for name, seconds in zip(FILLERS, times, strict=True):
        print(f"| {name} | {seconds:.2f} |", flush=True)


def in_a_long_run(folder: Path, steps: int) -> None:
    epochs = max(10, steps // 10)
    memory = measure(check(*ONE_RUN), folder, f"--epochs={epochs}")["memory"]
    print("\n| resident MiB | a rank | rankcheck |\n|---|---|---|")
    for done, (rank, command) in zip((epochs // 10 * 10, epochs * 10), memory, strict=True):
        print(f"| after {done:,} steps | {rank:.1f} | {command:.1f} |")


def main() -> None:
    global python
    parser = argparse.ArgumentParser("rankcheck bench scripts", description=__doc__)
    parser.add_argument("--repeats", type=int, default=3, help="medians of this many (default 3)")
    parser.add_argument("--steps", type=int, default=10000, help="of the long run (default 10000)")
    parser.add_argument(
        "--python", default=python, help="one with transformers adds Trainer's rows"
    )
    parser.add_argument("only", nargs="?", default="", help="a word of the rows to measure")
    options = parser.parse_args()
    python = options.python
    with tempfile.TemporaryDirectory() as top:
        for name, fill in FILLERS.items():
            Path(top, name).mkdir()
            if fill:
                fill(Path(top, name))
        empty = Path(top, "nothing")
        beside_torchrun(empty, Path(top, "100,000 files"), options.repeats, options.only)
        if options.only in "Trainer":
            under_trainer(empty, options.repeats)
        if options.only in "pretended":
            on_pretended_gpus(empty, options.repeats)
        if options.only in "probes":
            with_probes(empty, options.repeats)
        if not options.only:
            in_full_folders(Path(top), options.repeats)
            in_a_long_run(empty, options.steps)


if __name__ == "__main__":
    main()
