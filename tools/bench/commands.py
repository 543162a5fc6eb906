"""Times whole commands on sound subjects at the default settings, beside importing torch."""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from rankcheck._bench.catalogue import PROGRAM, configuration

SUBJECTS = Path(__file__).with_name("subjects")
SMALL = {"cases": 50, "max-world": 4}
TEN = [
    *(("gather", f"tensors.py:{name}") for name in ("gather", "flattened")),
    *((kind, f"tensors.py:{kind}") for kind in ("all_gather", "all_reduce", "reduce_scatter")),
    ("all_to_all", "tensors.py:all_to_all"),
    ("sampler", "torch.utils.data:DistributedSampler"),
    ("sampler", "data.py:share"),
    ("stratified", "data.py:Balanced"),
    ("loss", "tensors.py:cross_entropy"),
]


def check(*words: str) -> list[str]:
    return [PROGRAM, "check", *words, "--python", sys.executable]


IMPORT = "import torch"
# Each with its target, as a multiple of the import.
COMMANDS = {
    IMPORT: ([sys.executable, "-c", IMPORT], 1),
    **{
        kind: (check(kind, f"tensors.py:{kind}"), 3)
        for kind in ("gather", "all_gather", "all_reduce", "reduce_scatter", "all_to_all")
    },
    "sampler": (check("sampler", "torch.utils.data:DistributedSampler"), 3),
    "stratified": (check("stratified", "data.py:Balanced"), 3),
    "loss": (check("loss", "tensors.py:contrastive"), 6),
    "loader": (check("loader", "data.py:loader"), 8),
    "sampler, 1,281,167 samples on 64 ranks": (
        check(
            "sampler", "torch.utils.data:DistributedSampler", "--fix=size=1281167", "--fix=world=64"
        ),
        8,
    ),
    "ten small checks in rankcheck.toml": (check("--config=ten.toml"), 8),
    "ten tests under pytest": ([sys.executable, "-m", "pytest", "-q", "given.py"], 8),
}


def seconds(command: list[str], folder: Path, seed: int) -> float:
    if command[0] == PROGRAM:
        command = [*command, f"--seed={seed}"]
    elif "pytest" in command:
        command = [*command, f"--rankcheck-seed={seed}"]
    start = time.perf_counter()
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(command)} did not pass:\n{done.stdout}{done.stderr}")
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser("rankcheck bench commands", description=__doc__)
    parser.add_argument("--repeats", type=int, default=3, help="medians of this many (default 3)")
    parser.add_argument("--only", default="", help="the commands whose name holds this text")
    options = parser.parse_args()
    chosen = {name: row for name, row in COMMANDS.items() if name == IMPORT or options.only in name}
    with tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree(SUBJECTS, Path(scratch, "subjects"))
        ten = [{"kind": kind, "subject": subject, **SMALL} for kind, subject in TEN]
        (folder / "ten.toml").write_text(configuration(ten))
        rounds = [
            [seconds(command, folder, seed) for command, _ in chosen.values()]
            for seed in range(1, options.repeats + 1)
        ]
    medians = dict(zip(chosen, map(statistics.median, zip(*rounds, strict=True)), strict=True))
    print(f"| whole command, on {os.cpu_count()} cores | seconds | times the import | target |")
    print("|---|---|---|---|")
    for name, taken in medians.items():
        target = "" if name == IMPORT else chosen[name][1]
        print(f"| {name} | {taken:.1f} | {taken / medians[IMPORT]:.1f} | {target} |")


if __name__ == "__main__":
    main()
