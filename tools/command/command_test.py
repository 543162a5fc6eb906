"""The command, as a user runs it."""

import json
import os
import pty
import shlex
import subprocess
from pathlib import Path

import pytest
from rankcheck._bench.served import run

ROOT = Path(__file__).parents[2]
EXAMPLE = f"{ROOT}/examples/gather.py:gather"
QUICK = ["--cases=60", "--max-world=3", "--seed=5"]


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("RANKCHECK_COMMAND", raising=False)


def run_alone(*words):
    return subprocess.run(["rankcheck", *words], capture_output=True, text=True)


def check(*words):
    done = run("check", *words, "--json=report.json")
    assert done.returncode != 2, done.stderr
    return json.loads(Path("report.json").read_text())["checks"][0]


def failures(report):
    return [entry for entry in report["properties"] if entry["verdict"] == "fail"]


def test_selfcheck_covers_the_kinds_of_our_library_on_real_processes():
    done = run("selfcheck", "--cases=40", "--max-world=3", "--seed=1", "--json=report.json")
    assert done.returncode == 0, done.stdout + done.stderr
    checks = json.loads(Path("report.json").read_text())["checks"]
    kinds = [line for line in run("list").stdout.splitlines() if line.isidentifier()]
    # Our library has no script, test or loader of its own.
    assert {each["kind"] for each in checks} == set(kinds) - {"script", "test", "loader"}
    assert all(each["cases"]["gloo"] > 0 for each in checks)


@pytest.mark.parametrize(
    ("kind", "contract"),
    [
        ("gather", "gradient=sum"),
        ("all_gather", "gradient=adjoint"),
        ("reduce_scatter", "gradient=adjoint"),
        ("all_to_all", "form=world"),
    ],
)
def test_the_reference_is_a_subject_too(kind, contract):
    assert check(kind, "reference", "--contract", contract, *QUICK)["verdict"] == "pass"


def test_a_fault_is_shrunk_located_confirmed_and_replayed():
    done = run_alone("check", "gather", EXAMPLE, *QUICK)
    assert done.returncode == 1
    assert done.stdout.count("FAIL") == 1 and "\x1b" not in done.stdout
    for expected in ("rows [0, 1]", "gather.py:12", "gather.py:15", "on Gloo: rank 1 hangs"):
        assert expected in done.stdout
    assert run("check", "gather", EXAMPLE, *QUICK).stdout == done.stdout

    replay = shlex.split(done.stdout.split("replay: ")[1].splitlines()[0])[1:]
    again = run(*replay)
    assert again.returncode == 1 and "rows [0, 1]" in again.stdout
    assert run(*replay[:2], "impl").returncode == 0


def test_a_declared_domain_leaves_the_fault_out():
    assert check("gather", EXAMPLE, "--contract=rows=nonempty", *QUICK)["verdict"] == "pass"


def test_distinct_faults_are_reported_apart_and_once():
    Path("two.py").write_text(
        f"import sys; sys.path.insert(0, '{ROOT}/examples')\n"
        "import torch, gather\n"
        "def subject(x):\n"
        "    return gather.gather(x.float().double() if x.dtype == torch.float64 else x)\n"
    )
    found = failures(check("gather", "two.py:subject", "--cases=300", "--max-world=3", "--seed=1"))
    assert [entry["name"] for entry in found] == ["completes", "values"]
    assert found[1]["counterexample"]["dtype"] == "float64"


def test_a_failure_that_real_processes_do_not_share_is_inconclusive():
    Path("odd.py").write_text(
        f"import sys; sys.path.insert(0, '{ROOT}/examples')\n"
        "import torch.distributed as dist, gather\n"
        "def subject(x):\n"
        "    assert type(dist.group.WORLD) is dist.ProcessGroup\n"
        "    return gather.gather(x)\n"
    )
    assert run("check", "gather", "odd.py:subject", *QUICK).returncode == 3


