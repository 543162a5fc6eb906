"""Scripts on NCCL: which calls order uses of files, and how groups are made."""

import pytest

START = """
import datetime, os
import torch, torch.distributed as dist

rank = int(os.environ["LOCAL_RANK"])
gpu = torch.device("cuda", rank)
torch.cuda.set_device(gpu)
"""
CONNECTED = """
dist.init_process_group("nccl")
flag, model = torch.zeros(1, device=gpu), torch.nn.Linear(1, 1).cuda()
group = dist.new_group()
dist.all_reduce(flag)
dist.send(flag, 1) if rank == 0 else dist.recv(flag, 0)
"""
FLAGS = ("--fix=nodes=1", "--cases=1", "--device=cuda")


def check(project, *parts, world=2, group="sim"):
    project.write("train.py", START, *parts)
    return project.check("train.py", f"--fix=world={world}", f"--group={group}", *FLAGS)


def save_and_load(call, name="best.pt"):
    return f"if rank == 0: torch.save(1, '{name}')\n{call}\ntorch.load('{name}')\n"


ORDERING = [
    "dist.barrier()",
    "dist.barrier(async_op=True).wait()",
    "dist.all_reduce(flag); flag.item()",
    "dist.all_reduce(flag); (flag + 1).cpu()",
    "dist.all_reduce(flag); print(flag)",
    "dist.all_reduce(flag); assert not flag",
    "dist.all_reduce(flag); torch.ones(1).cuda()",
    "dist.all_reduce(flag); torch.cuda.current_stream().synchronize()",
    "dist.all_reduce(flag, async_op=True); torch.cuda.synchronize()",
    "dist.all_reduce(flag, async_op=True).wait(datetime.timedelta(seconds=60))",
    "work = dist.all_reduce(flag, async_op=True)\nwhile not work.is_completed(): pass",
    "dist.broadcast_object_list(['done'], 0)",
    "dist.all_gather_object([0, 0], rank)",
    "dist.send(flag, 1) if rank == 0 else (dist.recv(flag, 0), flag.tolist())",
    "dist.all_reduce(flag, group=group)",
    "ddp = torch.nn.parallel.DistributedDataParallel(model)",
    "dist.all_reduce(flag); dist.destroy_process_group()",
]


def test_a_call_that_the_host_waits_for_orders_files(project):
    uses = (save_and_load(call, f"{number}.pt") for number, call in enumerate(ORDERING))
    done = check(project, CONNECTED, *uses)
    assert done.returncode == 0 and not done.report["warnings"], done.stdout


def test_under_a_blocking_wait_every_call_does(project):
    blocking = "os.environ['TORCH_NCCL_BLOCKING_WAIT'] = '1'"
    done = check(project, blocking, CONNECTED, save_and_load("dist.all_reduce(flag)"))
    assert done.returncode == 0 and not done.report["warnings"], done.stdout


def test_the_order_passes_through_a_gpu_whose_host_has_not_waited(project):
    relay = """
    dist.init_process_group("nccl")
    flag = torch.zeros(1, device=gpu)
    def relay():
        if rank > 0: dist.recv(flag, rank - 1)
        if rank < 2: dist.send(flag, rank + 1)
    relay()
    if rank == 0: torch.save(1, "best.pt")
    relay()
    if rank == 2: flag.item(), torch.load("best.pt")
    """
    done = check(project, relay, world=3)
    assert done.returncode == 0 and not done.report["warnings"], done.stdout


@pytest.mark.parametrize(
    "call",
    [
        "dist.all_reduce(flag, async_op=True).wait()",
        "flag.item(); dist.broadcast(flag, 0); dist.all_reduce(flag)",
        "dist.send(flag, 1) if rank == 0 else dist.recv(flag, 0)",
    ],
)
def test_one_that_is_only_queued_does_not(project, call):
    done = check(project, CONNECTED, save_and_load(call), group="both")
    assert done.failed == {"files-ordered"} and "only queue kernels" in done.stdout, done.stdout
    assert "on Gloo:" not in done.stdout


