"""The detection score: every faulty and sound subject of ours, over many seeds."""

import argparse
import os
import statistics
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from rankcheck._bench.catalogue import Entry, entries


@dataclass
class Row:
    faulty: int = 0
    sound: int = 0
    faulty_runs: int = 0
    sound_runs: int = 0
    false_alarms: int = 0
    smallest: int = 0
    needed: list[int] = field(default_factory=list)  # cases, in each run that caught its fault

    def cells(self) -> list[object]:
        return [
            self.faulty,
            f"{len(self.needed)} of {self.faulty_runs}",
            f"{statistics.median(self.needed):.0f} / {max(self.needed)}" if self.needed else "",
            f"{self.smallest} of {len(self.needed)}",
            self.sound,
            f"{self.false_alarms} of {self.sound_runs}",
        ]


def add(row: Row, entry: Entry, checks: list[dict[str, object]]) -> list[str]:
    """Counts one subject's runs, and returns what went wrong in them."""
    wrong = []
    row.faulty += entry.is_faulty
    row.sound += not entry.is_faulty
    for seed, check in enumerate(checks, start=1):
        if not entry.is_faulty:
            row.sound_runs += 1
            if check["verdict"] != "pass":
                row.false_alarms += 1
                wrong.append(f"{entry.label}, seed {seed}: false alarm")
            continue
        row.faulty_runs += 1
        if finding := entry.finding(check):
            row.needed.append(finding["found_after"])
            row.smallest += entry.is_smallest(finding)
        else:
            wrong.append(f"{entry.label}, seed {seed}: missed")
    return wrong


def main() -> int:
    parser = argparse.ArgumentParser("rankcheck bench score", description=__doc__)
    parser.add_argument("--seeds", type=int, default=20, help="how many, from 1 (default 20)")
    parser.add_argument("--cases", type=int, default=400, help="in a sound subject's search")
    parser.add_argument("--only", default="", help="subjects whose KIND/NAME holds this text")
    options = parser.parse_args()

    def run(entry: Entry) -> list[dict[str, object]]:
        limit = "--fail-fast" if entry.is_faulty else entry.cases(options.cases)
        checks = entry.check("--seed=1", f"--seeds={options.seeds}", limit)
        print(entry.label, *(check["verdict"] for check in checks), file=sys.stderr)
        return checks

    chosen = [entry for entry in entries() if options.only in entry.label]
    rows: dict[str, Row] = defaultdict(Row)
    total, wrong = Row(), []
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for entry, checks in zip(chosen, pool.map(run, chosen), strict=True):
            add(rows[entry.kind], entry, checks)
            wrong += add(total, entry, checks)
    print(
        "| kind | faulty | caught | cases needed, median / most | smallest | sound | false alarms |"
    )
    print("|---" * 7 + "|")
    for kind, row in {**rows, "all": total}.items():
        print("|", " | ".join(map(str, [kind, *row.cells()])), "|")
    print(*wrong, sep="\n")
    return 1 if wrong or not chosen else 0


if __name__ == "__main__":
    sys.exit(main())
