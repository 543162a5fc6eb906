"""Unusual ways to train and evaluate, which the observers must still make sense of."""

import pytest


@pytest.mark.parametrize(("seed", "failed"), [("0", {"data-sharded"}), ("dist.get_rank()", set())])
def test_two_ranks_that_shard_weights_and_have_no_optimizer_must_shard_data(project, seed, failed):
    source = f"""
    import torch, torch.distributed as dist
    from torch.distributed.fsdp import fully_shard
    dist.init_process_group("gloo")
    torch.manual_seed(0)
    model = fully_shard(torch.nn.Linear(4, 4), mesh=dist.init_device_mesh("cpu", (2,)))
    torch.manual_seed({seed})
    for step in range(4):
        model.zero_grad()
        model(torch.randn(3, 4)).square().mean().backward()
        with torch.no_grad():
            for each in model.parameters():
                each -= 0.1 * each.grad
    """
    project.write("by_hand.py", source)
    done = project.check("by_hand.py", "--fix=world=2", "--group=sim")
    assert done.failed == failed and done.returncode == len(failed), done


@pytest.mark.parametrize(
    ("then", "failed"), [("reset_parameters", set()), ("train", {"completes"})]
)
def test_weights_that_are_never_initialised_are_finite_and_differ(project, then, failed):
    source = f"""
    import torch, torch.distributed as dist
    dist.init_process_group("gloo")
    torch.manual_seed(0)
    [torch.full((64, 64), torch.nan) for _ in range(8)]
    model = torch.nn.Linear(64, 64, device="meta").to_empty(device="cpu")
    model.{then}()
    dist.broadcast(first := model.weight.detach().clone(), 0)
    assert first.isfinite().all() and first.abs().min() > 0, "left over"
    assert first.equal(model.weight), "apart"
    """
    project.write("train.py", source)
    done = project.check("train.py", "--fix=world=2", "--group=sim")
    assert done.failed == failed and "AssertionError: left over" not in done.stdout, done
    assert ("apart" in done.stdout) == bool(failed)


TRAINS = """
import os, time, torch, torch.distributed as dist
dist.init_process_group("gloo")
torch.manual_seed(0)
rank, rate, data = dist.get_rank(), 0.01, torch.randn(64, 4)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))

class Own(torch.utils.data.Sampler):
    def __init__(self, **settings):
        vars(self).update(settings, epoch=0)
    def __iter__(self):
        order = torch.randperm(64, generator=torch.Generator().manual_seed(self.epoch))
        return iter(order[rank::2].tolist())

def train(sampler, counts=True):
    optimizer = torch.optim.SGD(model.parameters(), lr=rate)
    for epoch in range(2):
        sampler.epoch = epoch * counts
        for x in torch.utils.data.DataLoader(data, 8, sampler=sampler):
            optimizer.zero_grad()
            model(x).square().mean().backward()
            optimizer.step()
"""
ALONE = "--fix=world=2", "--fix=nodes=1", "--group=sim", "--cases=1"


@pytest.mark.parametrize(
    ("call", "code"),
    [("train(Own())", 0), ("train(Own(), False)", 1), ("train(Own(do_shuffle=False), False)", 3)],
)
def test_a_sampler_of_its_own_that_counts_epochs_must_reshuffle(project, call, code):
    project.write("train.py", TRAINS, call)
    unchecked = "--contract=unchecked=matches-one-process"
    done = project.check("train.py", *ALONE, unchecked, "--require=reshuffles")
    assert done.returncode == code and done.failed <= {"reshuffles"}, done


@pytest.mark.parametrize(
    ("then", "failed"),
    [
        ("pass", set()),
        ("rate = 0.1", {"files-ordered"}),
        ("version = 1", {"files-ordered"}),
    ],
)
def test_a_look_for_a_new_folder_fails_only_if_the_training_depends_on_it(project, then, failed):
    source = f"""
    version = 0
    if rank == 0:
        os.makedirs("out", exist_ok=True)
    elif os.path.isdir("out"):
        earlier = os.listdir("out")
        {then}
    open(f"log-{{time.time_ns()}}-rank{{rank}}-version{{version}}", "w").close()
    train(Own())
    """
    project.write("train.py", TRAINS, source)
    unchecked = "--contract=unchecked=matches-one-process,replicas-agree"
    done = project.check("train.py", *ALONE, unchecked)
    assert done.failed == failed and (failed or "showed no harm" in done.stdout), done


