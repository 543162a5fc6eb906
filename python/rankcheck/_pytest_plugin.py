"""Collects the checks in rankcheck.toml, or in pyproject.toml, as tests, and steers `given`.

pytest loads this in every run of its environment, so it does next to nothing until it meets such a
file. The command alone reads the checks, and so a mistake in them is worded as it is there.
"""

from __future__ import annotations

import fnmatch
import json
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from rankcheck import _command

_FILES = ("rankcheck.toml", "pyproject.toml")
_TOOL_TABLE = re.compile(
    rb"""^\W*tool\W+rankcheck(?![\w-])|^\s*\[tool\][^[]*^\s*rankcheck\s*[.=]""", re.MULTILINE
)


def _has_checks(path: Path) -> bool:
    if path.name not in _FILES or not path.is_file():
        return False
    return path.name == "rankcheck.toml" or _TOOL_TABLE.search(path.read_bytes()) is not None


def _is_ignored(path: Path, config: pytest.Config) -> bool:
    """pytest applies these options only to what it finds by itself."""
    names, globs = (
        [os.path.abspath(each) for each in config.getoption(option) or ()]
        for option in ("ignore", "ignore_glob")
    )
    return str(path) in names or any(fnmatch.fnmatch(str(path), glob) for glob in globs)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("rankcheck")
    group.addoption("--rankcheck-seed", metavar="N", help="the seed of every check and given test")
    group.addoption("--rankcheck-cases", metavar="N", help="how many cases each of them tries")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "rankcheck: a configured check, or a test under given")
    # `testpaths` seldom covers the project's root, and its checks would be left out in silence.
    if getattr(getattr(config, "args_source", None), "name", "") != "TESTPATHS":
        return
    covered = {config.rootpath / argument for argument in config.args}
    for path in (config.rootpath / name for name in _FILES):
        if (
            _has_checks(path)
            and not covered & {path, config.rootpath}
            and not _is_ignored(path, config)
        ):
            config.args.append(str(path))


def pytest_itemcollected(item: pytest.Item) -> None:
    if not hasattr(getattr(item, "function", None), "_rankcheck_given"):
        return
    from rankcheck import _given

    item.add_marker("rankcheck")
    _given.fixtures = str(item.config.rootpath / ".rankcheck")
    given = {flag: item.config.getoption(f"rankcheck_{flag}") for flag in ("seed", "cases")}
    _given.outranking = {f"--{flag}": [value] for flag, value in given.items() if value is not None}


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.File | None:
    return ConfigFile.from_parent(parent, path=file_path) if _has_checks(file_path) else None


class ConfigFile(pytest.File):
    @property
    def flag(self) -> str:
        """The file is named from where pytest was started, as are the paths in a report then."""
        return f"--config={os.path.relpath(self.path, self.config.invocation_params.dir)}"

    def collect(self) -> Iterator[pytest.Item]:
        folder = self.config.invocation_params.dir
        try:
            code, output, errors = _command.run(["check", self.flag, "--list"], folder)
        except OSError as error:
            raise self.CollectError(str(error)) from None
        if code != 0:
            raise self.CollectError(errors.rstrip())
        for entry in json.loads(output):
            yield Check.from_parent(self, name=entry["name"], entry=entry, config_flag=self.flag)


class Check(pytest.Item):
    def __init__(self, *, entry: dict[str, str], config_flag: str, **others: Any) -> None:
        super().__init__(**others)
        self._entry = entry
        self._config_flag = config_flag
        self.add_marker("rankcheck")

    def runtest(self) -> None:
        arguments = [self._config_flag, f"--only={self._entry['name']}"]
        if "python" not in self._entry:
            arguments.append(f"--python={sys.executable}")
        for flag in ("seed", "cases"):
            if (value := self.config.getoption(f"rankcheck_{flag}")) is not None:
                arguments.append(f"--{flag}={value}")
        outcome = _command.run_check(arguments, self.config.invocation_params.dir)
        if outcome.report is None or not outcome.passed:
            pytest.fail(outcome.text, pytrace=False)
        self.add_report_section("call", "rankcheck", outcome.text)
        known = [f"{p['name']}: {p['known']}" for p in outcome.report["properties"] if "known" in p]
        if known:
            pytest.xfail("; ".join(known))

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, int(self._entry["where"].rpartition(":")[2]) - 1, self.name
