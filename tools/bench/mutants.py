"""Checks mechanical mutants of our sound subjects. mutants.toml says why each survivor is sound."""

import argparse
import dataclasses
import os
import shutil
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import tomllib
from rankcheck._bench._mutate import mutants
from rankcheck._bench.catalogue import CHECKOUT, Entry, entries

EXPLAINED = CHECKOUT / "tools" / "bench" / "mutants.toml"


def verdict(entry: Entry, source: str) -> str:
    # A mutant may not get away by passing as another convention.
    pinned = [f"--contract={key}={to}" for key, to in entry.settings.get("inferred", {}).items()]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(shutil.copytree(entry.folder, Path(scratch, "subjects")))
        (folder / entry.file).write_text(source)
        mutant = dataclasses.replace(entry, folder=folder)
        try:
            (check,) = mutant.check("--seed=1", "--fail-fast", "--timeout=2", *pinned)
        except RuntimeError:
            return "refused"
    return str(check["verdict"])


def all_mutants() -> list[tuple[Entry, str, str]]:
    return [
        (entry, *mutant)
        for entry in entries()
        if not entry.is_faulty and not entry.is_script
        for mutant in mutants((entry.folder / entry.file).read_text(), entry.name)
    ]


def main() -> int:
    parser = argparse.ArgumentParser("rankcheck bench mutants", description=__doc__)
    parser.add_argument("--only", default="", help="subjects whose KIND/NAME holds this text")
    only = parser.parse_args().only
    chosen = [mutant for mutant in all_mutants() if only in mutant[0].label]
    explained = tomllib.loads(EXPLAINED.read_text())
    counts: Counter[str] = Counter()
    surprises = 0
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        verdicts = pool.map(lambda mutant: verdict(mutant[0], mutant[2]), chosen)
        for (entry, change, _), got in zip(chosen, verdicts, strict=True):
            counts[got] += 1
            if (got == "fail") == (change in explained.get(entry.label, {})):
                surprises += 1
                print(f"{got}: {entry.label}: {change}", flush=True)
    print(f"{len(chosen)} mutants:", ", ".join(f"{n} {got}" for got, n in counts.most_common()))
    print(f"{surprises} disagree with {EXPLAINED.name}")
    return 1 if surprises or not chosen else 0


if __name__ == "__main__":
    sys.exit(main())
