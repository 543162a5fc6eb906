"""A script is checked as it is really launched, and its ranks start as they really would."""

import os
import shlex
import sys

import pytest
import rankcheck
from rankcheck._bench import served

SIM = "--group=sim"
HEAD = "import os, socket, sys, time, torch, torch.distributed as dist\n"
JOIN = 'dist.init_process_group("gloo")\nrank = dist.get_rank()\n'
TRAIN = """
def train(is_faulty=False):
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(3):
        (model.module if is_faulty else model)(torch.randn(2, 4)).sum().backward()
        optimizer.step()
"""
CHILD = """
import torch.multiprocessing as mp

def child(rank, world, *more):
    dist.init_process_group("gloo", init_method="tcp://localhost:1", rank=rank, world_size=world)
    work(rank, *more)
    dist.destroy_process_group()
"""
TORCHRUN = "torchrun --rdzv-backend=c10d --rdzv-endpoint=127.0.0.1:0 --local-addr=127.0.0.1"


def test_a_shell_file_is_contained_and_its_fault_replays(project):
    project.write("code/train.py", HEAD, TRAIN, JOIN, 'train(os.environ["BAD"] == "yes")')
    project.write("logs/old.txt", "mine")
    project.write(
        "launch.sh",
        f"""
        set -eu
        export BAD=$1 PYTHONPATH=elsewhere HF_TOKEN=hf_0123456789
        rm -r logs && mkdir logs && cd code
        ranks=$(python -c 'import os; assert os.environ["PYTHONPATH"] == "elsewhere"; print(3)')
        {TORCHRUN} --nproc-per-node $ranks train.py 2>&1 | tee ../logs/out.txt
        """,
    )
    sound = project.check("--", "bash", "launch.sh", "no")
    assert sound.returncode == 0 and sound.report["tried"]["world"] == {"min": 3, "max": 3}, sound
    assert sound.report["cases"] == {"sim": 1, "gloo": 1} and sound.report["saw"]["steps"] == 3
    faulty = project.check(SIM, "--", "bash", "launch.sh", "yes")
    assert faulty.failed == {"replicas-agree"} and "code/train.py:8" in faulty.stdout, faulty
    assert os.listdir("logs") == ["old.txt"]
    (replay,) = (each["replay"] for each in faulty.report["properties"] if "replay" in each)
    assert served.run("replay", SIM, *shlex.split(replay)[2:]).returncode == 1


@pytest.mark.parametrize("method", ["spawn", "fork", "forkserver"])
def test_children_are_ranks_and_their_errors_keep_their_lines(project, method):
    source = f"""
    def work(rank):
        dist.barrier()
        if rank == 1 and sys.argv[1:]:
            raise KeyError("of a child")
        torch.manual_seed(rank)
        train()

    if __name__ == "__main__":
        children = [mp.get_context("{method}").Process(target=child, args=(r, 2)) for r in (0, 1)]
        [each.start() for each in children], [each.join() for each in children]
    """
    project.write("train.py", HEAD, TRAIN, CHILD, source)
    sound = project.check("train.py", SIM)
    assert sound.returncode == 0 and sound.report["saw"]["steps"] == 3, sound
    faulty = project.check("train.py", SIM, "--", "faulty")
    assert "rank 1 raised KeyError" in faulty.stdout and "train.py:20" in faulty.stdout, faulty


@pytest.mark.parametrize(("first", "failed"), [("import torch", {"data-sharded"}), ("", set())])
def test_forks_share_a_generator_only_if_their_parent_has_imported_it(project, first, failed):
    project.write("work.py", HEAD, TRAIN, CHILD, "work = lambda rank: train()")
    source = """
    import multiprocessing

    def start(rank):
        import work
        work.child(rank, 2)

    for rank in (0, 1):
        multiprocessing.get_context("fork").Process(target=start, args=(rank,)).start()
    """
    project.write("train.py", first, source)
    done = project.check("train.py", SIM)
    assert done.failed == failed and done.report["saw"]["steps"] == 3, done


