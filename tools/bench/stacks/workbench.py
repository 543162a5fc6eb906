"""A temporary folder in which one row's script is ready to be checked."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from functools import reduce
from pathlib import Path
from typing import Any

from ..catalogue import PROGRAM, Check, configuration
from ..environments import OFFLINE, environment_with, packages_of
from .rows import HERE, Plant, Row

USUAL = {"kind": "script", "seed": 1, "fix": {"world": 2, "nodes": 1}}


def merged(first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any]:
    tables = {k: first[k] | v for k, v in second.items() if isinstance(first.get(k), dict)}
    return first | second | tables


def environments_for(row: Row) -> list[Path]:
    """The row's own, if it needs one, and then the one that has torch."""
    needs = (HERE / f"torch-{row.torch}.txt").read_text().split()
    base = environment_with(needs)
    if not row.needs:
        return [base]
    torch = [pin for pin in needs if pin.startswith("torch")]
    return [environment_with([*torch, *row.needs], [str(packages_of(base))]), base]


class Workbench:
    def __init__(self, row: Row, checkouts: Path, scratch: Path) -> None:
        self.row, self.scratch, self.here = row, scratch, scratch / "work"
        self.environments = environments_for(row)
        self.python = self.environments[0] / "bin/python"
        if row.repository:
            ignore = shutil.ignore_patterns(".git")
            shutil.copytree(row.source_in(checkouts), self.here, symlinks=True, ignore=ignore)
        self.here.mkdir(exist_ok=True)
        for source in (HERE / "files" / name for name in row.files):
            if source.is_dir():
                shutil.copytree(source, self.here, dirs_exist_ok=True)
            else:
                shutil.copy(source, self.here)
        for command in row.data:
            module, *arguments = shlex.split(self.placed(command))
            words = [str(self.python), "-B", str(HERE / "data" / f"{module}.py"), *arguments]
            if (done := self.run(words)).returncode:
                sys.exit(f"{done.stdout}\nthe data of {row.name} could not be made")

    def placed(self, text: str) -> str:
        return text.replace("{here}", str(self.here))

    def run(self, words: list[str]) -> subprocess.CompletedProcess[str]:
        own = {name: self.placed(value) for name, value in self.row.env.items()}
        programs = [*(f"{each}/bin" for each in self.environments), os.environ["PATH"]]
        modules = [f"{self.scratch}/planted", *filter(None, [own.get("PYTHONPATH")])]
        paths = {"PATH": os.pathsep.join(programs), "PYTHONPATH": os.pathsep.join(modules)}
        caches = {"HF_HOME": f"{self.scratch}/hub", "TORCH_HOME": f"{self.scratch}/torch"}
        return subprocess.run(
            words,
            cwd=self.here,
            env={**os.environ, **OFFLINE, **caches, **own, **paths},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def check(self, *more: dict[str, Any]) -> tuple[Check, str]:
        """The report, as data and as text."""
        keys = reduce(merged, [USUAL, self.row.check, *more, {"python": str(self.python)}])
        (self.here / "rankcheck.toml").write_text(self.placed(configuration([keys])))
        shutil.rmtree(self.here / ".rankcheck", ignore_errors=True)
        report = self.scratch / "report.json"
        report.unlink(missing_ok=True)
        done = self.run([PROGRAM, "check", "--json", str(report)])
        if not report.exists():
            sys.exit(f"{done.stdout}\nrankcheck wrote no report on {self.row.name}")
        return json.loads(report.read_text())["checks"][0], done.stdout

    def plant(self, plant: Plant) -> None:
        """A package's file is changed in a copy of the package, which is imported in its place."""
        file = self.here / plant.file
        if not file.exists():
            package = Path(plant.file).parts[0]
            installed = packages_of(self.environments[0]) / package
            shutil.copytree(installed, self.scratch / "planted" / package)
            file = self.scratch / "planted" / plant.file
        text, count = re.subn(plant.pattern, plant.by, file.read_text())
        if not count:
            sys.exit(f"{self.row.name}: {plant.file} has no {plant.pattern}; is it another commit?")
        file.write_text(text)