FORCES = """
import os, torch, torch.distributed as dist
from torch.utils.data import DataLoader, DistributedSampler
dist.init_process_group("gloo")
torch.manual_seed(0)

class Field(torch.nn.Sequential):
    def forward(self, x):
        energy = super().forward(x.requires_grad_()).sum()
        return energy + torch.autograd.grad(energy, x, create_graph=True)[0].square().sum()

field = Field(torch.nn.Linear(4, 8), torch.nn.Tanh(), torch.nn.Linear(8, 1))
model = torch.nn.parallel.DistributedDataParallel(field)
optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
sets = torch.randn(32, 4), torch.randn(48, 4)
training, validation = (DataLoader(x, 4, sampler=DistributedSampler(x)) for x in sets)
for epoch in range(3):
    training.sampler.set_epoch({epoch})
    for x in training:
        optimizer.zero_grad()
        model(x).backward()
        optimizer.step()
    field.requires_grad_({learns})
    total = sum(field(x).detach() for x in validation)
    field.requires_grad_(True)
    {reduction}
    if dist.get_rank() == 0:
        print("validation", total.item())
"""


@pytest.mark.parametrize(
    ("change", "failed"),
    [
        ({}, set()),
        ({"learns": True}, set()),
        ({"epoch": 0}, {"reshuffles"}),
        ({"reduction": ""}, {"metrics-match"}),
    ],
)
def test_an_evaluation_that_takes_gradients_is_no_training(project, change, failed):
    parts = {"epoch": "epoch", "learns": False, "reduction": "dist.all_reduce(total)"}
    project.write("train.py", FORCES.format(**parts | change))
    done = project.check("train.py", *ALONE)
    assert done.failed == failed and done.report["saw"]["steps"] == 12, done.stdout


@pytest.mark.parametrize("is_reduced", [False, True])
def test_a_progress_bar_that_comes_by_chance_moves_no_metric(project, is_reduced):
    """Here the last digits of the other rank's total stand for the bar's clock."""
    reduction = (
        "dist.all_reduce(clock := total * dist.get_rank()); "
        + "dist.all_reduce(total); " * is_reduced
        + "print('\\r' + ' '.join(bin(hash(clock.item()))).replace('1', '#').replace('0', '-'), "
        "'6/6', end='', flush=True)"
    )
    project.write("train.py", FORCES.format(epoch="epoch", learns=False, reduction=reduction))
    done = project.check("train.py", *ALONE, "--require=metrics-match")
    assert done.returncode == (not is_reduced) and done.failed <= {"metrics-match"}, done


@pytest.mark.parametrize(("seed", "failed"), [("0", set()), ("rank", {"data-sharded"})])
def test_a_data_set_that_shuffles_itself_needs_one_seed(project, seed, failed):
    source = f"""
    data = data[torch.randperm(64, generator=torch.Generator().manual_seed({seed}))]
    train(torch.utils.data.DistributedSampler(data))
    """
    project.write("train.py", TRAINS, source)
    done = project.check("train.py", *ALONE, "--contract=unchecked=matches-one-process")
    assert done.failed == failed and (failed or done.report["runs"] == 1), done


@pytest.mark.parametrize(("seed", "failed"), [("0", set()), ("rank", {"data-sharded"})])
def test_a_loader_is_one_though_a_library_starts_it_from_two_lines(project, seed, failed):
    source = f"""
    plain = torch.utils.data.DataLoader
    torch.utils.data.DataLoader = lambda *args, **kwargs: bars.shown(plain(*args, **kwargs), rank)
    data = data + rank  # as if it were augmented
    train(torch.utils.data.DistributedSampler(data, seed={seed}))
    """
    bars = """
    def shown(loader, is_hidden):
        if is_hidden:
            yield from loader
        else:
            yield from loader
    """
    project.write("../site-packages/bars.py", bars)
    start = "import sys; sys.path.append('../site-packages'); import bars\n"
    project.write("train.py", start, TRAINS, source)
    done = project.check("train.py", *ALONE, "--contract=unchecked=matches-one-process")
    assert done.failed == failed, done


def test_a_pipeline_tries_its_stages_on_zeros(project):
    source = """
    import torch, torch.distributed as dist
    from torch.distributed.pipelining import PipelineStage, ScheduleGPipe
    dist.init_process_group("gloo")
    rank, layer, seen = dist.get_rank(), torch.nn.Linear(64, 64), []
    layer.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].detach().clone()))
    plain = torch.empty_strided
    torch.empty_strided = lambda *args, **kwargs: plain(*args, **kwargs).fill_(torch.nan)
    stage = PipelineStage(layer, rank, 2, torch.device("cpu"))
    schedule = ScheduleGPipe(stage, 2, torch.nn.functional.mse_loss)
    schedule.step(target=torch.ones(4, 64)) if rank else schedule.step(torch.ones(4, 64))
    assert len(seen) == 3 and all(each.isfinite().all() for each in seen)
    """
    project.write("train.py", source)
    assert (done := project.check("train.py", *ALONE)).failed == set(), done.stdout
