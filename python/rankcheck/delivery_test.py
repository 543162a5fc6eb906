"""`state_dict()` under torch's DataLoader: it counts what the loop got, or refuses."""

import gc
import multiprocessing
import pickle
import signal
import threading
import time
from itertools import chain, islice

import pytest
from torch.utils.data import BatchSampler, DataLoader

from rankcheck import DistributedSampler, StratifiedBatchSampler

DATA = range(100)

pytestmark = pytest.mark.filterwarnings("ignore:.*(worker|fork)")
any_workers = pytest.mark.parametrize("workers", [0, 2])


def load(data=DATA, workers=2, **options):
    return DataLoader(data, num_workers=workers, collate_fn=list, **options)


def sharded(workers=2, data=DATA, **options):
    sampler = DistributedSampler(DATA)
    return sampler, load(data, workers, sampler=sampler, batch_size=8, **options)


def batched(workers, **options):
    sampler = DistributedSampler(DATA, 2, 1)
    return sampler, load(DATA, workers, batch_sampler=BatchSampler(sampler, 4, False), **options)


def unbatched(workers, **options):
    sampler = DistributedSampler(DATA, 10, 3)
    data = [[index] for index in DATA]
    return sampler, load(data, workers, sampler=sampler, batch_size=None, **options)


def stratified(workers, **options):
    sampler = StratifiedBatchSampler([index % 2 for index in DATA], 10)
    return sampler, load(DATA, workers, batch_sampler=sampler, **options)


def dropping(workers, **options):
    return sharded(workers, drop_last=True, **options)


def rest(make, state):
    sampler, loader = make(0)
    sampler.load_state_dict(state)
    return list(loader)


def position(sampler):
    """None for a refusal."""
    try:
        return sampler.state_dict()["position"]
    except RuntimeError as error:
        assert "state_dict(consumed)" in str(error)
        return None


@pytest.mark.parametrize("make", [sharded, batched, unbatched, stratified, dropping])
@pytest.mark.parametrize(
    "options",
    [
        {"workers": 0},
        {"workers": 2},
        {"workers": 1, "prefetch_factor": 20, "persistent_workers": 1},
    ],
    ids=["no workers", "workers", "persistent"],
)
def test_resumes_exactly_after_every_step(make, options):
    sampler, loader = make(**options)
    for epoch in range(2):
        sampler.set_epoch(epoch)
        batches = iter(loader)
        got, states = [], [sampler.state_dict()]
        for batch in batches:
            got.append(batch)
            states.append(sampler.state_dict())
        assert len(got) == len(loader)
        assert [rest(make, state) for state in states] == [got[i:] for i in range(len(states))]
        assert sampler.state_dict() == sampler.state_dict(len(sampler))


@pytest.mark.parametrize("persistent", [False, True])
@pytest.mark.parametrize(("steps", "due"), [(3, 24), (11, 88), (13, 100)])
def test_a_state_may_be_saved_after_a_break(persistent, steps, due):
    def train():
        for step, _ in enumerate(loader, 1):
            if step == steps:
                break

    sampler, loader = sharded(persistent_workers=persistent)
    train()
    assert position(sampler) == position(pickle.loads(pickle.dumps(sampler))) == due


def test_a_break_still_ends_the_workers_at_once():
    sampler, loader = sharded()
    others = set(multiprocessing.active_children())
    gc.disable()
    try:
        for _ in loader:
            assert len(set(multiprocessing.active_children()) - others) == 2
            break
        assert set(multiprocessing.active_children()) <= others
    finally:
        gc.enable()
    assert position(sampler) == 8


def test_resumes_again_and_again_in_one_epoch():
    state, got = DistributedSampler(DATA).state_dict(), []
    for steps in 3, 0, 8, 1, None:
        sampler, loader = sharded()
        sampler.load_state_dict(state)
        batches = iter(loader)
        sampler.set_epoch(0)
        got += islice(batches, steps)
        state = sampler.state_dict()
    assert got == list(sharded(0)[1])


class Failing:
    def __init__(self, step):
        self.bad = list(DistributedSampler(DATA))[8 * step]

    def __getitem__(self, index):
        if index == self.bad:
            raise OSError("unreadable")
        return index


@any_workers
@pytest.mark.parametrize("step", [0, 3])
def test_a_batch_that_fails_counts_only_once_the_loop_goes_on(workers, step):
    sampler, loader = sharded(workers, Failing(step))
    batches = iter(loader)
    with pytest.raises(OSError, match="unreadable"):
        list(batches)
    assert position(sampler) == 8 * step
    next(batches)
    assert position(sampler) == 8 * (step + 2)


def test_a_signal_handler_may_save_while_the_loop_waits():
    release, saved = multiprocessing.Event(), []
    held = list(DistributedSampler(DATA))[16]

    class Slow:
        def __getitem__(self, index):
            assert index != held or release.wait(60)
            return index

    def save(*_):
        saved.append(position(sampler))
        release.set()

    def interrupt():
        time.sleep(0.1)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)

    sampler, loader = sharded(2, Slow(), multiprocessing_context="fork")
    before = signal.signal(signal.SIGUSR1, save)
    try:
        for step, _ in enumerate(loader, 1):
            if step == 2:
                threading.Thread(target=interrupt).start()
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert saved == [16]


