"""A job for SLURM or MPI runs on stand-ins, and never on the real scheduler."""

import sys
from pathlib import Path

import pytest

SIM = "--group=sim"
HEAD = "import os, socket, sys, time, torch, torch.distributed as dist\n"
JOIN = 'dist.init_process_group("gloo")\nrank = dist.get_rank()\n'


@pytest.mark.parametrize("starter", ["sbatch", "bash"])
def test_a_batch_file_runs_on_pretended_nodes(project, starter):
    source = """
    rank, world, local = (int(os.environ[f"SLURM_{x}"]) for x in ("PROCID", "NTASKS", "LOCALID"))
    torch.cuda.set_device(rank if "faulty" in sys.argv else local)
    dist.init_process_group("nccl", rank=rank, world_size=world)
    places = [None] * world
    dist.all_gather_object(places, (socket.gethostname(), os.environ["TMPDIR"]))
    assert places[0] == places[1] != places[2] and places[0][0] == os.environ["MASTER_ADDR"]
    """
    project.write("train.py", HEAD, source)
    Path("job.sh").write_text(
        "#!/bin/bash\n#SBATCH -N 2 --ntasks-per-node=2  # a comment\n#SBATCH --gres=gpu:a100:2\n"
        'export MASTER_ADDR=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)\n'
        'MASTER_PORT=1 srun --label python train.py "$@"\n'
    )
    sound = project.check(SIM, "--", starter, "job.sh")
    assert sound.returncode == 0 and sound.report["tried"]["nodes"]["min"] == 2, sound
    faulty = project.check(SIM, "--", starter, "job.sh", "faulty")
    assert faulty.failed == {"devices"} and "train.py:4" in faulty.stdout, faulty


def test_a_shell_that_resets_its_path_still_finds_srun(project):
    project.write("train.py", HEAD, 'os.environ["RANK"] = os.environ["SLURM_PROCID"]\n', JOIN)
    setting = "export PATH=/usr/local/bin:/usr/bin:/bin MASTER_ADDR=a MASTER_PORT=1 WORLD_SIZE=2"
    done = project.check(SIM, "--", "sh", "-c", f"{setting}; srun -n2 {sys.executable} train.py")
    assert done.returncode == 0, done


def test_a_schedulers_own_program_is_never_run(project):
    project.write("bin/sbatch", "#!/bin/sh\ntouch submitted\n")
    Path("bin/sbatch").chmod(0o755)
    project.write("job.sh", "echo ran here\n")
    done = project.check("--in-place", "--", "sh", "-c", "bin/sbatch job.sh; ls; exit 1")
    assert done.returncode == 2 and "ran here" in done.stderr and "submitted" not in done.stderr


@pytest.mark.parametrize("name", ["SLURM_PROCID", "OMPI_COMM_WORLD_RANK"])
def test_a_schedulers_variables_are_only_for_a_script_that_needs_them(project, name):
    project.write("train.py", HEAD, f"own = int(os.getenv('{name}'))\n", JOIN, "assert own == rank")
    assert project.check("train.py", SIM, "--cases=1").returncode == 0
    project.write("train.py", HEAD, JOIN, f"dist.barrier()\nassert '{name}' not in os.environ")
    assert project.check("train.py", SIM, "--cases=1").returncode == 0