def test_a_failure_that_does_not_repeat_is_flaky():
    Path("tiring.py").write_text(
        f"import sys; sys.path.insert(0, '{ROOT}/examples')\n"
        "import itertools, gather\n"
        "calls = itertools.count()\n"
        "def subject(x):\n"
        "    return gather.gather(x + 1 if next(calls) == 9 else x)\n"
    )
    flags = ["--contract=rows=equal", "--fix=world=2", "--group=gloo", "--cases=10", "--seed=1"]
    flags += ["--contract=modes=plain", "--contract=dtypes=float32"]
    (failure,) = failures(check("gather", "tiring.py:subject", *flags))
    assert failure["flaky"]


def test_gloo_itself_fails_on_views_and_only_there():
    flags = ["--cases=260", "--max-world=3", "--seed=1"]
    (failure,) = failures(check("backend", "gloo", *flags, "--fail-fast"))
    assert failure["name"] == "values" and failure["counterexample"]["layout"] != "contiguous"


def test_a_python_subject_runs_on_64_ranks():
    flags = ["--contract=rows=nonempty", "--fix=world=64", "--group=sim", "--cases=2"]
    assert check("gather", EXAMPLE, *flags, "--timeout=120")["verdict"] == "pass"


def test_a_terminal_gets_colour_and_progress(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    ours, theirs = pty.openpty()
    subprocess.run(["rankcheck", "check", "gather", "impl", *QUICK], stdout=theirs, stderr=theirs)
    shown = b""
    while b"To pin" not in shown:
        shown += os.read(ours, 1 << 16)
    os.close(ours)
    os.close(theirs)
    assert b"\x1b[32mok" in shown and b"\r\x1b[Kloading impl" in shown


def test_two_runs_in_one_folder_do_not_disturb_each_other():
    command = ["rankcheck", "check", "gather", EXAMPLE, *QUICK]
    both = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(2)]
    first, second = (each.communicate()[0] for each in both)
    assert first == second and b"FAIL" in first
    assert len(list(Path(".rankcheck").glob("*.json"))) == 1


def test_simulate():
    assert run("simulate", "reduce_scatter", "[[1,2,3,4],[10,20,30,40]]").stdout == (
        "[[11,22],[33,44]]\n"
    )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("chek gather impl", "did you mean 'check'"),
        ("check gater impl", "did you mean 'gather'"),
        ("check gather impl --sed 1", "did you mean '--seed'"),
        ("check gather impl --contract gradiant=sum", "did you mean 'gradient'"),
        ("check gather impl --contract rows=equals", "did you mean 'equal'"),
        ("check gather impl --fix wrold=2", "did you mean 'world'"),
        ("check gather impl --fix world=5000", "1 to 1024 ranks"),
        ("check gather impl --fix rows=[9000000,9000000]", "past the limit"),
        ("check gather impl --fix rows=[0,1] --contract rows=equal", "rows=equal leaves that out"),
        ("check gather impl --cases 0", "at least one case"),
        ("check gather impl --cases many", "whole number"),
        ("check gather mylib.gather", "did you mean 'mylib:gather'"),
        ("check gather mine.py:gater", "did you mean 'gather'"),
        ("check gather mine.py:gather", "--arg scale=JSON"),
        ("check gather broken.py:f", "ZeroDivisionError: division by zero at broken.py:1"),
        ("check gather torch.distributd:f", "did you mean 'distributed'"),
        ("check gather mine.py:gather --python /no/python", "cannot run /no/python"),
        ("replay cut.json impl", "cut.json is not a valid fixture: parse error at line 1"),
        ("replay absent.json impl", "No such file"),
        ("simulate all_to_all [[1],[2]]", "not a multiple"),
    ],
)
def test_bad_input_is_refused_with_its_cause(words, message):
    Path("mine.py").write_text("def gather(x, scale): ...")
    Path("broken.py").write_text("1 / 0")
    Path("cut.json").write_text('{"format": 1, "ki')
    done = run(*words.split())
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
