import copy
import json
import pickle
import random
import sys
import threading
from collections import Counter
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from rankcheck import DistributedSampler, StratifiedBatchSampler

ORDERS = ["python", "torch", "indexed"]
LABELS = [0] * 40 + [1] * 9 + [2] * 14


def vectors(name):
    cases = json.loads((Path(__file__).parents[2] / "impl/vectors" / name).read_text())["cases"]
    assert len(cases) >= 30
    return cases


def in_epoch(sampler, epoch):
    sampler.set_epoch(epoch)
    return sampler


@pytest.fixture(params=["sharded", "stratified"])
def make(request):
    if request.param == "sharded":
        return lambda **more: DistributedSampler(range(63), 2, 1, **more)
    return lambda **more: StratifiedBatchSampler(LABELS, 4, num_replicas=2, rank=1, **more)


def test_sharded_vectors():
    for case in vectors("sharded.json"):
        for rank, due in enumerate(case["ranks"]):
            options = {key: case[key] for key in ("shuffle", "seed", "drop_last", "order")}
            sampler = DistributedSampler(range(case["size"]), case["world"], rank, **options)
            assert list(in_epoch(sampler, case["epoch"])) == due
            assert len(sampler) == len(due)


def test_stratified_vectors():
    for case in vectors("stratified.json"):
        for rank, due in enumerate(case["ranks"]):
            arguments = [case[key] for key in ("labels", "batch_size", "strategy", "world")]
            sampler = StratifiedBatchSampler(*arguments, rank, case["seed"], epoch_length="ignite")
            assert list(in_epoch(sampler, case["epoch"])) == due
            assert len(sampler) == len(due)


@pytest.mark.parametrize("seed", [0, -5, 2**32 + 1, 2**64 - 4])
@pytest.mark.parametrize("size", [0, 1, 2, 7, 4097, 70_001])
def test_matches_torch_and_python_live(size, seed):
    for drop_last in False, True:
        arguments = range(size), 3, 2, True, seed, drop_last
        theirs = in_epoch(torch.utils.data.DistributedSampler(*arguments), 3)
        ours = in_epoch(DistributedSampler(*arguments, order="torch"), 3)
        assert list(ours) == list(theirs)
        assert (ours.num_samples, ours.total_size) == (theirs.num_samples, theirs.total_size)

    due = list(range(size))
    random.Random(seed + 9).shuffle(due)
    assert list(in_epoch(DistributedSampler(range(size), seed=seed), 9)) == due


@pytest.mark.parametrize("order", ORDERS)
def test_resumes_on_other_worlds(order):
    seen, state = [], None
    for world, steps in (3, 4200), (5, 1), (2, None):
        ranks = [DistributedSampler(range(20_003), world, r, order=order) for r in range(world)]
        for sampler in ranks:
            if state:
                sampler.load_state_dict(json.loads(state))
            seen += islice(in_epoch(sampler, 7), steps)
        state = json.dumps(ranks[0].state_dict())
    assert sorted(seen) == list(range(20_003))


def test_a_state_serves_one_pass_of_its_own_epoch(make):
    first = in_epoch(make(), 2)
    whole = list(first)
    assert list(islice(first, 3)) == whole[:3]
    state = first.state_dict()

    resumed = make()
    resumed.load_state_dict(state)
    assert resumed.state_dict() == state
    iter(resumed)
    assert len(resumed) == len(whole) - 3
    assert list(resumed) == whole[3:]
    assert list(resumed) == whole

    resumed.load_state_dict(state)
    assert list(in_epoch(resumed, 3)) == list(in_epoch(make(), 3)) != whole


def test_a_finished_state_gives_way_to_a_later_epoch(make):
    first = in_epoch(make(), 1)
    whole = list(first)
    finished, unfinished = first.state_dict(), first.state_dict(consumed=3)

    def loaded(epoch, state):
        sampler = in_epoch(make(), epoch)
        sampler.load_state_dict(state)
        return sampler.epoch, list(sampler)

    assert loaded(2, finished) == (2, list(in_epoch(make(), 2)))
    assert loaded(1, finished) == loaded(0, finished) == (1, [])
    assert loaded(2, unfinished) == loaded(0, unfinished) == (1, whole[3:])

    rolled_back = in_epoch(make(), 5)
    next(iter(rolled_back))
    rolled_back.load_state_dict(finished)
    assert rolled_back.epoch == 1


