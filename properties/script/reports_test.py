"""What a script's report says: what was seen, what was skipped and why, and where a fault is."""

import json
import shutil
import socket
import textwrap
import threading
from pathlib import Path

import pytest
import rankcheck
from rankcheck._bench import served

SUBJECTS = Path(__file__).parent / "subjects"
ONE_RUN = ["--fix=world=2", "--fix=nodes=1", "--group=sim", "--seed=1"]
HEAD = """\
import os, sys, torch, torch.distributed as dist
dist.init_process_group("gloo")
rank = dist.get_rank()
"""


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def check(source, *flags):
    """`source` may name a script of the catalogue."""
    if source.endswith(".py"):
        shutil.copy(SUBJECTS / source, "train.py")
    else:
        Path("train.py").write_text(HEAD + textwrap.dedent(source))
    done = served.run("check", "train.py", "--json=report.json", *ONE_RUN, *flags)
    report = Path("report.json")
    return done, json.loads(report.read_text())["checks"][0] if report.exists() else None


def entry(report, name):
    return next(each for each in report["properties"] if each["name"] == name)


def failures(report):
    return [each["name"] for each in report["properties"] if each["verdict"] == "fail"]


def test_a_pass_says_what_it_saw_and_why_it_skipped_the_rest():
    done, report = check("sound/reads_after_barrier.py")
    seen = {"steps": 3, "skipped_steps": 0, "batches": 3, "replicated_parameters": 2, "saves": 1}
    assert report["saw"] == {"world": 2, **seen, "events": []}
    assert "saw   3 steps, 0 skipped, 3 batches, 2 replicated parameters and 1 save" in done.stdout
    assert "--device cuda" in entry(report, "devices")["message"]
    assert "skip  reshuffles: no DataLoader that shuffles" in done.stdout


def test_steps_that_a_scaler_skips_are_counted_and_judged_by_a_further_run():
    _, report = check("sound/scaler_skips_all.py")
    assert (report["saw"]["steps"], report["saw"]["skipped_steps"]) == (0, 3)
    assert entry(report, "replicas-agree")["verdict"] == "pass"


def test_a_required_property_may_not_be_skipped():
    done, report = check("sound/fsdp_hybrid.py")
    assert done.returncode == 0 and "FSDP" in entry(report, "replicas-agree")["message"]
    assert check("sound/fsdp_hybrid.py", "--require=data-sharded")[0].returncode == 0
    done, report = check("sound/fsdp_hybrid.py", "--require=finite,replicas-agree")
    assert done.returncode == 3 and entry(report, "replicas-agree")["verdict"] == "inconclusive"
    done, _ = check("sound/fsdp_hybrid.py", "--require=replicas")
    assert done.returncode == 2 and "replicas-agree" in done.stderr


def test_strict_fails_a_warning_also_from_the_configuration_and_from_python():
    done, report = check("sound/all_write_one_config.py", "--strict")
    assert done.returncode == 1 and "the same bytes" in entry(report, "strict")["message"]
    table = '[[check]]\nkind = "script"\nsubject = "train.py"\n'
    for keys, code in (("", 0), ("strict = true", 1), ('require = ["finite"]', 3)):
        Path("rankcheck.toml").write_text(table + keys)
        assert served.run("check", *ONE_RUN).returncode == code
    with pytest.raises(AssertionError, match="it is required"):
        rankcheck.check("script", "train.py", cases=1, group="sim", require="finite")


@pytest.mark.parametrize(
    ("script", "waiver"),
    [
        ("never_wraps", "replicas=reduced"),
        ("leaves_head_out", "replicas=reduced"),
        ("forgets_broadcast", "replicas=wrapped"),
        ("updates_by_own_loss", "replicas=wrapped"),
        ("splits_with_own_seed", "data=any"),
        ("divides_by_own_count", "unchecked=finite"),
        ("barrier_before_close", "unordered=labels.txt"),
    ],
)
def test_a_failure_names_the_value_that_waives_it(script, waiver):
    done, _ = check(f"faulty/{script}.py")
    assert done.returncode == 1 and f"--contract {waiver}" in done.stdout
    done, report = check(f"faulty/{script}.py", f"--contract={waiver}")
    assert not failures(report), done.stdout


def test_a_pattern_leaves_out_only_its_own_paths():
    script = "faulty/all_keep_log_open.py"
    assert check(script, "--contract=unordered=logs,*.log")[0].returncode == 0
    assert check(script, "--contract=unordered=logs,*.txt")[0].returncode == 1


def test_training_with_no_batch_in_sight_is_inconclusive():
    source = """
    class Net(torch.nn.Linear):
        def forward(self):
            return super().forward(torch.randn(8, 4))

    model = torch.nn.parallel.DistributedDataParallel(Net(4, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    model().sum().backward()
    optimizer.step()
    """
    done, report = check(source)
    assert done.returncode == 3 and "no batch" in entry(report, "data-sharded")["message"]
    assert check(source, "--contract=unchecked=data-sharded")[0].returncode == 0


