"""Counts the faulty subjects that the committed golden set rejects, with no search."""

import argparse
import os
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from rankcheck._bench.catalogue import CHECKOUT, PROGRAM, Entry, entries

FIXTURES = CHECKOUT / "golden" / "fixtures"


def verify(entry: Entry) -> int:
    command = [PROGRAM, "golden", "verify", str(FIXTURES), entry.kind, entry.subject, *entry.flags]
    return subprocess.run(command, stdout=subprocess.DEVNULL, check=False).returncode


def main() -> None:
    parser = argparse.ArgumentParser(prog="rankcheck bench golden", description=__doc__)
    parser.add_argument("kinds", nargs="*", help="default: all that have fixtures")
    parser.add_argument("--sound", action="store_true", help="counts false alarms instead")
    options = parser.parse_args()
    kinds = options.kinds or [path.stem for path in FIXTURES.glob("*.json")]
    chosen = [each for each in entries() if each.kind in kinds and each.is_faulty != options.sound]
    rejected: Counter[str] = Counter()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for entry, code in zip(chosen, pool.map(verify, chosen), strict=True):
            rejected[entry.kind] += code == 1
            if code != entry.is_faulty:
                print(f"exit code {code}: {entry.label}", flush=True)
    for kind, total in Counter(entry.kind for entry in chosen).items():
        print(f"{kind:15} {rejected[kind]:3} of {total:3}")
    print(f"{rejected.total()} of {len(chosen)} subjects rejected")


if __name__ == "__main__":
    main()
