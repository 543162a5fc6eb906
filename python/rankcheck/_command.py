"""Finds and runs the `rankcheck` command. Nothing here imports torch."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

WRONG_USAGE = 2

# Set for the command, and so for the subjects that it imports.
_INSIDE = "RANKCHECK_INSIDE_CHECK"
_GRACE_SECONDS = 10


@dataclass(frozen=True)
class Outcome:
    code: int
    text: str  # all that the command printed
    report: dict[str, Any] | None  # the one check of its JSON report, if it got that far

    @property
    def passed(self) -> bool:
        return self.code == 0 and self.report is not None and self.report["verdict"] == "pass"


def find() -> str:
    # Links are not followed: in a build folder, the package's files are links to the sources.
    package = Path(__file__).absolute().parent
    # In a wheel, in a build folder (python/rankcheck), and in a prefix (lib/rankcheck/python/...).
    for above in (package, *package.parents[1:2], *package.parents[3:4]):
        candidate = above / "bin" / "rankcheck"
        if candidate.is_file() and os.access(candidate, os.X_OK):
            return str(candidate)
    if found := shutil.which("rankcheck"):
        return found
    raise FileNotFoundError(
        f"the rankcheck command is neither beside {package} nor on PATH; install rankcheck again"
    )


def environment() -> dict[str, str]:
    """Subjects can import what this process can, such as the folders that pytest adds."""
    own = tuple(os.path.join(prefix, "") for prefix in (sys.prefix, sys.base_prefix))
    inherited = [entry for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
    added = [
        entry
        for entry in map(os.path.abspath, sys.path)
        if not entry.startswith(own) and "-packages" not in entry
    ]
    path = os.pathsep.join(dict.fromkeys([*added, *inherited]))
    return {**os.environ, _INSIDE: "1", "PYTHONPATH": path, "RANKCHECK_OWN_PYTHON": sys.executable}


def refuse_inside_a_check() -> None:
    if _INSIDE in os.environ:
        raise RuntimeError(
            "a subject's module starts a check when it is imported. Move the call into a test, or "
            'under `if __name__ == "__main__":`'
        )


def end(process: subprocess.Popen[str]) -> None:
    process.terminate()
    try:
        process.communicate(timeout=_GRACE_SECONDS)
    finally:
        process.kill()


def run(arguments: Sequence[str], folder: Path | None = None) -> tuple[int, str, str]:
    """The exit code, standard output and standard error."""
    refuse_inside_a_check()
    with subprocess.Popen(
        [find(), *arguments],
        cwd=folder,
        env=environment(),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
    ) as process:
        try:
            output, errors = process.communicate()
        except BaseException:  # an interrupt, or a test's time limit
            end(process)
            raise
    return process.returncode, output, errors


def run_check(arguments: Sequence[str], folder: Path | None = None) -> Outcome:
    with tempfile.TemporaryDirectory(prefix="rankcheck-") as scratch:
        path = Path(scratch, "report.json")
        code, output, errors = run(["check", "--json", str(path), *arguments], folder)
        report = json.loads(path.read_bytes())["checks"][0] if path.exists() else None
    text = (output + errors).rstrip() or f"rankcheck ended with status {code} and no report"
    return Outcome(code, text, report)
