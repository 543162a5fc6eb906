"""What can be tested of the survey without the libraries."""

import json
import runpy
import subprocess
from collections import Counter
from pathlib import Path

import tomllib
from rankcheck._bench.libraries.__main__ import SORTS, is_finished, row, surprises

HERE = Path(__file__).parent
CHECKS = tomllib.loads((HERE / "rankcheck.toml").read_text())["check"]


def test_the_configuration_is_valid_and_the_docs_have_each_failure_and_count_the_rest():
    listed = json.loads(subprocess.check_output(["rankcheck", "check", "--list"], cwd=HERE))
    assert len(listed) == len(CHECKS) > 0
    page = (HERE / "../../../docs/real.md").read_text()
    tables = dict(zip(SORTS, page.split("| package | subject |")[1:], strict=True))
    pins = (HERE / "requirements.txt").read_text().splitlines()[1:]
    versions = dict(pin.split("==") for pin in pins) | {"torch": "2.14.1"}
    counts = Counter()
    for check in CHECKS:
        package, subject = check["name"].split(": ")
        sorts = {known["reason"].partition(": ")[0] for known in check.get("known", [])}
        counts.update(sorts or ["pass"])
        for sort in sorts:
            start = f"| {package} {versions[package]} | "
            rows = [each for each in tables[sort].splitlines() if each.startswith(start)]
            assert any(subject in each.split(" | ")[1] for each in rows), check["name"]
    assert (
        f"Of the {len(CHECKS)} checks, {counts['pass']} pass, {counts[SORTS[0]]} show a subject "
        f"breaking its own docs, and {counts[SORTS[1]]} fail outside"
    ) in " ".join(page.split())


def test_every_known_failure_has_a_finding_in_plain_torch():
    findings = runpy.run_path(str(HERE / "findings.py"))["FINDINGS"]
    for check in CHECKS:
        assert len(findings[check["name"]]) >= len(check.get("known", [])), check["name"]


def test_only_a_known_and_confirmed_failure_is_no_surprise():
    fault = {"name": "values", "verdict": "fail", "message": "wrong", "summary": "2 ranks"}
    failed = {"verdict": "fail", "properties": [fault]}
    known = {"name": "a", "known": [{"property": "values", "reason": "breaks its docs: so"}]}
    assert surprises(known, failed, True) == []
    assert surprises(known, failed, False) == ["a: confirm.py does not confirm it"]
    assert surprises({"name": "a"}, failed, True) == ["a: values fails anew"]
    assert surprises(known, {"verdict": "pass", "properties": []}, True) != []
    assert surprises({"name": "a"}, {"verdict": "inconclusive", "properties": []}, True) != []


def test_a_failure_may_have_no_case_of_its_own():
    failed = {"properties": [{"name": "coverage", "verdict": "fail", "message": "broken by"}]}
    check = {"name": "a: b", "kind": "loader", "known": [{"property": "values", "reason": ""}]}
    assert row(check, failed, "1")[-2:] == ["**fails**: coverage", ""]
    assert surprises(check, failed, True) == ["a: b: coverage fails anew"]


def test_an_interrupted_check_is_not_finished(tmp_path):
    path = tmp_path / "report.json"
    assert not is_finished(path)
    for check, due in ({"stopped": "by an interrupt"}, False), ({"verdict": "pass"}, True):
        path.write_text(json.dumps({"checks": [check]}))
        assert is_finished(path) == due


def test_the_command_refuses_an_unknown_check_before_it_installs_anything(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    command = ["rankcheck", "bench", "libraries", "NoSuchLoss"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2
    assert "rankcheck bench libraries: error: no check has NoSuchLoss in its name" in done.stderr
    assert not list(tmp_path.glob("rankcheck/libraries-*"))
