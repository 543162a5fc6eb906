"""The score on other people's training scripts: each as published, and with a fault planted.

It installs torch and the stacks from PyPI into your cache folder, and makes their data on the spot.
Other scripts are copied from your own checkouts; --list names their repositories and commits. The
exit code is 0 unless a verdict is not the one that rows/ lists, or a planted fault is missed.
"""

import argparse
import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from ..catalogue import Check
from ..environments import say
from .rows import Row, rows, with_verdict
from .workbench import Workbench

# One letter for each property, in the order of a report.
LETTERS = {
    "completes": "C",
    "devices": "D",
    "finite": "F",
    "replicas-agree": "A",
    "data-sharded": "S",
    "matches-one-process": "G",
    "resumes": "R",
    "saves-safely": "K",
    "reshuffles": "E",
    "metrics-match": "M",
    "files-ordered": "O",
}
HEAD = "| script | field | verdict | judged | CPU | planted fault | found as |\n|" + "---|" * 7


@dataclass(frozen=True)
class Result:
    row: Row
    published: Check
    planted: Check

    def is_caught(self) -> bool:
        return self.row.plant.property in with_verdict(self.planted, "fail")

    def line(self) -> str:
        row, failed = self.row, with_verdict(self.published, "fail")
        judged = [*failed, *with_verdict(self.published, "pass")]
        verdict = "fails " + ", ".join(f"`{name}`" for name in failed) if failed else "passes"
        wrong = row.wrong_in(self.published)
        cells = [
            row.name,
            row.field,
            f"**wrong**: {wrong}" if wrong else verdict,
            "".join(letter for name, letter in LETTERS.items() if name in judged),
            f"{self.published.get('cpu_seconds', 0):.0f} s",
            row.plant.fault,
            f"`{row.plant.property}`" if self.is_caught() else "**missed**",
        ]
        return f"| {' | '.join(cells)} |"


def measure(row: Row, checkouts: Path, is_shown: bool) -> Result:
    with tempfile.TemporaryDirectory() as scratch:
        workbench = Workbench(row, checkouts, Path(scratch))
        published, text = workbench.check()
        if is_shown or row.wrong_in(published):
            say(f"== {row.name}\n{text}")
        workbench.plant(row.plant)
        # Only its own property can count as having found the fault, so the others are left out.
        others = [name for name in LETTERS if name not in ("completes", row.plant.property)]
        alone = {"contract": {"unchecked": others}}
        # Most faults show in the first case, which costs a fraction of the search with its events.
        planted, text = workbench.check(alone, {"cases": 1}, row.plant.check)
        if row.plant.property not in with_verdict(planted, "fail"):
            planted, text = workbench.check(alone, row.plant.check)
    result = Result(row, published, planted)
    if is_shown or not result.is_caught():
        say(f"== {row.name}, with {row.plant.fault}\n{text}")
    return result


def summary(results: list[Result]) -> str:
    right = [each for each in results if not each.row.wrong_in(each.published)]
    cases = sum(each.published["cases"]["sim"] for each in right)
    caught = sum(each.is_caught() for each in results)
    text = f"{len(right)} of {len(results)} verdicts are right, on {cases} cases."
    text += f" {caught} of the {len(results)} planted faults are found."
    for number in sorted({each.row.round for each in results} - {0}):
        unseen = [each.row for each in results if each.row.round == number]
        at_once = sum(not row.missed for row in unseen)
        text += f" In round {number}, {at_once} of {len(unseen)} were right at the first try."
    return text


def main() -> int:
    parser = argparse.ArgumentParser(
        "rankcheck bench stacks", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("words", nargs="*", help="run only rows with one of these in their name")
    parser.add_argument("--checkouts", type=Path, help="a folder of checkouts, one a repository")
    parser.add_argument("--list", action="store_true", help="name the checkouts, and run nothing")
    parser.add_argument("--show", action="store_true", help="print rankcheck's reports too")
    options = parser.parse_args()
    chosen = [row for row in rows() if any(word in row.name for word in options.words or [""])]
    if not chosen:
        parser.error(f"no row has {' or '.join(options.words)} in its name")
    if options.list:
        print(*sorted({f"{r.repository} {r.commit}" for r in chosen if r.repository}), sep="\n")
        return 0
    if options.checkouts and not options.checkouts.is_dir():
        parser.error(f"{options.checkouts} is no folder")
    checkouts = options.checkouts or Path(os.devnull)
    for row in [r for r in chosen if r.repository and not r.source_in(checkouts).is_dir()]:
        say(f"skipped {row.name}: --checkouts has no {row.source_in(Path())} of {row.repository}")
        chosen.remove(row)
    print(HEAD)
    results = []
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for result in pool.map(lambda row: measure(row, checkouts, options.show), chosen):
            print(result.line(), flush=True)
            results.append(result)
    print(f"\n{summary(results)}")
    return int(any(r.row.wrong_in(r.published) or not r.is_caught() for r in results))


if __name__ == "__main__":
    sys.exit(main())
