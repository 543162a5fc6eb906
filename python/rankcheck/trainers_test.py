"""Both samplers in the loaders and trainers that people use them with."""

import copy
import json
import multiprocessing
import os
from datetime import timedelta
from itertools import islice

import lightning
import pytest
import torch
import torch.distributed as dist
from accelerate import Accelerator
from accelerate.state import AcceleratorState
from lightning.pytorch.callbacks import ModelCheckpoint
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader

from rankcheck import DistributedSampler, StratifiedBatchSampler

DATA = range(40)
BATCH = 4
STEPS = len(DATA) // BATCH

pytestmark = pytest.mark.filterwarnings("ignore:.*(worker|fork|set_vital|LeafSpec)")


def sharded(loader=DataLoader, workers=0, **place):
    sampler = DistributedSampler(DATA, **place)
    return sampler, loader(DATA, BATCH, sampler=sampler, num_workers=workers)


def stratified(loader=DataLoader, workers=0, **place):
    sampler = StratifiedBatchSampler([index % 2 for index in DATA], BATCH, **place)
    return sampler, loader(DATA, batch_sampler=sampler, num_workers=workers)


@pytest.fixture(params=[sharded, stratified])
def make(request):
    return request.param


def read(batches):
    return [batch.tolist() for batch in batches]


def due(make, *epochs, **place):
    """The batches of these epochs in a plain loop."""
    sampler, loader = make(**place)
    batches = []
    for epoch in epochs:
        sampler.set_epoch(epoch)
        batches += read(loader)
    return batches


def left(make, state):
    sampler, loader = make()
    sampler.load_state_dict(state)
    return read(loader)


def on_two_ranks(function, folder):
    """Forks two ranks, which look as if a launcher had started them, and returns their results."""

    def run(rank):
        os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE="2")
        os.environ.update(LOCAL_WORLD_SIZE="2", OMP_NUM_THREADS="1", GLOO_SOCKET_IFNAME="lo")
        os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT="0")
        dist.init_process_group(
            "gloo", f"file://{folder}/store", timedelta(seconds=60), world_size=2, rank=rank
        )
        (folder / f"{rank}.json").write_text(json.dumps(function()))
        dist.barrier()

    fork = multiprocessing.get_context("fork")
    ranks = [fork.Process(target=run, args=[rank], daemon=True) for rank in range(2)]
    for process in ranks:
        process.start()
    for process in ranks:
        process.join(120)
        process.kill()
    assert [process.exitcode for process in ranks] == [0, 0]
    return [json.loads((folder / f"{rank}.json").read_text()) for rank in range(2)]


# torchdata


def saved_in_epoch_one(make, loader, workers):
    """A loader's state after each number of steps, and then once its loop has ended."""
    sampler, loader = make(loader, workers)
    sampler.set_epoch(1)
    states = [copy.deepcopy(loader.state_dict())]
    states += [copy.deepcopy(loader.state_dict()) for _ in loader]
    return [*states, loader.state_dict()]


def resumed(make, loader, workers, state, epochs):
    """Each pass after a state is loaded. An epoch of None is not set."""
    sampler, loader = make(loader, workers)
    loader.load_state_dict(copy.deepcopy(state))
    passes = []
    for epoch in epochs:
        if epoch is not None:
            sampler.set_epoch(epoch)
        passes.append(read(loader))
    return passes


def persistent(*arguments, **options):
    return StatefulDataLoader(*arguments, **options, persistent_workers=True)


@pytest.mark.parametrize(
    "setup",
    [(StatefulDataLoader, 0), (StatefulDataLoader, 1), (persistent, 2)],
    ids=["no workers", "one worker", "two persistent workers"],
)
def test_a_stateful_loader_resumes_from_any_point(make, setup):
    states = saved_in_epoch_one(make, *setup)
    one, two, three = (due(make, epoch) for epoch in (1, 2, 3))
    assert one != two != three
    for steps in 0, 3, STEPS, STEPS + 1:
        assert resumed(make, *setup, states[steps], [1, 2]) == [one[steps:], two]
        assert resumed(make, *setup, states[steps], [2, 3]) == [two, three]
    assert resumed(make, *setup, states[3], [None, None]) == [one[3:], one]
    # A loop that never sets the epoch goes on to another whole pass.
    assert resumed(make, *setup, states[-1], [None]) == [one]


@pytest.mark.parametrize("workers", [0, 1])
def test_a_stateful_loader_resumes_twice_in_an_epoch(make, workers):
    state, batches = {}, []
    for steps in 3, 0, 2, None:
        sampler, loader = make(StatefulDataLoader, workers)
        loader.load_state_dict(state)
        sampler.set_epoch(1)
        batches += read(islice(loader, steps))
        state = loader.state_dict()
    assert batches == due(make, 1)


@pytest.mark.parametrize("workers", [0, 1])
def test_a_stateful_loader_resumes_a_state_that_lacks_the_iterators(make, workers):
    """Checkpoints from rankcheck 0.1 hold the sampler's state alone."""

    def stripped(state):
        if not isinstance(state, dict):
            return state
        if "position" in (state.get("_sampler_iter_state") or {}):
            return {**state, "_sampler_iter_state": None}
        return {key: stripped(value) for key, value in state.items() if key != "sampler_iter_state"}

    setup = StatefulDataLoader, workers
    states = saved_in_epoch_one(make, *setup)
    assert stripped(states[3]) != states[3]
    assert resumed(make, *setup, stripped(states[3]), [1]) == [due(make, 1)[3:]]
    assert resumed(make, *setup, stripped(states[-1]), [2]) == [due(make, 2)]


