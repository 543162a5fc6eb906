"""Libraries are imported once for a check, wherever that cannot change what a rank sees."""

import shutil
from pathlib import Path

import pytest

HEAD = """
import os, random, sys, torch, torch.distributed as dist
def gathered(value):
    dist.all_gather_object(values := [None] * dist.get_world_size(), value)
    return values
"""
JOIN = 'dist.init_process_group("gloo")\nrank = dist.get_rank()\ndist.barrier()\n'
# A subprocess writes it, since a library that writes a file itself is not shared.
COUNTS = 'import os\nos.system("echo >> {}/imports")\n'


@pytest.fixture
def check(project, tmp_path, packages):
    shutil.rmtree(packages)
    packages.mkdir()
    (tmp_path / "site-packages").symlink_to(packages)

    def run(library, before, after, *flags):
        project.write("../site-packages/library.py", COUNTS.format(tmp_path), library)
        project.write("../site-packages/facade.py", "from library import *")
        project.write("train.py", HEAD, before + "\nimport facade as library\n", JOIN, after)
        quiet = ["--group=sim", "--contract=files=unchecked", f"--writable={tmp_path}/imports"]
        quiet.append("--max-world=4")
        done = project.check("train.py", *quiet, *flags)
        done.imports = len((tmp_path / "imports").read_text())
        return done

    return run


def test_a_plain_library_is_imported_once_for_each_hash_seed_and_is_not_traced(check):
    library = "import sys\nWAS_TRACED = sys.gettrace() or sys.monitoring.get_events(4)\n"
    done = check(library, "", "assert not library.WAS_TRACED")
    # The first rank has to find out that it is plain. The runs have nine ranks in all.
    assert done.returncode == 0 and done.report["runs"] == 3 and done.imports == 1 + 4, done


LIBRARIES = {
    "reads RANK": ('RANK = int(os.getenv("RANK", -1))', "", "assert library.RANK == rank"),
    "copies the environment": (
        "ALL = dict(os.environ)",
        "",
        'assert library.ALL["RANK"] == str(rank)',
    ),
    "reads what the script has set": (
        'OUT = os.environ.get("OUT")',
        'os.environ["OUT"] = os.environ["WORLD_SIZE"]',
        "assert library.OUT == str(dist.get_world_size())",
    ),
    "sets a variable": (
        'os.environ["MODE"] = "set"',
        'assert "MODE" not in os.environ',
        'assert os.environ["MODE"] == "set"',
    ),
    "starts a thread": (
        "import threading, time\n"
        "THREAD = threading.Thread(target=time.sleep, args=(600,), daemon=True)\nTHREAD.start()",
        "",
        "assert library.THREAD.is_alive()",
    ),
    "draws a random number": (
        "import random, torch\nDRAWN = random.random(), torch.rand(1).item()",
        'random.seed(seed := int(os.environ["RANK"])), torch.manual_seed(seed)',
        "random.seed(seed), torch.manual_seed(seed)\n"
        "assert library.DRAWN == (random.random(), torch.rand(1).item())",
    ),
    "runs another Python": (
        'import subprocess, sys\nOUT = subprocess.check_output([sys.executable, "-c", "print(1)"])',
        "",
        "assert int(library.OUT) == 1",
    ),
    "sets logging up": (
        "import logging\nlogging.basicConfig(level=logging.ERROR)",
        "import logging\nlogging.basicConfig(level=logging.INFO)",
        "assert logging.root.level == logging.INFO",
    ),
    "chooses a start method": (
        "import multiprocessing as mp\nmp.get_start_method(True) or mp.set_start_method('fork')",
        "import multiprocessing as mp\nmp.set_start_method('spawn')",
        "assert mp.get_start_method() == 'spawn'",
    ),
    "makes a tensor": (
        "import torch\nEYE = torch.eye(2)",
        "torch.set_default_dtype(torch.float64)",
        "assert library.EYE.dtype == torch.float64",
    ),
    "takes what the script has patched": (
        "from torch import tanh",
        "torch.tanh = own = lambda x: x",
        "assert library.tanh is own",
    ),
    "patches what the script has patched": (
        "import torch\nreal = torch.tanh\ntorch.tanh = lambda x: real(x) + 1",
        "torch.tanh = lambda x: x",
        "assert torch.tanh(1) == 2",
    ),
    "keeps its process's id": ("PID = os.getpid()", "", "assert library.PID == os.getpid()"),
    "has its process's id in a name": (
        'NAMES = {"lock": f"lock-{os.getpid()}"}',
        "",
        'assert library.NAMES["lock"] == f"lock-{os.getpid()}"',
    ),
    "draws from Python's generator after the script has seeded it": (
        "import random\nDRAWN = random.random()",
        "os.environ['RANK'] == '0' or random.seed(7)",
        "assert not rank or library.DRAWN == random.Random(7).random()",
    ),
    "seeds Python's generator": (
        "import random\nrandom.seed(7)",
        "",
        "assert random.random() == random.Random(7).random()",
    ),
    "reads the arguments": (
        "import sys\nNAME = sys.argv[0]",
        "",
        'assert library.NAME == "train.py"',
    ),
}