def test_a_spawned_child_imports_the_main_file_anew(project):
    main = """
    work = lambda rank: train()
    if __name__ == "__main__":
        torch.manual_seed(0)
        mp.spawn(child, args=(2,), nprocs=2)
    """
    project.write("train.py", HEAD, TRAIN, CHILD, main)
    assert project.check("train.py", SIM).returncode == 0
    project.write("train.py", HEAD, "torch.manual_seed(0)", TRAIN, CHILD, main)
    assert project.check("train.py", SIM).failed == {"data-sharded"}


def test_a_parent_feeds_its_children_and_its_own_error_counts(project):
    source = """
    def work(rank, queue):
        dist.all_reduce(torch.tensor(queue.get()))

    if __name__ == "__main__":
        queue = mp.get_context("spawn").Queue()
        context = mp.spawn(child, args=(2, queue), nprocs=2, join=False)
        queue.put(1.0), queue.put(2.0)
        while not context.join():
            pass
        [open(name) for name in sys.argv[1:]]
    """
    project.write("train.py", HEAD, CHILD, source)
    assert project.check("train.py", SIM).returncode == 0
    faulty = project.check("train.py", SIM, "--", "result.pt")
    assert "the command raised FileNotFoundError, at train.py:19" in faulty.stdout, faulty


def test_a_script_that_starts_itself_again_is_rank_zero(project):
    source = """
    import subprocess
    others = []
    if "PLACE" not in os.environ:
        others = [subprocess.Popen([sys.executable, *sys.argv], env={**os.environ, "PLACE": "1"})]
    rank = int(os.environ.get("PLACE", 0))
    dist.init_process_group("gloo", init_method="file:///tmp/meet", rank=rank, world_size=2)
    train("faulty" in sys.argv)
    assert all(each.wait() == 0 for each in others)
    """
    project.write("train.py", HEAD, TRAIN, source)
    assert project.check("--", "python", "train.py").returncode == 0
    assert project.check(SIM, "--", "python", "train.py", "faulty").failed == {"replicas-agree"}


def test_one_rank_for_each_gpu_is_tried_on_several(project):
    source = """
    work = lambda rank: train()
    if __name__ == "__main__":
        gpus = torch.cuda.device_count()
        mp.spawn(child, args=(gpus,), nprocs=gpus)
    """
    project.write("train.py", HEAD, TRAIN, CHILD, source)
    done = project.check("train.py", SIM)
    assert done.returncode == 0 and done.report["tried"]["world"] == {"min": 2, "max": 7}, done


def test_one_that_refuses_three_gpus_is_still_held_to_one_process(project):
    source = """
    work = lambda rank: train(False)
    if __name__ == "__main__":
        gpus = torch.cuda.device_count()
        assert 4 % gpus == 0
        mp.spawn(child, args=(gpus,), nprocs=gpus)
    """
    project.write("train.py", HEAD, TRAIN, CHILD, source)
    done = project.check("train.py", SIM, "--require=matches-one-process")
    assert done.returncode == 0, done


@pytest.mark.parametrize(("second", "code"), [(1, 0), (0, 1)])
def test_a_spawned_rank_sees_the_gpus_that_its_parent_was_given(project, second, code):
    source = """
    def own(_, rank):
        assert torch.cuda.device_count() == 1
        dist.init_process_group("nccl", "tcp://localhost:1", rank=rank, world_size=2)
        dist.all_reduce(torch.ones(1, device="cuda:0"))

    if __name__ == "__main__":
        torch.multiprocessing.spawn(own, args=(int(sys.argv[1]),))
    """
    project.write("train.py", HEAD, source)
    start = "CUDA_VISIBLE_DEVICES={} python train.py {}".format
    done = project.check(SIM, "--", "bash", "-c", f"{start(0, 0)} & {start(second, 1)}; wait $!")
    assert done.returncode == code, done


def test_a_node_has_as_many_gpus_as_a_command_names(project):
    source = """
    work = lambda rank: (dist.barrier(), 1 / (torch.cuda.device_count() == 3))
    if __name__ == "__main__":
        assert torch.cuda.device_count() >= 3
        mp.spawn(child, args=(3,), nprocs=3)
    """
    project.write("train.py", HEAD, CHILD, source)
    done = project.check("train.py", SIM)
    assert done.returncode == 0 and not done.report["warnings"], done


