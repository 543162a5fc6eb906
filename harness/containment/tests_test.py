"""Each run of a user's test has files of its own."""

import multiprocessing.util
import os
import sys
from pathlib import Path

import pytest
import rankcheck as rc
import torch
import torch.distributed as dist

SAVES = """
import os, rankcheck as rc, torch, torch.distributed as dist
from pathlib import Path

os.makedirs("made on import", exist_ok=True)

def check(x, path, savers):
    assert not path.exists() and not os.listdir("made on import")
    total = x.sum()
    dist.all_reduce(total)
    if dist.get_rank() in savers or dist.get_world_size() == 1:
        torch.save(total, path)
        Path("made on import/log").touch()
        os.remove("kept.txt")
    dist.barrier()
    rc.same_as_one_process(torch.load(path))

@rc.given(x=rc.rows())
def test_sound(x, tmp_path):
    check(x, Path(tmp_path, "last.pt"), [0])

@rc.given(x=rc.rows())
def test_nobody_saves(x, tmp_path):
    check(x, Path(tmp_path, "last.pt"), [])
"""


@pytest.fixture(autouse=True)
def _no_saved_cases(tmp_path, monkeypatch):
    monkeypatch.setattr("rankcheck._given.fixtures", str(tmp_path / "saved"))


def write_tests(machine):
    (machine.project / "test_saves.py").write_text(SAVES)
    (machine.project / "kept.txt").touch()
    machine.hand_over()


def test_the_ranks_do_not_find_what_the_one_process_saved(machine):
    write_tests(machine)
    flags = ["-pno:cacheprovider", "--rankcheck-seed=1", "--rankcheck-cases=30"]
    code, output = machine.run(sys.executable, "-B", "-m", "pytest", *flags)
    assert code == 1 and "1 failed, 1 passed" in output, output
    assert "FAILED test_saves.py::test_nobody_saves" in output and "FileNotFoundError" in output
    assert (machine.project / "kept.txt").exists() and not [*machine.home.rglob("last.pt")]


def test_the_command_leaves_the_working_folder_as_it_was(any_machine):
    write_tests(any_machine)
    before = any_machine.snapshot()
    words = ["test", "test_saves.py:test_sound", '--arg=tmp_path="."', "--cases=30", "--seed=1"]
    code, output = any_machine.run("rankcheck", "check", *words)
    assert code == 0, output
    assert any_machine.snapshot() == before


def test_the_control_runs_have_fresh_files_too(tmp_path):
    @rc.settings(cases=20, max_world=2, seed=1, group="sim")
    @rc.given(x=rc.rows(per_rank="nonempty"))
    def mean_of_means(x):
        (tmp_path / f"run of {dist.get_rank()}").mkdir()
        mean = x.mean()
        dist.all_reduce(mean)
        rc.same_as_one_process(mean / dist.get_world_size())

    with pytest.raises(AssertionError, match="FAIL  same-as-one-process: value differs"):
        mean_of_means()


@rc.settings(cases=15, max_world=2, seed=1, group="sim")
@rc.given(x=rc.rows())
def test_a_process_that_remembers_a_folder_of_an_earlier_run_is_not_blamed(x, tmp_path):
    Path(multiprocessing.util.get_temp_dir(), str(dist.get_rank())).touch()
    assert os.path.exists("pyproject.toml")
    os.makedirs(tmp_path / "inside", exist_ok=True)
    os.chdir(tmp_path / "inside")
    rc.same_as_one_process(x, joined=0)


def test_a_write_does_not_excuse_an_error_that_earlier_cases_cause(tmp_path):
    @rc.settings(cases=15, max_world=2, seed=1, group="sim")
    @rc.given(x=rc.rows())
    def wears_out(x):
        torch.calls = getattr(torch, "calls", 0) + 1
        if torch.calls == 1:
            (tmp_path / "cache").touch()
        assert torch.calls < 3

    with pytest.raises(AssertionError, match="FAIL  completes"):
        wears_out()


def test_settings_let_a_test_really_write(tmp_path):
    def save(folder):
        torch.save(1, folder / f"{dist.get_rank()}.pt")

    rc.settings(cases=3, max_world=2, writable=tmp_path)(rc.given()(save))(tmp_path)
    assert (tmp_path / "1.pt").exists()
