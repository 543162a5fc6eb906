"""A check leaves all files as they were, in each of the settings of conftest.py."""

import contextlib
import os
import random
import runpy
import shutil
import signal
import sqlite3
import sys
import time
from pathlib import Path

import pytest

OPERATIONS = Path(__file__).parent / "subjects/operations.py"
make_tree = runpy.run_path(str(OPERATIONS))["make_tree"]
SEED = int(os.environ.get("RANKCHECK_TEST_SEED", 1))
ONE_RUN = ["--cases=1", "--group=sim", "--seed=1", "--fix=world=1"]

TRAINS_AS_TEAMS_DO = """
import sqlite3
if rank == 0:
    assert sorted(os.listdir("checkpoints")) == ["1.pt", "2.pt"]
    for step in range(2, 6):
        torch.save(torch.ones(step), f"checkpoints/{step}.pt")
        for old in sorted(os.listdir("checkpoints"))[:-2]:
            os.remove(f"checkpoints/{old}")
    shutil.rmtree("../out")
    os.makedirs("../out")
    for number in range(30):
        Path(f"../out/{number}").write_text("new")
    subprocess.run(["rm", os.path.expanduser("~/notes.txt")], check=True)
    with sqlite3.connect("../runs.db") as base:
        base.execute("insert into runs values (2)")
    os.rename("data", "old data")
dist.barrier()
assert len(torch.load("checkpoints/5.pt")) == 5 and len(os.listdir("../out")) == 30
assert os.listdir("old data") == ["shard"] and not os.path.exists("../notes.txt")
assert sqlite3.connect("../runs.db").execute("select * from runs").fetchall() == [(1,), (2,)]
"""


def furnish(machine):
    for name in ("scratch/1.pt", "scratch/2.pt", "out/best.pt", "notes.txt", "project/data/shard"):
        (machine.home / name).parent.mkdir(exist_ok=True)
        (machine.home / name).write_text(name)
    (machine.project / "checkpoints").symlink_to(machine.home / "scratch")
    with contextlib.closing(sqlite3.connect(machine.home / "runs.db")) as base, base:
        base.execute("create table runs as select 1")


def test_a_script_that_writes_everywhere_passes_and_changes_nothing(machine):
    furnish(machine)
    machine.write_script(TRAINS_AS_TEAMS_DO)
    machine.environment |= {"TORCH_LOGS_OUT": "torch.log", "TORCHINDUCTOR_CACHE_DIR": "compiled"}
    machine.hand_over()
    before = machine.snapshot()
    code, output = machine.run("rankcheck", "check", "train.py", "--cases=1", "--seed=1")
    assert code == 0 and "1 also on Gloo" in output, output
    assert machine.snapshot() == before and not os.listdir(machine.temporary)


def test_a_script_that_clears_its_output_and_cannot_start_changes_nothing(machine):
    furnish(machine)
    machine.write_script("shutil.rmtree('../out')\nopen('../missing/train.bin')")
    machine.hand_over()
    before = machine.snapshot()
    code, output = machine.run("rankcheck", "check", "train.py", *ONE_RUN)
    assert code == 2 and "No such file or directory: '../missing/train.bin'" in output, output
    assert machine.snapshot() == before


def plant_trees(machine, count):
    chance = random.Random(SEED)
    trees = [machine.home / "trees" / str(number) for number in range(count)]
    trees[0].parent.mkdir()
    for tree in trees:
        make_tree(tree, chance)
    shutil.copy(OPERATIONS, machine.project / "train.py")
    (machine.home / "logs").mkdir()
    machine.hand_over()
    return trees


def test_random_operations_give_what_they_really_would_and_change_nothing(machine):
    trees = plant_trees(machine, int(os.environ.get("RANKCHECK_TEST_TREES", 20)))
    logs = machine.home / "logs"
    if machine.setting == "group":  # A copy of a colleague's file is ours, and so allows these.
        machine.environment["LEFT_OUT"] = "fchmod futimens link"
    before = machine.snapshot("trees")
    flags = [*ONE_RUN, "--writable", logs, "--contract=files=unchecked"]
    code, output = machine.run(
        "rankcheck", "check", "train.py", *flags, "--", str(SEED), logs / "private", *trees
    )
    assert code == 0, output
    assert machine.snapshot("trees") == before
    assert machine.run(sys.executable, "train.py", str(SEED), logs / "real", *trees) == (0, "")
    assert machine.snapshot("trees") != before
    private, real = ((logs / name).read_text().splitlines() for name in ("private", "real"))
    first_in_each_tree = {}
    for number, (got, due) in enumerate(zip(private, real, strict=True)):
        if got != due:
            first_in_each_tree.setdefault(number // 61, f"line {number + 1}: {got}, and not {due}")
    assert not first_in_each_tree, "\n".join([*first_in_each_tree.values()][:12])


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def processes_in(folder):
    found = []
    for link in Path("/proc").glob("[0-9]*/cwd"):
        with contextlib.suppress(OSError):
            if link.readlink().is_relative_to(folder):
                found.append(int(link.parent.name))
    return found


def end_at_a_random_moment(machine, ending, *flags):
    """What the trees were before, and what they are after."""
    trees = plant_trees(machine, 8)
    mark = machine.environment["MARK"] = str(machine.home / "logs/mark")
    before = machine.snapshot("trees")
    words = ["check", "train.py", *ONE_RUN, "--writable", mark, *flags, "--", str(SEED), "", *trees]
    with machine.start("rankcheck", *words) as process:
        try:
            wait_until(lambda: os.path.exists(mark) or process.poll() is not None)
            time.sleep(random.Random(f"{SEED} {machine.setting} {ending}").uniform(0, 0.7))
            assert process.poll() is None, process.communicate()[0]
        finally:
            process.send_signal(ending)
    wait_until(lambda: not processes_in(machine.home) and not os.listdir(machine.temporary))
    return before, machine.snapshot("trees")


def test_random_operations_change_nothing_when_rankcheck_is_killed(machine):
    before, after = end_at_a_random_moment(machine, signal.SIGKILL)
    assert after == before


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_nor_when_it_is_ended_otherwise(any_machine, ending):
    before, after = end_at_a_random_moment(any_machine, ending)
    assert after == before


def test_the_same_operations_do_change_trees_that_are_writable(any_machine):
    before, after = end_at_a_random_moment(any_machine, signal.SIGKILL, "--writable=../trees")
    assert after != before


RESUMES_BY_ITSELF = """
saved = Path(sys.argv[1], "last.pt")
done = torch.load(saved) if saved.exists() else 0
dist.barrier()
for step in range(done, 3):
    if rank < 2:
        dist.barrier()
if rank == 0:
    saved.parent.mkdir(exist_ok=True)
    torch.save(3, saved)
"""


# Each of its three ranks needs an import of torch, so one lasting rankcheck makes both checks.
CHECKS_TWICE = """
from rankcheck._bench import served
usual = "check", "train.py", "--cases=2", "--group=sim", "--max-world=3", "--seed=1"
for words in (["--", "../runs"], ["--in-place", "--", "runs"]):
    done = served.run(*usual, *words)
    assert done.returncode == 1 and "smallest case: 3 ranks" in done.stdout, done
"""


def test_a_script_that_resumes_by_itself_still_shows_its_hang(machine):
    machine.write_script(RESUMES_BY_ITSELF)
    machine.hand_over()
    assert machine.run(sys.executable, "-B", "-c", CHECKS_TWICE) == (0, "")
    assert (machine.project / "runs/last.pt").exists() and not (machine.home / "runs").exists()