def test_a_stateful_loader_goes_on_after_a_dropped_batch():
    def dropping(loader=DataLoader, workers=0):
        sampler = DistributedSampler(DATA)
        return sampler, loader(DATA, 7, sampler=sampler, num_workers=workers, drop_last=True)

    setup = StatefulDataLoader, 1
    finished = saved_in_epoch_one(dropping, *setup)[-1]
    assert resumed(dropping, *setup, finished, [2]) == [due(dropping, 2)]


@pytest.mark.parametrize("workers", [0, 2])
def test_the_samplers_own_state_is_exact_under_a_stateful_loader(make, workers):
    sampler, loader = make(StatefulDataLoader, workers)
    loader.load_state_dict(saved_in_epoch_one(make, StatefulDataLoader, workers)[3])
    states = []
    for _ in loader:
        states.append(sampler.state_dict())
    assert [left(make, state) for state in states] == [
        due(make, 1)[steps:] for steps in range(4, STEPS + 1)
    ]


# Lightning


class Recorder(lightning.LightningModule):
    def __init__(self, make_loader):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(1))
        self.make_loader = make_loader
        self.batches = []

    def train_dataloader(self):
        return self.make_loader(self.trainer)

    def training_step(self, batch):
        self.batches.append(batch.tolist())
        return self.weight.sum()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


def fit(make_loader, folder, checkpoint=None, **options):
    """The batches of three epochs, or of what a checkpoint has left of them."""
    savers = [
        ModelCheckpoint(folder, "{epoch}", save_top_k=-1),
        ModelCheckpoint(folder, "{step}", save_top_k=-1, every_n_train_steps=STEPS // 2),
    ]
    trainer = lightning.Trainer(
        accelerator="cpu",
        max_epochs=3,
        default_root_dir=folder,
        callbacks=None if checkpoint else savers,
        enable_checkpointing=not checkpoint,
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        **options,
    )
    module = Recorder(make_loader)
    trainer.fit(module, ckpt_path=checkpoint and folder / f"{checkpoint}.ckpt")
    return module.batches


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("loader", [DataLoader, StatefulDataLoader])
def test_lightning_reshuffles_and_resumes(make, loader, workers, tmp_path):
    def plainly(trainer):
        return make(loader, workers)[1]

    def as_documented(trainer):
        sampler, made = make(loader, workers)
        sampler.set_epoch(trainer.global_step // len(made))
        return made

    whole = due(make, 0, 1, 2)
    assert fit(plainly, tmp_path) == whole
    for checkpoint in "epoch=1", "step=20":
        assert fit(as_documented, tmp_path, checkpoint) == whole[20:]
        if workers == 0:
            assert fit(plainly, tmp_path, checkpoint) == whole[20:]
    if loader is StatefulDataLoader:
        for make_loader in plainly, as_documented:
            assert fit(make_loader, tmp_path, "step=5") == whole[5:]
            assert fit(make_loader, tmp_path, "step=15") == whole[15:]
    if workers > 0:
        with pytest.warns(UserWarning, match="order of epoch 0, not of epoch 2"):
            fit(plainly, tmp_path, "epoch=1")


@pytest.mark.parametrize("workers", [0, 1])
def test_a_sampler_may_be_saved_as_lightning_ends_an_epoch(make, workers, tmp_path, monkeypatch):
    sampler, loader = make(workers=workers)
    states = []
    monkeypatch.setattr(
        Recorder, "on_train_epoch_end", lambda self: states.append(sampler.state_dict())
    )
    fit(lambda trainer: loader, tmp_path)
    assert [state["epoch"] for state in states] == [0, 1, 2]
    assert [left(make, state) for state in states] == [[], [], []]


def test_lightning_leaves_the_sharding_to_the_sampler(make, tmp_path):
    def train():
        options = {"strategy": "ddp", "devices": 2, "use_distributed_sampler": make is sharded}
        return fit(lambda trainer: make()[1], tmp_path, **options)

    assert on_two_ranks(train, tmp_path) == [
        due(make, 0, 1, 2, num_replicas=2, rank=rank) for rank in range(2)
    ]


# accelerate


def test_accelerate_reshuffles_and_deals_out_an_unsharded_sampler(make, tmp_path):
    def train():
        accelerator = Accelerator(cpu=True)
        loader = accelerator.prepare(make(num_replicas=1, rank=0)[1])
        batches = read(loader) + read(loader)
        loader.set_epoch(7)
        return batches + read(loader)

    whole = due(make, 0, 1, 7)
    assert sorted(index for batch in whole[:STEPS] for index in batch) == list(DATA)
    assert on_two_ranks(train, tmp_path) == [whole[0::2], whole[1::2]]


@pytest.mark.parametrize("workers", [0, 1])
def test_accelerates_look_ahead_is_never_saved_as_done(make, workers, request):
    # Else the ranks that later tests fork would take themselves for this one process.
    request.addfinalizer(lambda: AcceleratorState._reset_state(reset_partial_state=True))
    sampler, loader = make(workers=workers)
    for step, _ in enumerate(Accelerator(cpu=True).prepare(loader), 1):
        if step < STEPS:
            with pytest.raises(RuntimeError, match="consumed"):
                sampler.state_dict()
    assert left(make, sampler.state_dict()) == []


def test_accelerate_shards_a_sharded_sampler_again(make, tmp_path):
    """This is why the manual says to pass num_replicas=1 and rank=0."""
    ranks = on_two_ranks(lambda: read(Accelerator(cpu=True).prepare(make()[1])), tmp_path)
    assert len({index for batches in ranks for batch in batches for index in batch}) == 24
