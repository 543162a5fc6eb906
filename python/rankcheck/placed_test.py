"""Where a sampler's world size and rank come from."""

import multiprocessing
import os
import pickle
from contextlib import contextmanager

import pytest
import torch.distributed as dist
from torch.testing._internal.distributed.fake_pg import FakeStore

from rankcheck import DistributedSampler, StratifiedBatchSampler

TORCHRUN = {"WORLD_SIZE": "4", "RANK": "3"}
SRUN = {"SLURM_STEP_NUM_TASKS": "4", "SLURM_NTASKS": "4", "SLURM_PROCID": "2"}
MPIRUN = {"OMPI_COMM_WORLD_SIZE": "5", "OMPI_COMM_WORLD_RANK": "1"}


@pytest.fixture(params=["sharded", "stratified"])
def make(request):
    if request.param == "sharded":
        return lambda **place: DistributedSampler(range(100), **place)
    return lambda **place: StratifiedBatchSampler([0, 1] * 50, 4, **place)


@pytest.fixture(autouse=True)
def launch(monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    return os.environ.update


@contextmanager
def group(world, rank):
    dist.init_process_group("fake", store=FakeStore(), world_size=world, rank=rank)
    try:
        yield
    finally:
        dist.destroy_process_group()


def assert_share(make, sampler, world, rank):
    due = list(make(num_replicas=world, rank=rank))
    assert (sampler.num_replicas, sampler.rank, len(sampler)) == (world, rank, len(due))
    assert list(sampler) == due


@pytest.mark.parametrize(
    ("variables", "given", "due"),
    [
        ({}, {}, (1, 0)),
        (TORCHRUN, {}, (4, 3)),
        (SRUN, {}, (4, 2)),
        (MPIRUN, {}, (5, 1)),
        ({"PMI_SIZE": "3", "PMI_RANK": "2"}, {}, (3, 2)),
        (SRUN | MPIRUN, {}, (5, 1)),
        (SRUN | MPIRUN | TORCHRUN, {}, (4, 3)),
        (SRUN | {"WORLD_SIZE": "4"}, {}, (4, 2)),
        (SRUN | {"SLURM_PTY_PORT": "1234"}, {}, (1, 0)),
        ({"SLURM_NTASKS": "4", "SLURM_PROCID": "0"}, {}, (1, 0)),
        ({"WORLD_SIZE": "", "RANK": ""}, {}, (1, 0)),
        ({"WORLD_SIZE": "1"}, {}, (1, 0)),
        (TORCHRUN, {"num_replicas": 1}, (1, 0)),
        (TORCHRUN, {"num_replicas": 5}, (5, 3)),
        (TORCHRUN, {"rank": 1}, (4, 1)),
        ({"RANK": "3"}, {"num_replicas": 4}, (4, 3)),
        ({"WORLD_SIZE": "4"}, {"rank": 3}, (4, 3)),
        ({"WORLD_SIZE": "many"}, {"num_replicas": 2, "rank": 1}, (2, 1)),
    ],
)
def test_a_launcher_fills_in_what_was_not_given(make, launch, variables, given, due):
    launch(variables)
    assert_share(make, make(**given), *due)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_process_reads_its_own_variables(make, launch):
    def child():
        launch(TORCHRUN)
        assert_share(make, sampler, 4, 3)

    sampler = make()
    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join()
    assert process.exitcode == 0


def test_a_launchers_ranks_share_out_the_samples(launch):
    samplers = []
    for rank in range(4):
        launch(WORLD_SIZE="4", RANK=str(rank))
        samplers.append(DistributedSampler(range(100)))
    assert sorted(index for sampler in samplers for index in sampler) == list(range(100))


@pytest.mark.parametrize(
    ("variables", "given", "cause"),
    [
        ({"WORLD_SIZE": "four", "RANK": "0"}, {}, "WORLD_SIZE is 'four'"),
        ({"WORLD_SIZE": "0", "RANK": "0"}, {}, "WORLD_SIZE is '0'"),
        ({"WORLD_SIZE": "4", "RANK": "-1"}, {}, "RANK is '-1'"),
        ({"WORLD_SIZE": "4", "RANK": "4"}, {}, "RANK is 4, but the world size is 4"),
        (TORCHRUN, {"num_replicas": 2}, "RANK is 3, but the world size is 2"),
    ],
)
def test_a_bad_variable_is_named(make, launch, variables, given, cause):
    launch(variables)
    with pytest.raises(ValueError, match=cause):
        make(**given)


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"WORLD_SIZE": "4"}, "WORLD_SIZE is set, but RANK is not"),
        (SRUN | {"WORLD_SIZE": "8"}, "WORLD_SIZE is set, but RANK is not"),
        ({"RANK": "0"}, "RANK is set, but WORLD_SIZE is not"),
    ],
)
def test_half_a_launch_is_refused_until_there_is_a_group(make, launch, variables, cause):
    launch(variables)
    sampler = make()
    for use in len, iter, type(sampler).state_dict:
        with pytest.raises(ValueError, match=cause):
            use(sampler)
    with group(4, 1):
        assert_share(make, sampler, 4, 1)


@pytest.mark.parametrize("variables", [{}, TORCHRUN])
def test_the_group_wins_even_if_it_comes_later(make, launch, variables):
    launch(variables)
    early, whole = make(), make(num_replicas=1)
    list(early)
    sent = pickle.dumps(early)
    with group(5, 2):
        assert early.state_dict() == make().state_dict()
        samplers = early, pickle.loads(sent), make()
        for sampler in samplers:
            assert_share(make, sampler, 5, 2)
        assert_share(make, whole, 1, 0)
    for sampler in samplers:
        assert_share(make, sampler, 5, 2)


def test_torchs_attributes_follow_the_group():
    sampler = DistributedSampler(range(10))
    assert (sampler.num_samples, sampler.total_size) == (10, 10)
    with group(4, 1):
        assert (sampler.num_samples, sampler.total_size) == (3, 12)


def test_an_assigned_rank_is_kept(make):
    sampler = make()
    sampler.num_replicas, sampler.rank = 3, 2
    with group(4, 1):
        assert_share(make, sampler, 3, 2)


def test_an_iterator_from_before_the_group_is_refused(make):
    sampler = make()
    unread, begun = iter(sampler), iter(sampler)
    next(begun)
    with group(4, 1):
        for items in unread, begun:
            with pytest.raises(RuntimeError, match=r"made for rank 0 of 1, .* rank 1 of 4"):
                list(items)


def test_an_iterator_goes_on_if_the_group_is_the_launchers(make, launch):
    launch(TORCHRUN)
    items = iter(make())
    first = next(items)
    with group(4, 3):
        assert [first, *items] == list(make())