def test_a_race_across_the_calls_of_ddp_only_warns(project):
    step = "ddp(flag).sum().backward()\n"
    warm = "ddp = torch.nn.parallel.DistributedDataParallel(model)\n" + 2 * step
    done = check(project, CONNECTED, warm, save_and_load(step))
    assert done.returncode == 0 and "best.pt" in done.report["warnings"][0], done.stdout


def test_what_a_rank_computes_while_it_runs_ahead_is_no_evidence(project):
    harmless = """
    total = torch.ones(1, device=gpu)
    if rank == 0: torch.save(1, "best.pt")
    dist.all_reduce(total)
    mean = total / 2
    if rank == 1: os.path.exists("best.pt")
    assert mean.item() == 1
    """
    done = check(project, CONNECTED, harmless)
    assert done.returncode == 0 and "showed no harm" in done.report["warnings"][0], done.stdout
    harmful = harmless.replace("os.path.exists", "assert os.path.exists")
    assert check(project, CONNECTED, harmful).failed == {"files-ordered"}


def test_groups_have_what_libraries_ask_of_nccl(project):
    script = """
    from torch.distributed.device_mesh import init_device_mesh

    assert dist.is_nccl_available()
    options = dist.ProcessGroupNCCL.Options(is_high_priority_stream=True)
    options.config.max_ctas = 8
    dist.init_process_group("nccl", device_id=gpu, pg_options=options)
    backend = dist.group.WORLD._get_backend(gpu)
    assert backend.supports_splitting and backend.options.config.max_ctas == 8

    mesh = init_device_mesh("cuda", (2, 2), mesh_dim_names=("dp", "tp"))
    assert backend.comm_split_count() == 2 and mesh["tp"].get_group().bound_device_id == gpu
    own = dist.split_group(mesh["dp"].get_group(), [[1, 0]], pg_options=options)
    own.set_timeout(datetime.timedelta(seconds=90))
    assert own._get_backend(gpu).options._timeout.seconds == 90
    first = torch.tensor([rank], device=gpu)
    dist.broadcast(first, group=own, group_src=0)
    assert first.item() == 2 + rank % 2
    """
    done = check(project, script, world=4)
    assert done.returncode == 0 and not done.report["warnings"], done.stdout


@pytest.mark.parametrize(("first", "code"), [("pass", 0), ("torch.cuda.init()", 1)])
def test_a_device_id_alone_leaves_the_current_gpu_to_the_mesh(project, first, code):
    source = f"""
    import os, torch, torch.distributed as dist
    {first}
    dist.init_process_group("nccl", device_id=torch.device("cuda", int(os.environ["LOCAL_RANK"])))
    dist.device_mesh.init_device_mesh("cuda", (2,))
    dist.all_reduce(torch.ones(1, device="cuda"))
    """
    project.write("train.py", source)
    assert project.check("train.py", "--fix=world=2", "--group=sim").returncode == code


def test_a_callback_on_nccls_future_runs_at_once(project):
    source = """
    import os, torch, torch.distributed as dist
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("nccl")
    total, seen = torch.ones(1, device="cuda"), []
    dist.all_reduce(total, async_op=True).get_future().then(lambda _: seen.append(total * 2))
    assert seen[0].item() == 4
    """
    project.write("train.py", source)
    done = project.check("train.py", "--fix=world=2", "--fix=nodes=1")
    assert done.returncode == 0 and done.report["cases"]["gloo"] == 1, done


def test_a_batch_stays_on_a_gpu_that_is_not_the_current_one(project):
    source = """
    import os, torch, torch.distributed as dist
    gpu = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("nccl", device_id=gpu)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1).to(gpu))
    optimizer, data = torch.optim.SGD(model.parameters(), lr=0.1), torch.randn(16, 4).to(gpu)
    sampler = torch.utils.data.DistributedSampler(data)
    for x in torch.utils.data.DataLoader(data, 2, sampler=sampler):
        optimizer.zero_grad()
        model(x).square().mean().backward()
        optimizer.step()
    """
    project.write("train.py", source)
    flags = "--fix=world=2", "--cases=1", "--group=sim", "--require=matches-one-process"
    assert (done := project.check("train.py", *flags)).returncode == 0, done
