"""What the command does round a script: its files, its time, its errors and its reports."""

import json
import os
import shlex
import shutil
import subprocess
import textwrap
from pathlib import Path

import pytest
import rankcheck
from rankcheck._bench import served

SUBJECTS = Path(__file__).parent / "subjects"
ONE_RUN = ["--cases=1", "--group=sim", "--seed=1"]
HEAD = """\
import os, sys, time, torch, torch.distributed as dist
dist.init_process_group("gloo")
rank = dist.get_rank()
"""
TRAINING = """
torch.manual_seed(rank)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

def step():
    model(torch.randn(2, 4)).sum().backward()
    optimizer.step()
"""
CHANGES_FILES = """
if rank == 0:
    assert open("kept.txt").read() == "mine" and not os.path.exists("made")
    open("kept.txt", "w").write("changed")
    os.rename("data", "made")
    os.remove("made/shard")
dist.barrier()
assert open("kept.txt").read() == "changed"
"""


@pytest.fixture(autouse=True)
def in_a_project(tmp_path, monkeypatch):
    (tmp_path / "project/data").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "project")
    Path("kept.txt").write_text("mine")
    Path("data/shard").touch()


def run(*words, **options):
    if not options:
        return served.run(*words)
    return subprocess.run(["rankcheck", *words], capture_output=True, text=True, **options)


def check(source, *flags, head=HEAD, **options):
    Path("train.py").write_text(head + textwrap.dedent(source))
    done = run("check", "train.py", "--json=../report.json", *flags, **options)
    report = Path("../report.json")
    return done, json.loads(report.read_text())["checks"][0] if report.exists() else None


def files():
    return sorted(map(str, Path().rglob("*"))), Path("kept.txt").read_text()


def test_every_run_starts_from_the_users_files_and_leaves_them():
    done, report = check(CHANGES_FILES, "--cases=2", "--max-world=2")
    assert done.returncode == 0 and report["cases"] == {"sim": 2, "gloo": 1}, done
    assert files() == (["data", "data/shard", "kept.txt", "train.py"], "mine")


def test_in_place_really_writes():
    assert check(CHANGES_FILES, *ONE_RUN, "--in-place")[0].returncode == 0
    assert files() == (["kept.txt", "made", "train.py"], "changed")


@pytest.mark.parametrize(("before", "code"), [("dist.barrier()", 1), ("", 2)])
def test_no_report_shows_a_secret(before, code):
    source = f"""
    {before}
    os.environ["WANDB_API_KEY"] = "from-a-file-" + "0123456789"
    found = [sys.argv, os.environ["DB_PASSWORD"], os.environ["WANDB_API_KEY"]]
    print("." * 85, sys.argv[2], found, flush=True)
    raise ValueError(found)
    """
    flags = ["--junit=../junit.xml", "--html=../report.html"]
    words = ["--hf-token", "hf_0123456789", "--tokenizer=gpt2-medium", "log.key=k-0123456789"]
    environment = {**os.environ, "DB_PASSWORD": "a 0123456789"}
    done, _ = check(source, *ONE_RUN, *flags, "--", *words, env=environment)
    files = [*Path("..").glob("*.*"), *Path().glob(".rankcheck/*")]
    assert done.returncode == code and len(files) == (4 if code == 1 else 0)
    for text in (done.stdout + done.stderr, *(file.read_text() for file in files[:3])):
        assert "0123" not in text and "***" in text and "gpt2-medium" in text


def test_nodes_may_have_disks_of_their_own():
    source = """
    if os.environ["LOCAL_RANK"] == "0":
        open("snapshot", "w").write(str(rank))
    dist.barrier()
    """
    flags = [*ONE_RUN, "--fix=world=2", "--fix=nodes=2"]
    shared = check(source, *flags)[0]
    assert shared.returncode == 1 and "--contract files=per-node" in shared.stdout
    assert check(source, *flags, "--contract=files=per-node")[0].returncode == 0


def test_ranks_get_the_launchers_variables_their_own_seeds_and_the_arguments():
    source = """
    assert sys.argv[1:] == ["--epochs", "2 or 3"] and __name__ == "__main__"
    assert first == f"{rank} {rank % 2} 2 4 {rank // 2}"
    drawn = [None] * 4
    dist.all_gather_object(drawn, (hash("a"), torch.rand(1).item()))
    assert all(len(set(each)) == 4 for each in zip(*drawn))
    """
    names = ["RANK", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "WORLD_SIZE", "GROUP_RANK"]
    head = f"import os\nfirst = ' '.join(os.environ[name] for name in {names})\n{HEAD}"
    flags = ["--fix=world=4", "--fix=nodes=2", "--", "--epochs", "2 or 3"]
    done, _ = check(source, *ONE_RUN, *flags, head=head)
    assert done.returncode == 0, done.stdout


def test_a_subprocess_gets_nothing_that_is_set_for_rankchecks_own_sake():
    source = """
    import subprocess
    seen = subprocess.check_output(["env"], text=True).splitlines()
    assert "MKL_NUM_THREADS=3" in seen and "OMP_NUM_THREADS=1" in seen  # as under torchrun
    assert not any(each.startswith(("OPENBLAS_NUM", "GLIBC", "TORCH_COMPILE")) for each in seen)
    """
    environment = {k: v for k, v in os.environ.items() if not k.endswith(("THREADS", "TUNABLES"))}
    done, _ = check(source, *ONE_RUN, env={**environment, "MKL_NUM_THREADS": "3"})
    assert done.returncode == 0, done


