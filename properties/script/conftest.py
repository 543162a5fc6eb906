import json
import os
import subprocess
import textwrap
from pathlib import Path

import pytest
from rankcheck._bench import served


class Project:
    """A working folder, and checks in it."""

    def write(self, name, *parts):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text("".join(map(textwrap.dedent, parts)))

    def check(self, *words, **options):
        """With the report as `report`, if there is one."""
        report = Path("../report.json")
        report.unlink(missing_ok=True)
        words = ["check", f"--json={report}", "--seed=1", *words]
        if options:
            done = subprocess.run(["rankcheck", *words], capture_output=True, text=True, **options)
        else:
            done = served.run(*words)
        done.report = json.loads(report.read_text())["checks"][0] if report.exists() else {}
        properties = done.report.get("properties", [])
        done.failed = {each["name"] for each in properties if each["verdict"] == "fail"}
        return done


@pytest.fixture(scope="session", autouse=True)
def packages(tmp_path_factory):
    """A folder to install libraries in. All tests have it on the path, so one server does all."""
    folder = tmp_path_factory.mktemp("site-packages", numbered=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
        yield folder


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir(exist_ok=True)
    monkeypatch.chdir(tmp_path / "project")
    return Project()