def test_a_shell_counts_gpus_with_nvidia_smi(project):
    project.write("train.py", HEAD, JOIN, "assert dist.get_world_size() != 3 or rank")
    command = f"{TORCHRUN} --nproc-per-node $(nvidia-smi -L | wc -l) train.py"
    done = project.check(SIM, "--fail-fast", "--", "sh", "-c", command)
    assert done.failed == {"completes"} and "smallest case: 3 ranks" in done.stdout, done


def test_groups_that_follow_each_other_are_all_judged(project):
    source = """
    def work(rank, stage):
        if stage == 0 and rank == 0:
            open("between", "w").write("ready")
        if stage == 1:
            assert open("between").read() == "ready"
        train(stage == 1 and "faulty" in sys.argv)

    if __name__ == "__main__":
        for stage, world in enumerate([2, 3 if "larger" in sys.argv else 2]):
            mp.spawn(child, args=(world, stage), nprocs=world)
    """
    project.write("train.py", HEAD, TRAIN, CHILD, source)
    sound = project.check("train.py", SIM)
    assert sound.returncode == 0 and sound.report["saw"]["steps"] == 6, sound
    assert sound.report["runs"] == 1 and not sound.report["warnings"]
    assert project.check("train.py", SIM, "--", "faulty").failed == {"replicas-agree"}
    larger = project.check("train.py", SIM, "--", "larger", "faulty")
    assert larger.failed == {"replicas-agree"} and "smallest case: 3 ranks" in larger.stdout, larger


def test_a_pools_workers_may_be_ranks(project):
    source = """
    work = lambda rank: train()
    if __name__ == "__main__":
        with mp.get_context("spawn").Pool(2) as pool:
            pool.starmap(child, [(0, 2), (1, 2)], chunksize=1)
    """
    project.write("train.py", HEAD, TRAIN, CHILD, source)
    done = project.check("train.py", SIM)
    assert done.returncode == 0 and "__main__" not in done.stdout, done


def test_ranks_that_meet_on_one_gpu_fail_though_gloo_passes_them(project):
    source = 'dist.init_process_group("nccl")\ndist.all_reduce(torch.ones(1).cuda())'
    project.write("train.py", HEAD, source)
    assert project.check("train.py", "--cases=1").failed == {"devices"}


def test_a_rank_that_fails_before_it_joins_is_blamed(project):
    project.write("train.py", HEAD, 'assert os.environ["RANK"] == "0"\n', JOIN)
    done = project.check(SIM, "--", *TORCHRUN.split(), "--nproc-per-node=2", "train.py")
    assert "rank 1 raised AssertionError" in done.stdout and "train.py:2" in done.stdout, done


def test_a_race_before_the_group_is_made_is_shown(project):
    source = """
    if not os.path.exists("out"):
        os.makedirs("out")
    """
    project.write("train.py", HEAD, source, JOIN)
    command = [SIM, "--", *TORCHRUN.split(), "--nproc-per-node=2", "train.py"]
    assert "files-ordered" in project.check(*command).failed


LAUNCHES_A_NODE = """
def work(rank):
    open(f"out/{{rank}}.txt", "w").write(open(f"out/node{{rank // {each}}}.txt").read())

if __name__ == "__main__":
    node = int(sys.argv[1])
    time.sleep(node / 5)  # so that it does not strike by chance
    if not os.path.exists("out"):
        os.makedirs("out", exist_ok={is_sound})
    with open(f"out/node{{node}}.txt", "w") as file:
        file.write("settings")
    ranks = range(node * {each}, (node + 1) * {each})
    start = mp.get_context("{method}").Process
    children = [start(target=child, args=(rank, 2 * {each})) for rank in ranks]
    [each.start() for each in children], [each.join() for each in children]
"""


