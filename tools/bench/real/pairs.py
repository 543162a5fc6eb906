"""The pairs of releases, as pairs/PACKAGE.toml lists them.

Each `[[pair]]` has these keys. `needs` may also stand at the top of the file, for all its pairs.

name           what is checked; unique within the package
faulty, fixed  the two versions
fault          what goes wrong, in a few words
source         where the fix is announced
needs          other releases that both versions need, as NAME==VERSION
check          a table with the keys of a check in rankcheck.toml; paths are relative to checks/
property       the property that the fault breaks, or a list of those that it may be reported under
matches        words from the fault's message or smallest case, if the fixed version breaks the
               same property for another reason
known          true if the fault was known while rankcheck was written, so that it had no first try
mended         what had to change before the pair counted, if it did not at the first try
missed         why it still does not count, if it does not
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomllib

HERE = Path(__file__).resolve().parent


@dataclass(frozen=True)
class Pair:
    package: str
    name: str
    faulty: str
    fixed: str
    fault: str
    source: str
    needs: list[str]
    check: dict[str, Any]
    property: str | list[str]
    matches: str = ""
    known: bool = False
    mended: str = ""
    missed: str = ""

    def label(self) -> str:
        return f"{self.package}: {self.name}"

    def finding(self, report: dict[str, Any]) -> dict[str, Any] | None:
        """The failure in a check's report that is this pair's fault."""
        names = [self.property] if isinstance(self.property, str) else self.property
        for entry in report["properties"]:
            if entry["verdict"] != "fail" or not {entry["name"], *entry["also"]} & set(names):
                continue
            if self.matches in f"{entry['message']}\n{entry['summary']}":
                return dict(entry)
        return None

    def shortfall(self, faulty: dict[str, Any], fixed: dict[str, Any]) -> str:
        """Why the reports on the two versions do not count; nothing if they do."""
        for version, report in ((self.faulty, faulty), (self.fixed, fixed)):
            if "error" in report:
                return f"{version} cannot be checked"
        if not self.finding(faulty):
            return f"{self.faulty} does not fail for the fault"
        if self.finding(fixed):
            return f"{self.fixed} fails for it too"
        # A search that a time-out or a crash has cut short shows nothing about the fix.
        if fixed["verdict"] == "inconclusive":
            return f"{self.fixed} is inconclusive"
        judged = {
            entry["name"]: entry["verdict"] for entry in fixed["properties"] if entry["cases"]
        }
        if judged == {"completes": "fail"}:
            return f"{self.fixed} completes no case"
        return ""


def pairs() -> list[Pair]:
    found = []
    for path in sorted(HERE.glob("pairs/*.toml")):
        listed = tomllib.loads(path.read_text())
        for table in listed["pair"]:
            table["needs"] = [*table.get("needs", []), *listed.get("needs", [])]
            found.append(Pair(path.stem, **table))
    return found