def test_steps_end_an_endless_script_and_the_report_says_so():
    done, report = check(f"{TRAINING}\nwhile True: step()", "--cases=1", "--steps=5")
    assert done.returncode == 0 and "after 5 steps" in " ".join(report["untried"])


def test_the_time_out_is_for_a_rank_that_makes_no_progress():
    works = "while rank == 0 and time.process_time() < 3: pass\ndist.barrier()"
    assert check(works, *ONE_RUN, "--timeout=1")[0].returncode == 0
    done, _ = check("time.sleep(600 * rank)\ndist.barrier()", *ONE_RUN, "--timeout=1")
    assert done.returncode == 1 and "train.py:4" in done.stdout and "train.py:5" in done.stdout
    assert "not reached" not in done.stdout


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("open('data/train.bin')", "No such file or directory: 'data/train.bin'"),
        ("import argparse; argparse.ArgumentParser().parse_args()", "unrecognized arguments: -x"),
    ],
)
def test_a_script_that_cannot_start_is_wrong_usage(source, words):
    done, _ = check(source, *ONE_RUN, "--", "-x")
    assert done.returncode == 2 and words in done.stderr


def test_a_script_with_no_group_is_no_pass():
    done, _ = check("print(1)", *ONE_RUN, head="")
    assert done.returncode == 3 and "no process group" in done.stdout


def test_a_script_that_would_not_fit_is_refused_with_a_size_that_would():
    source = """
    held = torch.ones(200 << 20, dtype=torch.uint8)
    dist.barrier()
    if dist.get_world_size() > 2:  # Two ranks, which are weighed for the advice, let go at once.
        time.sleep(5)
    del held
    """
    limited = {**os.environ, "RANKCHECK_MEMORY_MIB": "750"}
    done, _ = check(source, *ONE_RUN, "--fix=world=5", env=limited)
    assert done.returncode == 2 and "would fit is 3" in done.stderr, done


def test_large_tensors_arrive_whole():
    source = """
    def drawn(seed):
        return torch.randn(3 * 50001, generator=torch.Generator().manual_seed(seed))

    total, joined, part = drawn(rank), torch.empty(9 * 50001), torch.empty(50001)
    dist.all_gather(list(joined.chunk(3)), total)
    dist.reduce_scatter(part, list(total.chunk(3)))
    dist.all_reduce(total, async_op=True).wait()
    assert torch.equal(total, drawn(0) + drawn(1) + drawn(2))
    assert torch.equal(joined, torch.cat([drawn(0), drawn(1), drawn(2)]))
    assert torch.equal(part, total.chunk(3)[rank])
    # More than a message may hold.
    huge = torch.full((257 << 20,), rank + 1, dtype=torch.uint8)
    dist.broadcast(huge, 1)
    assert huge.min() == huge.max() == 2
    """
    done, _ = check(source, *ONE_RUN, "--fix=world=3")
    assert done.returncode == 0, done


def test_a_failure_shows_the_output_draws_lanes_and_replays():
    source = f"{TRAINING}\nstep()\nprint('the loss is', rank)\nif rank: step()"
    done, report = check(source, *ONE_RUN, "--html=report.html", "--", "an argument")
    assert "rank 1 printed: the loss is 1" in done.stdout and "after 1 step" in done.stdout
    assert 'class="call unmet"' in Path("report.html").read_text()
    replay = shlex.split(report["properties"][0]["replay"])[1:]
    assert replay[-1] == "an argument" and run(*replay, "--group=sim").returncode == 1
    Path("train.py").write_text(HEAD + source.replace("if rank: ", ""))
    assert run(*replay, "--group=sim").returncode == 0


def test_a_race_does_not_unsettle_a_fault_that_is_reported_before_it():
    source = """
    model = torch.nn.Linear(1, 1).cuda(0)
    torch.optim.SGD(model.parameters(), lr=1).step()
    open("note", "w") if rank == 0 else os.path.exists("note")
    """
    _, report = check(source, *ONE_RUN, "--device=cuda")
    (failed,) = (each for each in report["properties"] if each["verdict"] == "fail")
    assert failed["name"] == "devices" and not failed["flaky"]


@pytest.mark.parametrize("then", ["", "if rank == 1: open('data/999', 'w').write('new')"])
def test_a_data_set_is_read_at_speed_and_still_shows_a_race(then):
    for number in range(1000):
        Path(f"data/{number}").write_text(str(number))
    Path("data/link").symlink_to("../kept.txt")
    source = f"""
    if rank == 0:
        open("kept.txt", "w").write("changed")
    dist.barrier()
    texts = [open(f"data/{{number}}").read() for number in range(1000)]
    assert texts[998] == "998" and os.path.getsize("data/998") == 3
    assert open("data/link").read() == "changed" and os.path.getsize("data/link") == 7
    {then}
    """
    done, _ = check(source, *ONE_RUN)
    assert done.returncode == bool(then) and ("FAIL  files-ordered" in done.stdout) == bool(then)
    assert Path("data/999").read_text() == "999"


def test_a_module_is_checked_from_the_configuration_and_from_python():
    Path("app").mkdir()
    shutil.copy(SUBJECTS / "faulty/trains_module.py", "app/train.py")
    Path("rankcheck.toml").write_text(
        '[[check]]\nkind = "script"\nsubject = "app.train"\nargv = ["-v"]\nsteps = 2\n'
    )
    done = run("check", *ONE_RUN)
    assert done.returncode == 1 and "app/train.py:" in done.stdout
    with pytest.raises(AssertionError, match="never reduced"):
        rankcheck.check("script", "app.train", argv=["-v"], steps=2, cases=1, group="sim")
