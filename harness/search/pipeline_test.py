"""Cases that run side by side must give the verdict that they give one at a time."""

import pytest
from rankcheck._bench.catalogue import run_check

SUBJECTS = """
import os, pathlib, time
import torch, torch.distributed as dist

HERE = pathlib.Path(__file__).parent
calls = 0

def total(x):
    x = x.detach().clone(memory_format=torch.contiguous_format)
    dist.all_reduce(x)
    return x

def holds_a_folder(x):
    if dist.get_rank() == 0:
        (HERE / "held").mkdir()
        time.sleep(0.005)
        (HERE / "held").rmdir()
    return total(x)

def goes_stale(x):
    global calls
    calls += 1
    return total(x) * (calls != 30)

def dies_once_worn(x):
    global calls
    calls += 1
    return os._exit(3) if calls == 30 else total(x)

def leaves_a_large_call(x):
    dist.all_reduce(torch.zeros(1 << 16))
    result, large = total(x), torch.full((1 << 17,), float(dist.get_rank() == 0))
    work = dist.broadcast(large, 0, async_op=True)
    if dist.get_rank():
        time.sleep(0.01)
        assert work.wait() and large.all()
    return result

def is_corner(x):
    return x.dtype is torch.int32 and len(x) % 2 and not x.is_contiguous()

def wrong_in_a_corner(x):
    return -total(x) if is_corner(x) else total(x)

def hangs_in_a_corner(x):
    while is_corner(x):
        time.sleep(1)
    return total(x)
"""


@pytest.fixture
def check(tmp_path, monkeypatch):
    (tmp_path / "subjects.py").write_text(SUBJECTS)

    def run(name, at_once, *flags):
        monkeypatch.setenv("RANKCHECK_CASES_AT_ONCE", str(at_once))
        usual = "--seed=1", "--group=sim", "--fix=world=2", "--cases=150"
        return run_check("all_reduce", f"{tmp_path}/subjects.py:{name}", *usual, *flags)[0]

    return run


def test_runs_that_fight_over_a_file_are_no_fault(check):
    crowded, alone = check("holds_a_folder", 2), check("holds_a_folder", 1)
    assert (crowded["verdict"], alone["verdict"]) == ("pass", "pass")
    (warning,) = crowded["warnings"]
    assert "FileExistsError" in warning and "RANKCHECK_CASES_AT_ONCE=1" in warning
    assert not alone["warnings"]
    assert crowded["cases"] == alone["cases"]
    assert crowded["tried"] == alone["tried"]


def test_a_rank_that_is_ahead_does_not_spoil_a_call_that_it_left_open(check):
    report = check("leaves_a_large_call", 2, "--cases=30")
    assert (report["verdict"], report["warnings"]) == ("pass", [])


@pytest.mark.parametrize("name", ["goes_stale", "dies_once_worn"])
def test_a_fault_that_needs_earlier_cases_is_not_taken_for_such_a_fight(check, name):
    assert check(name, 2, "--fail-fast")["verdict"] == "fail"


@pytest.mark.parametrize("name", ["wrong_in_a_corner", "hangs_in_a_corner"])
def test_a_late_fault_is_found_at_the_same_case(check, name):
    def finding(at_once):
        found = check(name, at_once, "--fail-fast", "--timeout=0.4")["properties"]
        (failed,) = (each for each in found if each["verdict"] == "fail")
        return failed["found_after"], failed["counterexample"]

    assert finding(3) == (alone := finding(1))
    assert alone[0] > 12


def test_the_setting_must_be_a_number(check):
    with pytest.raises(RuntimeError, match="RANKCHECK_CASES_AT_ONCE must be a whole number"):
        check("total", "all")
