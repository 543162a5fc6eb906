"""--group launched, with ranks on loopback."""

import os
import signal
import subprocess

import pytest
import torch


def test_rank_0_alone_reports(job, launch):
    launch(*3 * [job.check("gather", "impl")])
    assert job.codes() == [0, 0, 0], job.output(0)
    assert job.report()["cases"] == {"sim": 0, "gloo": 0, "launched": 20}
    assert job.report()["launched"] == {"world": 3, "hosts": 1, "backend": "gloo", "device": "cpu"}
    assert "3 launched ranks" in " ".join(job.output(0).split())
    assert job.output(1) == job.output(2) == ""


@pytest.mark.parametrize(
    ("kind", "subject"),
    [
        ("all_to_all", "impl"),
        ("backend", "gloo"),
        ("sampler", "impl"),
        ("stratified", "impl"),
        ("loss", "impl"),
    ],
)
def test_other_kinds(job, launch, kind, subject):
    # Gloo itself gets views wrong.
    flags = ["--contract=layout=contiguous"] if kind == "backend" else []
    launch(*2 * [job.check(kind, subject, *flags)])
    assert job.codes() == [0, 0], job.output(0)
    assert job.report()["cases"]["launched"] == 20


def test_a_counterexample_is_shrunk_on_sim(job, launch):
    launch(*3 * [job.gather("own_rows_first")])
    assert job.codes() == [1, 1, 1], job.output(0)
    (fault,) = job.problems()
    assert (fault["name"], fault["on_gloo"]) == ("values", "the same")
    assert fault["counterexample"]["rows"] == [1, 1]
    assert " --group" not in fault["replay"]


def test_sim_finds_the_cause_of_a_hang(job, launch):
    launch(*2 * [job.gather("last_rank_skips", "--timeout=2", "--cases=1")])
    assert job.codes() == [1, 1], job.output(0)
    (fault,) = job.problems()
    assert fault["ranks"][0]["ending"].startswith("waits in all_gather")


@pytest.mark.parametrize(
    ("subject", "message"), [("wrong_on_odd_host", "rank 1"), ("crashes_on_odd_host", "SIGABRT")]
)
def test_a_fault_of_one_host_is_a_failure(job, launch, subject, message):
    launch(*2 * [job.gather(subject, "--cases=2")], odd=1)
    assert job.codes() == [1, 1], job.output(0)
    (fault,) = job.problems()
    assert message in fault["message"]
    assert fault["replay"].startswith("torchrun --nproc-per-node 2 --no-python ")


def test_an_error_that_does_not_repeat_is_inconclusive(job, launch):
    launch(*2 * [job.gather("hiccups_once", "--contract=modes=plain")])
    assert job.codes() == [3, 3], job.output(0)
    assert job.problems()[0]["flaky"]


def test_another_backend(job, launch):
    launch(*2 * [job.gather("only_on_shm", "--backend=shm")])
    assert job.codes() == [0, 0], job.output(0)


@pytest.mark.parametrize(
    ("sent", "code", "cause"),
    [(signal.SIGTERM, 3, "was told to stop"), (signal.SIGKILL, -9, "rank 1 was lost")],
)
def test_a_rank_that_is_ended(job, launch, sent, code, cause):
    launch(*2 * [job.gather("sound", "--cases=1000000", "--timeout=2")])
    job.await_half_way()
    job.processes[1].send_signal(sent)
    assert job.codes() == [3, code], job.output(0)
    assert cause in job.report()["stopped"]
    assert job.problems() == []


def test_a_rank_that_never_comes(job, launch):
    launch(job.check("gather", "impl", "--timeout=0.1"), world=2)
    assert job.codes() == [3]
    assert "rank 1 did not join" in job.output(0)


def test_ranks_that_were_given_other_subjects(job, launch):
    launch(job.check("gather", "impl"), job.check("gather", "reference"))
    assert job.codes() == [2, 2]
    assert "`gather reference`, but rank 0 `gather impl`" in job.output(0)


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--fix=world=3", "contradicts the launcher, which started 2 ranks"),
        ("--device=cuda", "is for Python subjects"),
        ("--backend=mpi", "is for Python subjects"),
    ],
)
def test_a_refusal_reaches_every_rank(job, launch, flag, message):
    launch(*2 * [job.check("gather", "impl", flag)])
    assert job.codes() == [2, 2]
    assert message in job.output(0)


def test_an_unknown_backend(job, launch):
    launch(job.gather("sound", "--backend=glue"))
    assert job.codes() == [2]
    assert "torch has no backend 'glue'; did you mean 'gloo'?" in job.output(0)


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_cuda_without_a_gpu(job, launch):
    launch(job.gather("sound", "--device=cuda"))
    assert job.codes() == [2]
    assert "--device cuda needs" in job.output(0)


@pytest.mark.parametrize(
    ("flag", "variables", "message"),
    [
        ("--group=launched", {}, "needs a launcher, and WORLD_SIZE is not set"),
        ("--group=launched", {"WORLD_SIZE": "2", "RANK": "2"}, "RANK to be from 0 to 1, not '2'"),
        ("--device=cuda", {}, "--device cuda is for Python subjects"),
        ("--backend=shm", {}, "any other needs --group launched"),
    ],
)
def test_without_a_launcher(tmp_path, flag, variables, message):
    command = ["rankcheck", "check", "gather", "impl", flag]
    environment = {**os.environ, "WORLD_SIZE": "", **variables}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 2
    assert message in done.stderr
