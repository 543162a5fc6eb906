"""--group launched on two hosts."""

import os


def test_two_ranks_on_each_host(job, torchrun):
    torchrun(2, "--no-python", "rankcheck", *job.check("gather", "impl"))
    assert job.codes() == [0, 0], job.output(0)
    assert job.report()["launched"] == {"world": 4, "hosts": 2, "backend": "gloo", "device": "cpu"}
    assert job.report()["cases"]["launched"] == 20


def test_a_host_that_is_lost_half_way(job, torchrun, two_hosts):
    torchrun(1, "-m", "rankcheck", *job.gather("sound", "--cases=1000000", "--timeout=4"))
    job.await_half_way()
    two_hosts.unplug()
    job.codes()
    assert job.report()["verdict"] == "inconclusive"
    assert "rank 1 was lost" in job.report()["stopped"]
    assert job.report()["cases"]["launched"] > 0
    assert job.problems() == []
    assert "no verdict came from rank 0" in job.output(1)
    for host in 0, 1:
        assert "exitcode: 3" in job.output(host)


def test_rank_0_serves_the_store_if_the_launcher_does_not(job, two_hosts):
    for rank in 0, 1:
        variables = {"RANK": str(rank), "WORLD_SIZE": "2", "GLOO_SOCKET_IFNAME": "wire"}
        variables |= {"MASTER_ADDR": two_hosts.addresses[0], "MASTER_PORT": "29500"}
        job.start(
            ["rankcheck", *job.check("gather", "impl")],
            env={**os.environ, **variables},
            preexec_fn=lambda rank=rank: two_hosts.enter(rank),
        )
    assert job.codes() == [0, 0], job.output(0)
