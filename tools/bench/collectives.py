"""Times the shm backend beside Open MPI, Gloo and memcpy, and checks every peer's results."""

import argparse
import importlib.util
import itertools
import math
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import torch

from . import _plot, _ranks
from ._plot import Line, size_name
from ._ranks import Timing
from ._spells import Figures, by_spell

COLLECTIVES = ["all_gather", "all_reduce", "reduce_scatter", "all_to_all"]
SIZES = [1 << power for power in range(10, 25, 2)]
FEW_SIZES = [1 << 10, 1 << 18, 1 << 24]
PARTS = ["c++", "spells", "python", "crowded", "gather"]
SPELL_SIZE, SPELL_ROUNDS = 1 << 18, 100


def tabulate(timings: list[Timing]) -> Figures:
    figures: Figures = {}
    for peer, call, size, microseconds in timings:
        figures.setdefault((peer, call), {})[size] = microseconds
    return figures


def run_programs(commands: list[list[str]], work: list[str]) -> list[Timing]:
    """Runs the commands side by side, and reads the timings that the first prints."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        words = [[*command, folder, *work] for command in commands]
        processes = [subprocess.Popen(each, stdout=subprocess.PIPE, text=True) for each in words]
        try:
            outputs = [process.communicate()[0] for process in processes]
        finally:
            for process in processes:
                process.terminate()
                process.wait()
    if any(process.returncode for process in processes):
        raise RuntimeError(f"{Path(commands[0][0]).name} failed; the cause is above")
    rows = [line.split("\t") for line in outputs[0].splitlines() if "\t" in line]
    return [(peer, call, int(size), float(each)) for peer, call, size, each in rows]


def from_cpp(sizes: Sequence[int], seconds: float) -> Figures:
    work = [str(seconds), *map(str, sizes)]
    ours, theirs, mpirun = map(
        shutil.which, ["rankcheck-bench-shm", "rankcheck-bench-mpi", "mpirun"]
    )
    if not ours:
        print("\nNo figures from C++: rankcheck-bench-shm is not on the path. ./run builds it.")
        return {}
    # Each is bound to a core, as mpirun binds its ranks.
    cores = itertools.cycle(map(str, sorted(os.sched_getaffinity(0))))
    timings = run_programs([[ours, rank, next(cores)] for rank in "01"], work)
    if not (theirs and mpirun):
        print(f"\nNo figures for Open MPI: {'mpirun' if theirs else 'it'} was not found.")
        return tabulate(timings)
    options = ["-np", "2", "--allow-run-as-root", "--oversubscribe"]
    # Its shared-memory transport, and no search for network hardware.
    options += ["--mca", "pml", "ob1", "--mca", "btl", "self,sm"]
    try:
        timings += run_programs([[mpirun, *options, theirs]], work)
    except RuntimeError as error:
        print(f"\nNo figures for Open MPI: {error}.")
    return tabulate(timings)


def number(value: float) -> str:
    """Three significant digits, and no exponent."""
    digits = 2 - math.floor(math.log10(value))
    return f"{round(value, digits):,.{max(digits, 0)}f}"


def print_table(title: str, head: list[str], rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(head, *rows, strict=True)]
    print(f"\n{title}\n")
    for row in head, ["-" * (width - 1) + ":" for width in widths], *rows:
        print("|", " | ".join(map(str.rjust, row, widths)), "|", flush=True)


def compare(title: str, figures: Figures, peer: str, label: str) -> None:
    peers = [name for name in ("shm", peer) if (name, COLLECTIVES[0]) in figures]
    calls = [call for call in (*COLLECTIVES, "plain copy", "memcpy") if ("shm", call) in figures]
    sizes = list(figures["shm", COLLECTIVES[0]])
    rows = [
        [size_name(size)]
        + [" / ".join(number(figures[p, call][size]) for p in peers) for call in calls]
        for size in sizes
    ]
    head = ["bytes a rank", *calls]
    print_table(f"{title}: {' / '.join(['shm', label][: len(peers)])}", head, rows)
    if peer not in peers:
        return

    def speedups(size: int) -> list[float]:
        return [figures[peer, call][size] / figures["shm", call][size] for call in COLLECTIVES]

    least = (f"{number(min(speedups(s)))} at {size_name(s)}" for s in sizes if s in FEW_SIZES)
    print(f"\n{label}'s time over shm's, at least: {', '.join(least)}.")
    if large := [ratio for size in sizes if size >= 1 << 18 for ratio in speedups(size)]:
        print(f"Its geometric mean from 256 KiB up: {number(statistics.geometric_mean(large))}.")


def compare_spells(size: int, seconds: float) -> None:
    if not (first := from_cpp([size], seconds)):
        return
    rounds = [first]
    while len(rounds) < SPELL_ROUNDS:
        time.sleep(0.3)  # A host may move a virtual core while that is idle.
        rounds.append(from_cpp([size], seconds))
    calls = ["memcpy", "plain copy", *COLLECTIVES, "all_to_all of new data"]
    rows = [
        [peer, spell, str(len(found))]
        + [number(statistics.median(each[peer, call][size] for each in found)) for call in calls]
        for peer in dict.fromkeys(peer for peer, _ in first)
        for spell, found in by_spell(rounds, peer, size).items()
    ]
    head = ["peer", "spell", "rounds", *calls]
    print_table(
        f"From C++, 2 ranks, {size_name(size)} a rank, by what the plain copy took", head, rows
    )


def compare_gathers(figures: Figures) -> None:
    rows = []
    for size, padded in figures["padded", "gather"].items():
        ours = [figures[peer, "gather"][size] for peer in ("gloo", "shm")]
        cells = [f"{number(each)} ({number(padded / each)} times as fast)" for each in ours]
        rows.append([size_name(size), number(padded), *cells])
    head = ["bytes a rank", "pad and trim on Gloo", "ours on Gloo", "ours on shm"]
    print_table("Gather of uneven rows, forward and backward, from Python, 2 ranks", head, rows)


def plot(cpp: Figures, python: Figures) -> str:
    def lines(call: str) -> list[Line]:
        every = [
            Line("Gloo from Python", "#d55e00", True, python.get(("gloo", call), {})),
            Line("shm from Python", "#0072b2", True, python.get(("shm", call), {})),
            Line("Open MPI from C++", "#e69f00", False, cpp.get(("mpi", call), {})),
            Line("shm from C++", "#0072b2", False, cpp.get(("shm", call), {})),
            Line("memcpy", "#999999", False, cpp.get(("shm", "memcpy"), {})),
        ]
        return [line for line in every if line.microseconds]

    title = "Time of a call by bytes a rank, at 2 ranks (lower is faster)"
    return _plot.svg(title, {call: lines(call) for call in COLLECTIVES})


def run(parts: Sequence[str], largest: int, seconds: float, svg: Path | None) -> None:
    sizes, few = ([size for size in every if size <= largest] for every in (SIZES, FEW_SIZES))
    cores = len(os.sched_getaffinity(0))
    print(f"Collectives: median microseconds, float32, {cores} cores, torch {torch.__version__}")
    cpp = from_cpp(sizes, seconds) if "c++" in parts else {}
    if cpp:
        compare("From C++, 2 ranks", cpp, "mpi", "Open MPI")
    if "spells" in parts:
        compare_spells(min(SPELL_SIZE, sizes[-1]), seconds / 10)
    python: Figures = {}
    if "python" in parts:
        python = tabulate(_ranks.run(_ranks.collectives, 2, sizes, seconds))
        compare("From Python, 2 ranks", python, "gloo", "Gloo")
    for world in [4, 8] if "crowded" in parts else []:
        crowded = tabulate(_ranks.run(_ranks.collectives, world, few, seconds))
        compare(f"From Python, {world} ranks", crowded, "gloo", "Gloo")
    if "gather" in parts:
        compare_gathers(tabulate(_ranks.run(_ranks.gathers, 2, few, 5 * seconds)))
    if svg:
        if not (cpp or python):
            raise RuntimeError("there is nothing to plot without the part c++ or python")
        svg.write_text(plot(cpp, python), encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser("rankcheck bench collectives", description=__doc__)
    parser.add_argument("--only", choices=PARTS, nargs="+", default=PARTS, help="parts to run")
    parser.add_argument("--seconds", type=float, default=0.1, help="for a figure; default 0.1")
    parser.add_argument("--max-kib", type=int, default=16384, help="leave out larger sizes")
    parser.add_argument("--svg", type=Path, metavar="FILE", help="plot the figures at 2 ranks")
    arguments = parser.parse_args()
    if not 0 <= arguments.seconds < math.inf or arguments.max_kib < 1:
        parser.error("--seconds must be 0 or more, and --max-kib 1 or more")
    if arguments.svg and not arguments.svg.parent.is_dir():
        parser.error(f"--svg: there is no folder {arguments.svg.parent}")
    if arguments.svg and not importlib.util.find_spec("matplotlib"):
        parser.error(f"--svg needs matplotlib: {sys.executable} -m pip install matplotlib")
    try:
        run(arguments.only, arguments.max_kib << 10, arguments.seconds, arguments.svg)
    except (RuntimeError, OSError) as error:
        sys.exit(f"{parser.prog}: {error}")


if __name__ == "__main__":
    main()