@pytest.mark.filterwarnings("ignore:.*(worker|fork)")
@pytest.mark.parametrize(("position", "consumed"), [(40, 8), (99, 1)])
def test_setting_the_same_epoch_keeps_what_a_loader_has_begun(position, consumed):
    sampler = DistributedSampler(range(100))
    sampler.load_state_dict(sampler.state_dict(position))
    iter(DataLoader(range(100), sampler=sampler, num_workers=1))
    sampler.set_epoch(0)
    assert sampler.state_dict(consumed)["position"] == position + consumed


def test_setting_the_same_epoch_rewinds_only_a_pass_that_is_over(make):
    sampler = make()
    items = iter(sampler)
    next(items)
    assert in_epoch(sampler, 0).state_dict() == make().state_dict(consumed=1)
    next(items)
    assert sampler.state_dict() == make().state_dict(consumed=2)
    del items
    assert in_epoch(sampler, 0).state_dict() == make().state_dict()
    list(sampler)
    assert in_epoch(sampler, 0).state_dict() == make().state_dict()


def test_an_unread_iterator_takes_an_epoch_if_none_was_set_for_it(make):
    sampler = make()
    for epoch in 2, 3:
        items = iter(sampler)
        sampler.set_epoch(epoch)
        assert list(items) == list(in_epoch(make(), epoch))


def test_other_unread_iterators_keep_their_epochs(make):
    sampler = make()
    iterators = [iter(sampler), *(iter(in_epoch(sampler, epoch)) for epoch in (1, 2))]
    sampler.set_epoch(3)
    assert list(map(list, iterators)) == [list(in_epoch(make(), epoch)) for epoch in range(3)]


def test_warns_of_an_epoch_that_is_set_after_the_first_pass_began(make):
    sampler = make()
    items = iter(sampler)
    first = next(items)
    sampler.set_epoch(2)
    with pytest.warns(UserWarning, match="order of epoch 0, not of epoch 2"):
        assert [first, *items] == list(make())


def test_an_iterator_takes_a_state_until_it_is_read(make):
    items = iter(in_epoch(make(), 2))
    next(items)
    sampler = make()
    resumed = iter(sampler)
    resumed.load_state_dict(items.state_dict())
    assert resumed.state_dict() == sampler.state_dict() == items.state_dict()
    assert len(sampler) == len(make())
    assert list(resumed) == list(items)
    with pytest.raises(ValueError, match="before it is read"):
        resumed.load_state_dict(items.state_dict())


def test_a_batch_samplers_epoch_can_be_set_where_trainers_look():
    batches = pickle.loads(pickle.dumps(StratifiedBatchSampler(LABELS, 4)))
    batches.sampler.set_epoch(3)
    assert list(batches) == list(in_epoch(StratifiedBatchSampler(LABELS, 4), 3))
    batches.sampler = "a subclass's own"
    assert batches.sampler == "a subclass's own"


def test_refuses_a_foreign_state(make):
    state = make().state_dict()
    for other, cause in [
        (make(seed=1).state_dict(), "'seed' is 1"),
        ({**state, "version": 2}, "version 2"),
        ({**state, "position": 64}, "position"),
        ({**state, "epoch": "one"}, "'epoch' must be an integer"),
        ({}, "no 'version'"),
        (None, "not a sampler's state"),
    ]:
        with pytest.raises(ValueError, match=cause):
            make().load_state_dict(other)


def test_pickles_inside_an_epoch(make):
    sampler = in_epoch(make(seed=3), 5)
    next(iter(sampler))
    for clone in pickle.loads(pickle.dumps(sampler)), copy.deepcopy(sampler):
        assert clone.state_dict() == sampler.state_dict()
        assert list(clone) == list(in_epoch(make(seed=3), 5))


