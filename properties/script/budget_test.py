"""A check is never silent for long, and always ends: --budget, --set, and the lines of progress."""

import re
import signal
import subprocess

import pytest

HEAD = """\
import os, sys, time, torch, torch.distributed as dist
dist.init_process_group("gloo")
rank = dist.get_rank()
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

def step(model=model):
    optimizer.zero_grad()
    model(torch.randn(2, 4)).sum().backward()
    optimizer.step()
    time.sleep(0.02)
"""
STUCK = 'print("loading shard", rank); os.nice(10)\nwhile True: pass\n'


def test_an_endless_script_passes_and_says_which_steps_repeat_that(project):
    project.write("train.py", HEAD, "while True: step()")
    done = project.check("train.py", "--budget=20", "--max-world=2", timeout=100)
    steps = re.search(r"--steps (\d+) repeats", done.report["untried"][0])
    assert done.returncode == 0 and int(steps[1]) == done.report["saw"]["steps"], done
    assert re.search(r"^\d+ s: case 1 of 1 on sim, 2 ranks, step [1-9]", done.stderr, re.M)
    assert done.report["cpu_seconds"] > 0 and "s of CPU in" in done.stdout


def test_a_fault_of_an_endless_script_replays_with_its_steps(project):
    project.write("train.py", HEAD, "while True: step(model.module)")
    done = project.check("train.py", "--budget=15", "--max-world=2", "--group=sim")
    assert done.failed == {"replicas-agree"} and re.search("replay: .* --steps", done.stdout), done


def test_a_script_that_never_gets_to_a_step_is_inconclusive(project):
    project.write("train.py", HEAD, STUCK)
    done = project.check("train.py", "--budget=15")
    assert done.returncode == 3 and "--budget of 15 s was spent" in done.stdout, done
    assert "rank 1 was at train.py:13" in done.stdout and "loading shard 1" in done.stdout


def test_an_interrupt_shows_where_the_ranks_were(project, tmp_path):
    project.write("train.py", HEAD, "step()\n", STUCK)
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(["rankcheck", "check", "train.py"], **options) as check:
        next(line for line in check.stderr if "step 1" in line)
        check.send_signal(signal.SIGINT)
        output = check.communicate()[0]
    assert check.returncode == 3 and "train.py:14 after 1 step" in output, output
    assert "loading shard 0" in output


SIZES = """
import dataclasses, torch.distributed as dist

@dataclasses.dataclass
class Config:
    layers: int = 12
    name: str = "large"

B, T = 64, 1024
if True:
    total = 4096
total = total // 2
is_quick = False

def inner():
    B = 5
    return B

dist.init_process_group("gloo")
dist.barrier()
assert (Config(), B, T, total, is_quick, inner()) == (Config(1, "7"), 2, 1024, 4, True, 5)
"""


def test_set_replaces_assignments_at_the_top_level_and_in_a_class(project):
    project.write("train.py", SIZES)
    settings = ["Config.layers=1", "Config.name=7", "B=2", "total=2**3", "is_quick=true"]
    flags = ["train.py", "--cases=1", "--group=sim"]
    assert project.check(*flags, *(f"--set={each}" for each in settings)).returncode == 0
    assert project.check(*flags).returncode == 1


@pytest.mark.parametrize("words", [["train.py"], ["--", "srun", "-n2", "python", "train.py"]])
def test_a_name_that_matches_nothing_is_an_error(project, words):
    start = "import os\nos.environ.update(MASTER_ADDR='a', MASTER_PORT='1', WORLD_SIZE='2')\n"
    project.write("train.py", start, "os.environ['RANK'] = os.environ['SLURM_PROCID']", SIZES)
    done = project.check("--set=Config.layer=1", *words)
    assert done.returncode == 2 and "did you mean 'Config.layers'" in done.stderr, done
