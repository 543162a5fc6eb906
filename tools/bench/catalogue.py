"""Our faulty and sound subjects, as properties/*/subjects/catalogue.toml lists them."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomllib

Check = dict[str, Any]  # one entry of a JSON report's "checks"

CHECKOUT = Path(__file__).resolve().parents[2]
PROGRAM = os.environ.get("RANKCHECK_PROGRAM", "rankcheck")


@dataclass(frozen=True)
class Entry:
    folder: Path
    name: str
    is_faulty: bool
    settings: dict[str, Any]

    @property
    def kind(self) -> str:
        return str(self.settings["kind"])

    @property
    def label(self) -> str:
        return f"{self.kind}/{self.name}"

    @property
    def is_script(self) -> bool:
        return self.kind == "script"

    @property
    def file(self) -> str:
        stem = "faulty" if self.is_faulty else "sound"
        usual = f"{stem}/{self.name}.py" if self.is_script else f"{stem}.py"
        return str(self.settings.get("file", usual))

    @property
    def subject(self) -> str:
        path = self.folder / self.file
        return str(path) if self.is_script else f"{path}:{self.name}"

    @property
    def flags(self) -> list[str]:
        contract, arguments = self.settings.get("contract", {}), self.settings.get("args", {})
        return [
            *(f"--contract={key}={value}" for key, value in contract.items()),
            *(f"--arg={name}={json.dumps(value)}" for name, value in arguments.items()),
            *([f"--timeout={self.settings['timeout']}"] if "timeout" in self.settings else []),
        ]

    def cases(self, usual: int) -> str:
        """The flag for a search that takes about as long as `usual` cases of a gather."""
        if self.is_script:  # Its default search is aimed, and has no set length.
            return "--budget=600"
        return f"--cases={max(1, usual // self.settings['cost'])}"

    def check(self, *flags: str) -> list[Check]:
        return run_check(self.kind, self.subject, *self.flags, *flags)

    def finding(self, check: Check) -> dict[str, Any] | None:
        """The failure under the property that this subject is meant to break."""
        wanted = self.settings["property"], self.settings.get("or")
        failed = (each for each in check["properties"] if each["verdict"] == "fail")
        return next((each for each in failed if each["name"] in wanted), None)

    def is_smallest(self, finding: dict[str, Any]) -> bool:
        case = finding["counterexample"]
        return all(case.get(field) == due for field, due in self.settings["smallest"].items())


def run_check(*words: str) -> list[Check]:
    """Raises RuntimeError if the command gives no verdict."""
    with tempfile.TemporaryDirectory() as folder:
        command = [PROGRAM, "check", *words, "--python", sys.executable, "--json", "report.json"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
        report = Path(folder, "report.json")
        if done.returncode == 2 or not report.exists():
            raise RuntimeError(done.stderr)
        checks: list[Check] = json.loads(report.read_text())["checks"]
        return checks


def configuration(checks: list[dict[str, Any]]) -> str:
    """The text of a rankcheck.toml."""

    def lines(table: dict[str, Any], prefix: str = "") -> Iterator[str]:
        for key, value in table.items():
            if isinstance(value, dict):
                yield from lines(value, f"{prefix}{key}.")
            else:
                yield f"{prefix}{key} = {json.dumps(value)}\n"

    return "".join("[[check]]\n" + "".join(lines(check)) for check in checks)


def entries() -> list[Entry]:
    found = []
    for path in sorted(CHECKOUT.glob("properties/*/subjects/catalogue.toml")):
        catalogue = tomllib.loads(path.read_text())
        for table in ("faulty", "sound"):
            for name, settings in catalogue[table].items():
                settings = {"kind": catalogue["kind"], "cost": catalogue.get("cost", 1), **settings}
                found.append(Entry(path.parent, name, table == "faulty", settings))
    if not found:
        sys.exit("this needs a checkout of rankcheck, which has the subjects")
    # A host that has loaded torch's slow modules for one subject is slower to fork for the next.
    order = {"loader": -2, "sampler": -1, "stratified": -1, "loss": 1, "test": 1, "script": 1}
    return sorted(found, key=lambda entry: order.get(entry.kind, 0))
