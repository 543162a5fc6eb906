"""The public scripts and stacks, as rows/PROJECT.toml lists them.

Each `[[row]]` has these keys. Any of them may also stand at the top of the file, for all its rows.

name        what is checked, with its version if it comes from PyPI
field       what it trains, such as vision or speech
repository  OWNER/NAME on GitHub, whose checkout is the folder NAME; none if it comes from PyPI
commit      the commit on which the verdict was measured
folder      the part of the checkout in which the script is run; by default all of it
torch       the version of torch, as one of the files torch-VERSION.txt
needs       other packages from PyPI, as NAME==VERSION
files       our own files and folders, under files/, that are copied beside the script
data        commands that make its data there: a module in data/, and then its arguments
env         variables for the script; in these and in `check`, {here} is the script's folder
check       a table with the keys of a check in rankcheck.toml
breaks      the properties that it really breaks, each with the fault in a few words
plant       a `fault` in a few words, made by replacing the regular expression `pattern` `by` some
            text in a `file` of the folder or of a package; the `property` that must then fail; and
            any more keys of the `check`
round       1 or 2, if it was chosen when rankcheck had never run it
missed      what was wrong with the verdict of its first try, if anything was
"""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomllib

from ..catalogue import Check

HERE = Path(__file__).resolve().parent


@dataclass(frozen=True)
class Plant:
    fault: str
    file: str
    pattern: str
    by: str
    property: str
    check: dict[str, Any] = dataclasses.field(default_factory=dict)


@dataclass(frozen=True)
class Row:
    name: str
    field: str
    check: dict[str, Any]
    plant: Plant
    repository: str = ""
    commit: str = ""
    folder: str = "."
    torch: str = "2.16"
    needs: list[str] = dataclasses.field(default_factory=list)
    files: list[str] = dataclasses.field(default_factory=list)
    data: list[str] = dataclasses.field(default_factory=list)
    env: dict[str, str] = dataclasses.field(default_factory=dict)
    breaks: dict[str, str] = dataclasses.field(default_factory=dict)
    round: int = 0
    missed: str = ""

    def source_in(self, checkouts: Path) -> Path:
        return checkouts / Path(self.repository).name / self.folder

    def wrong_in(self, report: Check) -> str:
        """What is wrong with the report on the published script; nothing if it is right."""
        if "error" in report:
            return "it cannot be checked"
        failed, unsure = with_verdict(report, "fail"), with_verdict(report, "inconclusive")
        if false := [name for name in failed if name not in self.breaks]:
            return f"a false alarm of {', '.join(false)}"
        if missed := [name for name in self.breaks if name not in failed]:
            return f"a false pass of {', '.join(missed)}"
        if unsure or report["verdict"] == "inconclusive":
            return f"inconclusive on {', '.join(unsure) or 'the whole'}"
        return ""


def with_verdict(report: Check, verdict: str) -> list[str]:
    """The properties that have the verdict, and that a case was judged by, if it is `pass`."""
    return [
        name
        for entry in report["properties"]
        if entry["verdict"] == verdict and (entry["cases"] or verdict != "pass")
        for name in (entry["name"], *entry.get("also", {}))
    ]


def rows() -> list[Row]:
    found = []
    for path in sorted(HERE.glob("rows/*.toml")):
        shared = tomllib.loads(path.read_text())
        for own in shared.pop("row"):
            table = shared | own
            found.append(Row(**table | {"plant": Plant(**table["plant"])}))
    return found