@pytest.mark.parametrize(("reduce", "code"), [("dist.all_reduce(prompt.grad)", 0), ("", 1)])
def test_a_plain_tensor_that_an_optimizer_holds_is_a_weight(reduce, code):
    source = f"""
    model = torch.nn.Linear(4, 1).requires_grad_(False)
    prompt = torch.zeros(4, requires_grad=True)
    optimizer = torch.optim.SGD([prompt], lr=0.1)
    for _ in range(3):
        model(torch.randn(8, 4) + prompt).square().mean().backward()
        {reduce}
        optimizer.step()
    """
    flags = "--require=replicas-agree", "--contract=unchecked=data-sharded"
    assert check(source, *flags)[0].returncode == code


def test_steps_end_a_script_that_has_no_optimizer():
    source = """
    weight = torch.ones(4, requires_grad=True)
    while True:
        (gradient,) = torch.autograd.grad((weight * torch.randn(4)).sum(), weight)
        dist.all_reduce(gradient)
        weight.data -= gradient
    """
    done, report = check(source, "--steps=4")
    assert done.returncode == 0 and report["saw"]["steps"] == 4
    assert entry(report, "replicas-agree")["verdict"] == "pass"


def test_separate_causes_are_separate_failures_and_each_is_told_when_it_is_found():
    source = """
    open("note", "w").write(str(rank))
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1 * (1 + rank))
    for x in torch.arange(24.0).view(3, 2, 4):
        model(x).sum().backward()
        optimizer.step()
    """
    done, report = check(source)
    names = ["replicas-agree", "data-sharded", "files-ordered"]
    assert failures(report) == names and all("replay" in entry(report, each) for each in names)
    assert [line.split()[1] for line in done.stderr.splitlines()] == [f"{n}:" for n in names]
    known = 'known = [{ property = "files-ordered", reason = "later", also = ["data-sharded"] }]'
    Path("rankcheck.toml").write_text(f'[[check]]\nkind = "script"\nsubject = "train.py"\n{known}')
    text = served.run("check", *ONE_RUN).stdout
    assert text.count("KNOWN") == 2 and text.count("FAIL") == 1 and "FAIL  replicas-agree" in text


def install_library(source):
    Path("site-packages").mkdir()
    Path("site-packages/trainer.py").write_text(textwrap.dedent(source))
    return "sys.path.append('site-packages'); import trainer\n"


def test_a_stack_goes_on_into_a_library_and_an_error_keeps_its_cause():
    library = """\
    def read():
        return {}["rate"]
    def train():
        try:
            read()
        except KeyError as error:
            raise RuntimeError("no start " + "at all " * 200 + "for want of a rate") from error
    """
    done, report = check(install_library(library) + "dist.barrier()\ntrainer.train()")
    rank = entry(report, "completes")["ranks"][0]
    assert rank["where"] == "train.py:6 (in trainer.py:7)"
    assert rank["stack"] == ["train.py:6", "trainer.py:7"]
    assert "for want of a rate" in done.stdout
    assert "caused by KeyError, at trainer.py:2: 'rate'" in done.stdout
    assert "One process raises this too" in done.stdout


def test_an_error_that_takes_several_ranks_says_so():
    done, _ = check("dist.barrier()\nassert dist.get_world_size() == 1")
    assert done.returncode == 1 and "One process does not raise this" in done.stdout


def test_a_script_that_cannot_start_shows_its_traceback():
    done, _ = check(install_library("def load():\n    open('data.bin')") + "trainer.load()")
    assert done.returncode == 2 and "Traceback (most recent call last)" in done.stderr
    assert "trainer.load()" in done.stderr and "open('data.bin')" in done.stderr
    assert "_worker" not in done.stderr


def test_only_a_few_branches_are_named_as_not_reached():
    source = """
    def unused():
        return 1
    if len(sys.argv) > 5:
        raise ValueError("too many")
    if "--resume" in sys.argv:  # from the last save
        if rank == 0:
            print("resuming")
        print("resumed")
    dist.barrier()
    """
    done, report = check(source)
    assert 'lines not reached: train.py:9 (if "--resume" in sys.argv)\n' in done.stdout
    assert "train.py:8" in report["unreached"]


def test_a_failure_that_struck_once_is_a_warning_beside_one_that_repeats():
    server = socket.create_server(("127.0.0.1", 0))  # No file would last from one run to the next.
    source = f"""
        import socket
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 1))
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for _ in range(3):
            model.module(torch.randn(4, 2)).sum().backward()
            optimizer.step()
        dist.barrier()
        if rank == 0 and socket.socket().connect_ex({server.getsockname()}) == 0:
            raise OSError("only this once")
        """
    threading.Thread(
        target=lambda: (server.accept()[0].close(), server.close()), daemon=True
    ).start()
    done, report = check(source, "--network")
    assert failures(report) == ["replicas-agree"], done.stdout
    assert any("broke completes" in x and "only this once" in x for x in report["warnings"]), done


@pytest.mark.parametrize("then", ["", "dist.barrier()"])
def test_an_order_that_no_collective_gives_and_no_hold_can_turn_is_a_warning(then):
    source = f"""
        import socket
        ends = socket.create_server(("127.0.0.1", 0))
        address = [ends.getsockname()]
        dist.broadcast_object_list(address, src=1)
        if rank == 0:
            with open("made.txt", "w") as file:
                file.write("whole")
            socket.create_connection(address[0])
        {then}
        if rank == 1:
            ends.accept()
            assert open("made.txt").read() == "whole"
        """
    done, report = check(source)
    assert done.returncode == 0, done.stdout
    assert ("showed no harm" in " ".join(report["warnings"])) == (not then), done.stdout
