"""The ranks meet only where real ones would: by their addresses, their store and their time-out."""

import select
import socket

import pytest

SIM = "--group=sim"
HEAD = "import os, socket, sys, time, torch, torch.distributed as dist\n"
JOIN = 'dist.init_process_group("gloo")\nrank = dist.get_rank()\n'


@pytest.mark.parametrize(
    ("setting", "code"),
    [
        ('os.environ["MASTER_PORT"] = "2950" + os.environ["RANK"]', 1),
        ('os.environ["MASTER_ADDR"] = socket.gethostname()', 1),
        ('os.environ.update(MASTER_ADDR="localhost", MASTER_PORT="29500")', 0),
    ],
)
def test_ranks_that_name_different_addresses_never_meet(project, setting, code):
    project.write("train.py", HEAD, setting + "\n", JOIN)
    done = project.check("train.py", SIM, "--cases=1", "--fix=world=2", "--fix=nodes=2")
    assert done.returncode == code and ("never meet" in done.stdout) == bool(code), done


def test_children_that_name_different_ports_never_meet(project):
    source = """
    import torch.multiprocessing as mp

    def child(rank):
        dist.init_process_group("gloo", f"tcp://localhost:{1 + rank}", rank=rank, world_size=2)

    if __name__ == "__main__":
        mp.spawn(child, nprocs=2)
    """
    project.write("train.py", HEAD, source)
    done = project.check("train.py", SIM)
    assert "never meet" in done.stdout and "localhost:1" in done.stdout, done
    assert done.returncode == 1 and "localhost:2" in done.stdout


def test_a_port_that_another_program_has_is_no_obstacle(project):
    project.write("train.py", HEAD, JOIN)
    with socket.create_server(("127.0.0.1", 0)) as other:
        flags = [f"--master-port={other.getsockname()[1]}", "--master-addr=127.0.0.1"]
        done = project.check("--", "torchrun", "--nproc-per-node=2", *flags, "train.py")
        assert done.returncode == 0 and not select.select([other], [], [], 0)[0], done


def test_torchruns_store_is_there(project):
    source = """
    store = dist.TCPStore(os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]))
    store.set(os.environ["RANK"], "here")
    assert store.get("1") == store.get("0") == b"here"
    """
    project.write("train.py", HEAD, source, JOIN)
    assert project.check("train.py", "--cases=1").returncode == 0


@pytest.mark.parametrize(("seconds", "code"), [(1, 1), (60, 0)])
def test_a_scripts_own_timeout_holds(project, seconds, code):
    source = f"""
    import datetime
    dist.init_process_group("gloo", timeout=datetime.timedelta(seconds={seconds}))
    time.sleep(3 * (dist.get_rank() == 0))
    dist.barrier()
    """
    project.write("train.py", HEAD, source)
    done = project.check("train.py", "--cases=1")
    assert done.returncode == code and ("own time-out of 1 s" in done.stdout) == bool(code), done