@any_workers
def test_listing_the_sampler_inside_the_loop_does_not_end_the_epoch(workers):
    sampler, loader = sharded(workers)
    for _ in islice(loader, 3):
        assert len(list(sampler)) == 100
    assert position(sampler) == 24
    list(sampler)
    assert position(sampler) == 100


def positions(sampler, batches):
    """After each step, and after the loop."""
    found = []
    for _ in batches:
        found.append(position(sampler))
    return [*found, position(sampler)]


EXACT = [*range(8, 100, 8), 100, 100]
ONLY_AT_THE_END = [None] * 12 + [100, 100]


class Lazy:
    def __init__(self, sampler):
        self.sampler = sampler

    def __len__(self):
        return len(self.sampler)

    def __iter__(self):
        yield from self.sampler


class Eager(Lazy):
    def __iter__(self):
        return iter(sorted(self.sampler))


@pytest.mark.parametrize(
    ("wrapper", "workers", "due"),
    [
        (Lazy, 0, EXACT),
        (Lazy, 2, ONLY_AT_THE_END),
        (Eager, 0, ONLY_AT_THE_END),
        (Eager, 2, ONLY_AT_THE_END),
    ],
)
def test_a_wrapper_that_is_read_ahead_is_refused(wrapper, workers, due):
    sampler = DistributedSampler(DATA)
    assert positions(sampler, load(DATA, workers, sampler=wrapper(sampler), batch_size=8)) == due


def test_a_subclass_that_changes_the_items_is_a_wrapper():
    class Twice(DistributedSampler):
        def __iter__(self):
            return (index for index in super().__iter__() for _ in range(2))

    sampler = Twice(DATA)
    assert positions(sampler, load(sampler=sampler, batch_size=16)) == ONLY_AT_THE_END


def test_two_samplers_may_feed_one_loader():
    first, second = DistributedSampler(range(50)), DistributedSampler(range(50))
    assert positions(first, load(sampler=chain(first, second), batch_size=8))[-3:] == [None, 50, 50]
    assert position(second) == 50


def test_a_sampler_that_a_wrapper_is_done_with_is_finished():
    class Both(Lazy):
        def __iter__(self):
            return chain(first, range(50))

    first = DistributedSampler(range(50))
    loader = load(workers=0, sampler=Both(DATA), batch_size=10)
    assert positions(first, loader) == [10, 20, 30, 40] + [50] * 7


def test_batches_out_of_order_are_refused():
    sampler, loader = sharded(in_order=False)
    assert positions(sampler, loader) == ONLY_AT_THE_END
    next(iter(loader))
    with pytest.raises(RuntimeError, match="in_order=False"):
        sampler.state_dict()


def one_ahead(batches):
    batches = iter(batches)
    held = next(batches)
    for batch in batches:
        yield held
        held = batch
    yield held


@pytest.mark.parametrize("persistent", [False, True])
def test_a_generator_between_the_workers_and_the_loop_is_refused(persistent):
    sampler, loader = sharded(persistent_workers=persistent)
    assert positions(sampler, one_ahead(loader)) == ONLY_AT_THE_END
    assert len(list(islice(one_ahead(loader), 12))) == 12
    with pytest.raises(RuntimeError, match=r"one_ahead in .*delivery_test\.py"):
        sampler.state_dict()
    assert sampler.state_dict(96)["position"] == 96


def test_a_prefetching_object_is_refused():
    class Prefetcher:
        def __init__(self, loader):
            self.batches, self.held = iter(loader), None
            self.take()

        def take(self):
            batch, self.held = self.held, next(self.batches)
            return batch

    sampler, loader = sharded()
    Prefetcher(loader).take()
    assert position(sampler) is None


def test_a_prefetching_thread_is_refused():
    sampler, loader = sharded()
    thread = threading.Thread(target=lambda: next(iter(loader)))
    thread.start()
    thread.join()
    assert position(sampler) is None


def test_a_loader_class_without_workers_is_refused_only_if_it_looks_ahead():
    class Passing(DataLoader):
        def __iter__(self):
            yield from super().__iter__()

    class Ahead(DataLoader):
        def __iter__(self):
            batches = super().__iter__()
            held = next(batches)
            for batch in batches:
                yield held
                held = batch
            yield held

    sampler = DistributedSampler(DATA)
    assert positions(sampler, Passing(DATA, 8, sampler=sampler)) == EXACT
    assert positions(sampler, Ahead(DATA, 8, sampler=sampler)) == ONLY_AT_THE_END
    assert positions(sampler, (batch for batch in DataLoader(DATA, 8, sampler=sampler))) == EXACT


def test_a_pickle_keeps_a_refusal():
    sampler, loader = sharded()
    next(one_ahead(loader))
    clone = pickle.loads(pickle.dumps(sampler))
    assert position(clone) is None
    assert clone.state_dict(8) == sampler.state_dict(8)
    assert list(clone) == list(DistributedSampler(DATA))
    assert position(clone) == 100