@pytest.mark.parametrize("name", LIBRARIES)
def test_a_rank_sees_what_its_own_import_would_have_given(check, name):
    done = check(*LIBRARIES[name], "--cases=2")
    assert done.returncode == 0 and done.report["cases"]["sim"] == 2, done


def test_a_library_may_keep_its_process_id_and_draw_before_any_seed(check):
    library = """
import random
class Cached(type):
    def __init__(cls, *_):
        cls.pid = os.getpid()
class Files(metaclass=Cached): ...
BY_NAME, DRAWN = {"pid": os.getpid()}, random.random()
"""
    after = """
assert library.BY_NAME["pid"] == library.Files.pid == os.getpid()
assert len({*gathered(library.DRAWN)}) == dist.get_world_size()
assert random.getstate()[1][-1] == 2
"""
    done = check(library, "", after)
    assert done.returncode == 0 and done.imports == 1 + 4, done


def test_a_shared_librarys_patch_is_in_place_from_its_import_on(check):
    library = "import torch\ntorch.tanh = torch.nn.ReLU.train = lambda *_: 7"
    before = "from torch import tanh\nassert torch.nn.ReLU().train() != 7"
    after = "assert tanh(torch.zeros(1)) == 0 and torch.tanh() == torch.nn.ReLU().train() == 7"
    done = check(library, before, after)
    assert done.returncode == 0 and done.imports == 1 + 4, done


@pytest.mark.parametrize("patcher", [40, 69])
def test_so_is_that_of_one_among_many_small_libraries(check, project, patcher):
    for number in range(70):
        patch = "import torch\ntorch.tanh = lambda: 7" if number == patcher else ""
        project.write(f"../site-packages/part{number}.py", patch)
    before = f"""
for number in range(70):
    __import__(f"part{{number}}")
    assert (torch.tanh.__name__ == "<lambda>") == (number >= {patcher})
"""
    done = check("", before, "")
    assert done.returncode == 0 and done.report["cases"]["sim"] == 3, done


def test_a_patch_that_only_one_rank_imports_parts_the_replicas(check, project):
    library = """
import torch
real = torch.optim.SGD.step
def step(self):
    torch.nn.utils.clip_grad_norm_(self.param_groups[0]["params"], 0.01)
    return real(self)
torch.optim.SGD.step = step
"""
    project.write("../site-packages/patcher.py", library)
    after = """
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range(3):
    optimizer.zero_grad()
    model(torch.ones(2)).sum().backward()
    optimizer.step()
"""
    before = 'if os.environ["RANK"] in {}:\n    import patcher'
    flags = "--fix=world=2", "--contract=data=any"
    assert check("", before.format('"01"'), after, *flags).returncode == 0
    assert check("", before.format('"0"'), after, *flags).failed == {"replicas-agree"}


def test_no_two_ranks_share_what_a_library_has_drawn_from_the_system(check):
    after = "assert len(set(gathered(library.SESSION))) == 5"
    done = check("import uuid\nSESSION = uuid.uuid4()", "", after, "--fix=world=5", "--cases=1")
    assert done.returncode == 0, done


def test_a_fault_that_a_library_has_at_its_import_still_shows(check):
    library = 'import random\nIS_FIRST = os.environ["RANK"] == "0"'
    done = check(library, "", "library.IS_FIRST and dist.barrier()", "--cases=1")
    assert done.failed == {"completes"} and "ranks called different" in done.stdout, done


def test_a_missing_module_costs_one_import(check):
    done = check("import absent", "", "")
    assert done.returncode == 2 and "No module named 'absent'" in done.stderr, done
    assert done.imports == 1 and Path("train.py").name in done.stderr


def test_what_a_librarys_hook_does_in_a_fork_is_not_the_ranks(check):
    library = 'os.register_at_fork(after_in_child=lambda: os.stat(f"/proc/{os.getpid()}"))'
    ordered = """
    if os.fork() == 0:
        os._exit(0)
    os.wait()
    if rank == 0:
        with open("note", "w") as file:
            file.write("done")
    dist.barrier()
    open("note").read()
    """
    done = check(library, "", ordered, "--contract=files=shared")
    assert done.returncode == 0 and not done.report["warnings"], done
