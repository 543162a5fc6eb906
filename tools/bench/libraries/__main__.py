"""Checks published libraries, confirms each failure without rankcheck, and prints the table.

It installs requirements.txt from PyPI into your cache folder, beside the torch that runs it. The
exit code is 0 if every verdict is the one in rankcheck.toml and every failure is confirmed.
"""

import argparse
import json
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path
from typing import Any

import tomllib

from ..catalogue import PROGRAM
from ..environments import digest, packages_of, say
from .environment import install

HERE = Path(__file__).resolve().parent
# A known failure's reason starts with one of these.
SORTS = ("breaks its docs", "outside its promise")

Check = dict[str, Any]


def is_finished(path: Path) -> bool:
    """An interrupted check writes a report too."""
    checks = json.loads(path.read_text())["checks"] if path.exists() else []
    return bool(checks) and checks[0].get("stopped") != "by an interrupt"


def report_on(check: Check, settings: Check, environment: Path, resume: bool) -> Check:
    """The check's entry in the JSON report. Known failures do not change what is found."""
    searched = {key: value for key, value in check.items() if key != "known"}
    path = environment / f"reports/{digest(json.dumps([searched, settings]))}.json"
    if not (resume and is_finished(path)):
        path.parent.mkdir(exist_ok=True)
        path.unlink(missing_ok=True)
        options = ["--only", check["name"], "--python", f"{environment}/bin/python"]
        # Counterexamples are saved beside the configuration, and HERE may be an installed package.
        copy = shutil.copytree(HERE, environment / "checks", dirs_exist_ok=True)
        subprocess.run([PROGRAM, "check", *options, "--json", path], cwd=copy, stdout=2)
        if not path.exists():
            sys.exit(f"rankcheck wrote no report on {check['name']}; the cause is above")
    report: Check = json.loads(path.read_text())["checks"][0]
    return report


def confirmed(names: list[str], environment: Path) -> set[str]:
    """The checks whose verdict confirm.py reaches too."""
    command = [f"{environment}/bin/python", "confirm.py", *names]
    lines = subprocess.run(command, cwd=HERE, stdout=subprocess.PIPE, text=True).stdout.splitlines()
    say("\n".join(lines))
    return {line.split("\t")[1] for line in lines if line.startswith("confirmed\t")}


def explanation(check: Check, fault: Check) -> str | None:
    """The reason that rankcheck.toml gives for this fault."""
    for known in check.get("known", []):
        shown = f"{fault['message']}\n{fault.get('summary', '')}"
        if known["property"] == fault["name"] and known.get("matches", "") in shown:
            return str(known["reason"]) if known["reason"].startswith(SORTS) else None
    return None


def faults_in(report: Check) -> list[Check]:
    return [entry for entry in report["properties"] if entry["verdict"] == "fail"]


def surprises(check: Check, report: Check, is_confirmed: bool) -> list[str]:
    faults = faults_in(report)
    found = [f"{fault['name']} fails anew" for fault in faults if not explanation(check, fault)]
    if len(faults) < len(check.get("known", [])):
        found.append("a known failure did not happen")
    if not faults and report["verdict"] != "pass":
        found.append(report.get("error", "it is inconclusive"))
    if faults and not is_confirmed:
        found.append("confirm.py does not confirm it")
    return [f"{check['name']}: {surprise}" for surprise in found]


def row(check: Check, report: Check, version: str) -> list[str]:
    package, _, subject = check["name"].partition(": ")
    terms = [
        f"`{key}={','.join(value) if isinstance(value, list) else value}`"
        for key, value in check.get("contract", {}).items()
    ]
    verdicts, cases = [], []
    for fault in faults_in(report):
        sort, _, reason = (explanation(check, fault) or f"fails: {fault['name']}").partition(": ")
        verdicts.append(f"**{sort}**: {reason}")
        cases.append(fault.get("summary", ""))  # One that only follows from another has no case.
    cells = [f"{package} {version}", subject, check["kind"], " ".join(terms)]
    return [*cells, "<br>".join(verdicts) or report["verdict"], "<br>".join(cases)]


def main() -> int:
    parser = argparse.ArgumentParser(
        "rankcheck bench libraries",
        description=__doc__,
        formatter_class=argparse.RawTextHelpFormatter,
    )
    parser.add_argument("words", nargs="*", help="run only checks with one of these in their name")
    parser.add_argument("--resume", action="store_true", help="keep the reports of an earlier run")
    options = parser.parse_args()
    settings = tomllib.loads((HERE / "rankcheck.toml").read_text())
    words = options.words or [""]
    checks = [each for each in settings.pop("check") if any(w in each["name"] for w in words)]
    if not checks:
        parser.error(f"no check has {' or '.join(words)} in its name")

    environment = install()
    reports = [report_on(check, settings, environment, options.resume) for check in checks]
    sure = confirmed([check["name"] for check in checks], environment)
    path = [str(packages_of(environment)), *sys.path]
    print("| package | subject | kind | declared contract | verdict | smallest case |")
    print("|---|---|---|---|---|---|")
    problems = []
    for check, report in zip(checks, reports, strict=True):
        package = next(iter(metadata.distributions(name=check["name"].split(":")[0], path=path)))
        print(f"| {' | '.join(row(check, report, package.version))} |")
        problems += surprises(check, report, check["name"] in sure)
    for problem in problems:
        say(problem)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
