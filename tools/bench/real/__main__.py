"""The score on other people's faults: one check on a faulty PyPI release and on its fix.

It installs the releases from PyPI into your cache folder. A pair counts if the check fails the
first for its fault, and does not report that fault on the second. The exit code is 0 unless a
pair's result is not the one that pairs/ lists.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from ..catalogue import PROGRAM, Check, configuration
from ..environments import OFFLINE, release, say
from ..libraries.environment import install
from .pairs import HERE, Pair, pairs

SEARCH = {"max-world": 4, "seed": 1, "timeout": 30}


def report_on(pair: Pair, version: str, environment: Path, is_shown: bool) -> Check:
    releases = [release(pin) for pin in (f"{pair.package}=={version}", *pair.needs)]
    path = os.pathsep.join([*map(str, releases), os.environ.get("PYTHONPATH", "")])
    with tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree(HERE / "checks", Path(scratch, "checks"))
        (folder / "rankcheck.toml").write_text(configuration([SEARCH | pair.check]))
        report = Path(scratch, "report.json")
        done = subprocess.run(
            [PROGRAM, "check", "--python", f"{environment}/bin/python", "--json", report],
            cwd=folder,
            env=os.environ | OFFLINE | {"PYTHONPATH": path, "HF_HOME": f"{scratch}/hub"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        if is_shown or done.returncode == 2:
            say(f"== {pair.label()}, {version}\n{done.stdout}")
        if not report.exists():
            sys.exit(f"rankcheck wrote no report on {pair.label()}; the cause is above")
        check: Check = json.loads(report.read_text())["checks"][0]
        return check


def row(pair: Pair, faulty: Check, fixed: Check) -> list[Any]:
    finding, others = pair.finding(faulty), fixed["verdict"] == "fail"
    if shortfall := pair.shortfall(faulty, fixed):
        result = f"**missed**: {pair.missed or shortfall}"
    else:
        result = f"caught after a change to {pair.mended}" if pair.mended else "caught"
        result += " (known beforehand)" * pair.known
        result += "; the fixed version has another failure" * others
    return [
        f"{pair.package} {pair.faulty} → {pair.fixed}",
        f"{pair.name}: {pair.fault}",
        pair.check["kind"],
        result,
        finding["summary"] if finding else "",
    ]


def main() -> int:
    parser = argparse.ArgumentParser(
        "rankcheck bench real", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("words", nargs="*", help="run only pairs with one of these in their name")
    parser.add_argument("--show", action="store_true", help="print rankcheck's reports too")
    options = parser.parse_args()
    chosen = [pair for pair in pairs() if any(w in pair.label() for w in options.words or [""])]
    if not chosen:
        parser.error(f"no pair has {' or '.join(options.words)} in its name")
    environment = install()
    for pair in chosen:  # Here, so that no two threads install the same release.
        for pin in (f"{pair.package}=={pair.faulty}", f"{pair.package}=={pair.fixed}", *pair.needs):
            release(pin)

    def run(pair: Pair) -> list[Check]:
        versions = pair.faulty, pair.fixed
        return [report_on(pair, version, environment, options.show) for version in versions]

    print("| releases | fault | kind | result | smallest case |\n|---|---|---|---|---|")
    caught, surprises = [], []
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for pair, (faulty, fixed) in zip(chosen, pool.map(run, chosen), strict=True):
            print(f"| {' | '.join(row(pair, faulty, fixed))} |", flush=True)
            shortfall = pair.shortfall(faulty, fixed)
            caught += [] if shortfall else [pair]
            if bool(shortfall) != bool(pair.missed):
                surprises.append(f"{pair.label()}: {shortfall or 'it is no longer missed'}")
    unknown = [pair for pair in chosen if not pair.known]
    at_once = [pair for pair in unknown if pair in caught and not pair.mended]
    packages = {pair.package for pair in chosen}
    print(
        f"\n{len(caught)} of {len(chosen)} pairs count, from {len(packages)} packages. Of the "
        f"{len(unknown)} that were not known beforehand, {len(at_once)} did at the first try."
    )
    for surprise in surprises:
        say(surprise)
    return 1 if surprises else 0


if __name__ == "__main__":
    sys.exit(main())