@pytest.mark.parametrize("method, each", [("spawn", 1), ("fork", 2)])
@pytest.mark.parametrize("is_sound", [True, False])
def test_launchers_race_with_each_other_and_not_with_their_ranks(project, method, each, is_sound):
    source = LAUNCHES_A_NODE.format(method=method, each=each, is_sound=is_sound)
    project.write("train.py", HEAD, CHILD, source)
    done = project.check(SIM, "--", "sh", "-c", "python train.py 0 & python train.py 1; wait")
    assert done.failed == (set() if is_sound else {"files-ordered"}), done
    assert not done.report["warnings"]
    assert is_sound or "makes out at train.py:17, in its launcher" in done.stdout, done


def test_launchers_are_known_again_in_a_restart_that_starts_them_in_another_order(project):
    saves = """
    def work(rank):
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        if "again" in sys.argv:
            model.load_state_dict(torch.load("out/model.pt"))
        for _ in range(3):
            model(torch.ones(2, 4)).sum().backward()
            optimizer.step()
            if rank == 0:
                torch.save(model.module.state_dict(), "out/model.pt")
    """
    launches = LAUNCHES_A_NODE.format(method="fork", each=1, is_sound=False)
    project.write("train.py", HEAD, CHILD, saves, launches[launches.index("if __name__") :])
    project.write(
        "launch.sh",
        """
        nodes=$([ $# = 0 ] && echo 0 1 || echo 1 0)
        for node in $nodes; do python train.py $node "$@" & sleep 0.1; done
        wait
        """,
    )
    done = project.check(SIM, "--resume-with=again", "--", "sh", "launch.sh")
    assert done.failed == {"resumes", "files-ordered"}, done


def test_a_job_that_chooses_gloo_beside_gpus_is_not_warned_of_nccl(project):
    project.write("train.py", HEAD, JOIN, "dist.all_reduce(torch.ones(1))")
    done = project.check("train.py", SIM, "--cases=1", "--device=cuda")
    assert done.returncode == 0 and not done.report["warnings"], done


def test_a_rank_may_replace_itself_and_its_spawned_workers_get_the_settings(project):
    source = """
    LENGTH = 1000

    class Data(torch.utils.data.Dataset):
        __len__ = lambda self: 2
        __getitem__ = lambda self, index: LENGTH

    if __name__ == "__main__":
        if not sys.argv[1:]:
            os.execv(sys.executable, [sys.executable, *sys.argv, "again"])
        dist.init_process_group("gloo")
        dist.barrier()
        loader = torch.utils.data.DataLoader(Data(), num_workers=1, multiprocessing_context="spawn")
        assert [*loader] == [4, 4]
    """
    project.write("train.py", HEAD, source)
    done = project.check("train.py", "--cases=1", "--set=LENGTH=4")
    assert done.returncode == 0, done


@pytest.mark.parametrize(
    ("command", "code", "words"),
    [
        (["no-such-launcher"], 2, "cannot run no-such-launcher"),
        (["sh", "-c", "echo no data >&2; exit 4"], 2, "exit(4) before it makes a process group"),
        (["python", "-c", "import absent"], 2, "No module named 'absent'"),
        (["python", "-c", "print(1)"], 3, "no process group"),
        (["env", "RANK=0", "WORLD_SIZE=900", "python", "train.py", "-n", "900"], 2, "would fit"),
    ],
)
def test_a_command_that_cannot_be_checked_says_why(project, command, code, words):
    project.write("train.py", HEAD, 'os.environ.update(MASTER_ADDR="a", MASTER_PORT="1")\n', JOIN)
    done = project.check("--", *command)
    assert done.returncode == code and words in done.stdout + done.stderr, done


def test_a_command_comes_from_the_configuration_and_from_python(project):
    project.write("train.py", HEAD, TRAIN, "is_faulty = False\n", JOIN, "train(is_faulty)")
    command = [sys.executable, "-m", "torch.distributed.run", *TORCHRUN.split()[1:]]
    command += ["--nproc-per-node=2", "train.py"]
    settings = "group = 'sim'\nbudget = 200\nset = { is_faulty = true }\n"
    project.write("rankcheck.toml", f"[[check]]\ncommand = {command}\n{settings}")
    assert project.check().failed == {"replicas-agree"}
    with pytest.raises(AssertionError, match="never reduced"):
        rankcheck.check("script", command=command, set={"is_faulty": True}, budget=200, group="sim")
