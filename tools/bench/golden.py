"""Counts the faulty subjects that the committed golden set rejects, with no search."""

import argparse
import os
import subprocess
from collections import Counter
from collections.abc import Iterator
from json import dumps
from pathlib import Path
from typing import Any

import tomllib

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "golden" / "fixtures"


def subjects(sort: str) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """The kind, the name and the catalogue's entry of each "faulty" or "sound" subject."""
    for path in sorted(ROOT.glob("properties/*/subjects/catalogue.toml")):
        catalogue = tomllib.loads(path.read_text())
        for name, entry in catalogue.get(sort, {}).items():
            kind = entry.get("kind", catalogue.get("kind"))
            yield kind, f"{path.with_name(sort)}.py:{name}", entry


def verify(kind: str, subject: str, entry: dict[str, Any]) -> int:
    command = [os.environ.get("RANKCHECK_PROGRAM", "rankcheck"), "golden", "verify"]
    command += [str(FIXTURES), kind, subject]
    command += [f"--contract={key}={value}" for key, value in entry.get("contract", {}).items()]
    command += [f"--arg={key}={dumps(value)}" for key, value in entry.get("args", {}).items()]
    return subprocess.run(command, stdout=subprocess.DEVNULL, check=False).returncode


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="rankcheck bench golden", description=__doc__)
    parser.add_argument("kinds", nargs="*", help="default: all")
    parser.add_argument("--sound", action="store_true", help="counts false alarms instead")
    options = parser.parse_args(arguments)
    if not FIXTURES.is_dir():
        parser.error("this needs a source checkout of rankcheck")
    sort, due = ("sound", 0) if options.sound else ("faulty", 1)
    totals: Counter[str] = Counter()
    rejected: Counter[str] = Counter()
    for kind, subject, entry in subjects(sort):
        if options.kinds and kind not in options.kinds:
            continue
        totals[kind] += 1
        if not (FIXTURES / f"{kind}.json").exists():
            continue
        code = verify(kind, subject, entry)
        rejected[kind] += code == 1
        if code != due:
            print(f"exit code {code}: {kind} {subject.rpartition(':')[2]}", flush=True)
    for kind, total in totals.items():
        covered = "" if (FIXTURES / f"{kind}.json").exists() else " (it has no fixtures)"
        print(f"{kind:15} {rejected[kind]:3} of {total:3}{covered}")
    print(f"{rejected.total()} of {totals.total()} {sort} subjects rejected")


if __name__ == "__main__":
    main()