@pytest.mark.filterwarnings("ignore:.*(worker|fork)")
def test_resumes_in_a_data_loader_that_reads_ahead(make):
    def load(sampler):
        how = "sampler" if isinstance(sampler, DistributedSampler) else "batch_sampler"
        return (batch.tolist() for batch in DataLoader(range(63), num_workers=2, **{how: sampler}))

    sampler, resumed = make(), make()
    whole = list(load(sampler))
    assert np.ravel(whole).tolist() == np.ravel(list(make())).tolist()
    assert list(islice(load(sampler), 2)) == whole[:2]
    resumed.load_state_dict(sampler.state_dict(consumed=2))
    assert list(load(resumed)) == whole[2:]


def test_other_threads_run_during_a_shuffle():
    # With no forced switches, the other thread runs only if the shuffle gives up the GIL.
    indices = iter(DistributedSampler(range(5_000_000)))
    go, ran = threading.Event(), []
    thread = threading.Thread(target=lambda: (go.wait(), ran.append(True)))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        thread.start()
        go.set()
        assert any(ran for _ in indices)
    finally:
        sys.setswitchinterval(interval)
        thread.join()


def test_only_indexed_takes_a_trillion_samples():
    sampler = DistributedSampler(range(10**12), 8, 3, order="indexed")
    sampler.load_state_dict(sampler.state_dict(consumed=len(sampler) - 2))
    assert len(list(sampler)) == len(set(islice(sampler, 2))) == 2
    for order in "python", "torch":
        with pytest.raises(ValueError, match="indexed"):
            DistributedSampler(range(10**12), order=order)


@pytest.mark.parametrize(
    "convert",
    [
        tuple,
        np.array,
        torch.tensor,
        lambda labels: np.array(labels, ">u2").repeat(2)[::2],
        lambda labels: torch.tensor(labels, dtype=torch.float16),
        lambda labels: list(torch.tensor(labels)),
        lambda labels: list(np.array(labels)),
        lambda labels: np.array(labels).astype(str),
        lambda labels: [f"class {label}" for label in labels],
        lambda labels: [(torch.tensor(label), None) for label in labels],
        lambda labels: [-(10**30) * label for label in labels],
    ],
)
def test_labels_group_by_value(convert):
    assert list(StratifiedBatchSampler(convert(LABELS), 5)) == list(
        StratifiedBatchSampler(LABELS, 5)
    )


def test_undersampling_counts_the_leftover_slots():
    labels = list(range(10)) * 1000
    draws = Counter(i for batch in StratifiedBatchSampler(labels, 19, "undersample") for i in batch)
    assert (len(draws), max(draws.values())) == (9994, 1)
    assert len(StratifiedBatchSampler(labels, 19, "undersample", epoch_length="ignite")) == 1000


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (([0, 1], 2, "both"), "oversample, undersample"),
        (([], 2), "empty"),
        ((torch.zeros(2, 2), 2), "one-dimensional"),
        ((torch.tensor(1), 2), "one-dimensional"),
        (([[0], [1]], 2), "one-dimensional"),
        (([0.0, float("nan")], 2), "NaN"),
        ((torch.tensor([float("nan")]), 2), "NaN"),
        (([{}], 2), "hashable"),
        (({0, 1}, 2), "sequence"),
        (([0, 1, 2], 2), "3 groups"),
        (([0, 0, 1], 2, "oversample", 2, 0), "sample 2 has a size of 1"),
        (([0, 0], 2, "oversample", 2, 2), "rank is 2"),
    ],
)
def test_stratified_refusals(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        StratifiedBatchSampler(*arguments)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"num_replicas": 0}, "world size is 0"),
        ({"num_replicas": 2, "rank": -1}, "rank is -1"),
        ({"order": "numpy"}, "python, torch, indexed"),
        ({"seed": 2**64}, "64 bits"),
    ],
)
def test_sharded_refusals(options, cause):
    with pytest.raises(ValueError, match=cause):
        DistributedSampler(range(4), **options)
