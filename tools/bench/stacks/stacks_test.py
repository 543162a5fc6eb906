"""What can be tested of the score on public scripts without installing or fetching them."""

import dataclasses
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from rankcheck._bench.catalogue import CHECKOUT, configuration
from rankcheck._bench.stacks import __main__ as bench
from rankcheck._bench.stacks import plain, workbench
from rankcheck._bench.stacks.rows import HERE, Plant, Row, rows

PAGE = CHECKOUT / "docs/stacks.md"
OURS = Row(
    name="ours",
    field="toy",
    repository="us/examples",
    folder="pytest",
    check={"subject": "train.py", "argv": ["--epochs", "2"], "cases": 1, "group": "sim"},
    plant=Plant("no `set_epoch`", "train.py", r"set_epoch\(\w+", "set_epoch(0", "reshuffles"),
)


@pytest.fixture
def run(monkeypatch, capfd):
    """Runs the command on one row, under this Python, with rankcheck's checkout as the folder."""

    def run(row, *words):
        monkeypatch.setattr(workbench, "environments_for", lambda _: [Path(sys.prefix)])
        monkeypatch.setattr(bench, "rows", lambda: [row])
        monkeypatch.setattr(sys, "argv", ["stacks", *map(str, words)])
        return bench.main(), "".join(capfd.readouterr())

    return run


def test_a_row_is_checked_as_published_and_with_its_fault(run):
    before = (CHECKOUT / "examples/pytest/train.py").read_bytes()
    code, said = run(OURS, "--checkouts", CHECKOUT)
    line = r"\| ours \| toy \| passes \| CFASGEO \| \d+ s \| no `set_epoch` \| `reshuffles` \|"
    assert code == 0 and re.search(line, said), said
    assert (CHECKOUT / "examples/pytest/train.py").read_bytes() == before


def test_a_plant_that_is_not_found_is_a_miss(run):
    harmless = dataclasses.replace(OURS.plant, by="set_epoch(1 + epoch")
    code, said = run(dataclasses.replace(OURS, plant=harmless), "--checkouts", CHECKOUT)
    assert code == 1 and "| **missed** |" in said, said


def test_a_checkout_that_is_absent_is_skipped_by_name(run):
    code, said = run(OURS)
    assert code == 0 and "skipped ours: --checkouts has no examples/pytest of us/examples" in said


@pytest.mark.parametrize(
    ("verdict", "breaks", "wrong"),
    [
        ("pass", {}, ""),
        ("fail", {"resumes": "why"}, ""),
        ("fail", {}, "a false alarm of resumes"),
        ("pass", {"resumes": "why"}, "a false pass of resumes"),
        ("inconclusive", {}, "inconclusive on resumes"),
    ],
)
def test_a_verdict_is_right_only_if_just_the_real_faults_fail(verdict, breaks, wrong):
    entry = {"name": "resumes", "verdict": verdict, "cases": 1}
    report = {"verdict": verdict, "properties": [entry]}
    assert dataclasses.replace(OURS, breaks=breaks).wrong_in(report) == wrong


def test_every_row_is_valid(tmp_path):
    checks = [{**workbench.USUAL, **row.check, "name": row.name} for row in rows()]
    (tmp_path / "rankcheck.toml").write_text(configuration(checks))
    listed = json.loads(subprocess.check_output(["rankcheck", "check", "--list"], cwd=tmp_path))
    assert len(listed) == len(checks) >= 40
    for row in rows():
        assert {*row.breaks, row.plant.property} <= set(bench.LETTERS), row.name
        assert row.plant.property not in row.breaks and re.compile(row.plant.pattern), row.name
        assert all((HERE / "files" / name).exists() for name in row.files), row.name
        assert all((HERE / f"data/{each.split()[0]}.py").exists() for each in row.data), row.name
        assert bool(row.commit) == bool(row.repository), row.name


def test_the_manual_has_each_row_with_its_faults_and_the_first_tries():
    lines = PAGE.read_text().splitlines()
    for row in rows():
        (line,) = (each for each in lines if each.startswith(f"| {row.name} | {row.field} |"))
        verdict = line.split(" | ")[2]
        assert "**wrong**" in verdict or set(re.findall(r"`(.*?)`", verdict)) == set(row.breaks)
    count = f"{len(rows()) - sum('**wrong**' in each for each in lines)} of the {len(rows())} "
    assert count in PAGE.read_text()
    for page in PAGE, CHECKOUT / "README.md":
        for number in {row.round for row in rows()} - {0}:
            unseen = [row for row in rows() if row.round == number]
            right = sum(not row.missed for row in unseen)
            assert f"{right} of {len(unseen)}" in " ".join(page.read_text().split())


def test_plain_torch_shows_each_sort_of_fault():
    flags = ["--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    said = subprocess.check_output(
        [sys.executable, "-m", "torch.distributed.run", *flags, plain.__file__],
        env={**os.environ, "GLOO_SOCKET_IFNAME": "lo"},
        text=True,
    )
    for show in plain.FAULTS:
        assert f"shown: {show.__name__}" in said and f"`{show.__name__}`" in PAGE.read_text()
