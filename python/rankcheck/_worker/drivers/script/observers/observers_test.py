"""What the observers tell of, in one process whose channel is a list."""

import os
from pathlib import Path

import pytest
import torch
import torch._dynamo
import torch.distributed as dist
from torch.utils.data import DataLoader, DistributedSampler

from rankcheck._worker.base import channel, patches, table
from rankcheck._worker.drivers.script import events, interventions
from rankcheck._worker.drivers.script.observers import Observers, digests

pytestmark = pytest.mark.forked


class Told(list):
    def __init__(self, folder, is_tracing=False):
        os.chdir(folder)
        os.environ.update(GLOO_SOCKET_IFNAME="lo")
        dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
        events.begin(self)
        self.observers = Observers(is_tracing, tmp=f"{folder}/tmp")

    def __bool__(self):
        return True

    def send(self, message):
        channel.pack(message)
        self.append(message)

    def of(self, what, *fields):
        found = (each for each in self if each.get("what") == what)
        return [tuple(each[field] for field in fields) for each in found]

    def uses(self):
        return [each for each in self.of("file", "use", "path") if each[1].startswith(".")]


def train(model, optimizer, batch):
    optimizer.zero_grad()
    model(batch).sum().backward()
    optimizer.step()


def test_a_step_has_its_replicas_and_its_batch(tmp_path):
    told = Told(tmp_path, is_tracing=True)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
    for batch in (torch.eye(2), torch.eye(2), 2 * torch.eye(2)):
        train(model, optimizer, batch)
    train(model.module, optimizer, batch)
    told.observers.training.end()
    numbers, batches, sets = zip(*told.of("settled", "number", "batch", "sets"), strict=True)
    assert numbers == (1, 2, 3, 4) and batches[0] == batches[1] != batches[2]
    others, last = sets[3]
    assert (last["sort"], last["names"], others["names"]) == ("ddp", ["weight", "bias"], [])
    assert last["values"] == [digests.of_weight(each)[1] for each in model.parameters()]
    assert last["before"] == sets[2][1]["values"] != last["values"]
    assert [each[1]["is_synced"] for each in sets] == [True, True, True, False]
    assert patches.lost == {}


def test_a_step_is_found_by_the_weights_alone_and_an_overflow_is_a_skipped_one(tmp_path):
    told = Told(tmp_path)
    weight = torch.ones(3, requires_grad=True)
    for scale, updates in ((1, False), (1, True), (torch.inf, False), (1, True)):
        (weight * scale).sum().backward()
        if updates:
            weight.data -= weight.grad
        if updates or scale > 1:
            weight.grad = None
    told.observers.training.end()
    assert told.of("step", "number", "is_skipped") == [(1, False), (1, True), (2, False)]
    assert patches.lost == {}


def test_a_look_sees_the_gradient_before_the_scripts_own_hook(tmp_path):
    told = Told(tmp_path)
    weight = torch.ones(3, requires_grad=True)
    weight.register_hook(torch.zeros_like)
    (2 * weight).sum().backward()
    assert told.of("look", "gradients") == [([digests.of_tensor(torch.full((3,), 2.0))],)]
    assert not weight.grad.any() and len(weight._backward_hooks) == 1


def test_a_batch_is_known_by_its_tensors_in_any_object():
    class Slotted:
        __slots__ = "label", "rows", "unset"

    batch = Slotted()
    batch.label, batch.rows = "cuda:1", {"x": [torch.eye(2)]}
    assert digests.of_batch(batch) == digests.of_batch(torch.eye(2)) is not None
    assert digests.of_batch(torch.eye(2, requires_grad=True) * 2) is None


def test_a_save_is_a_file_with_the_weights_in_any_format(tmp_path):
    told = Told(tmp_path)
    model = torch.nn.Linear(8, 2)
    train(model, torch.optim.SGD(model.parameters(), lr=0.5), torch.eye(8))
    torch.save(torch.randn(16), "cache")
    told.observers.files.catch_up()
    assert told.of("save", "is_sure") == [(False,)]
    Path("raw").write_bytes(model.weight.detach().half().numpy().tobytes())
    told.observers.files.catch_up()
    assert told.of("save", "is_sure", "round")[1:] == [(True, 1)] and patches.lost == {}


def test_steps_are_counted_once_and_also_after_one_has_raised(tmp_path):
    told = Told(tmp_path)
    inner = torch.optim.SGD([torch.ones(1, requires_grad=True)], lr=1)

    class Outer(torch.optim.Optimizer):
        def step(self, closure=None):
            return inner.step(closure)

    outer = Outer(inner.param_groups, {})
    outer.step()
    with pytest.raises(ZeroDivisionError):
        outer.step(lambda: 1 / 0)
    assert outer.step(lambda: "loss") == "loss"
    assert told.of("step", "number") == [(1,), (2,)] and patches.lost == {}


def test_a_step_that_goes_round_the_observer_is_noticed(tmp_path):
    optimizer = torch.optim.SGD([torch.ones(1, requires_grad=True)], lr=1)
    Told(tmp_path)
    optimizer.step()
    assert "missed a step of SGD" in patches.lost[table.STEPS]


def test_a_pass_has_its_share_and_its_order(tmp_path):
    told = Told(tmp_path)
    sampler = DistributedSampler(range(8), num_replicas=2, rank=1, seed=5)
    sampler.set_epoch(2)
    batches = [each.tolist() for each in DataLoader(range(8), 2, sampler=sampler)]
    fields = "share", "seed", "epoch", "shuffles", "size", "length"
    assert told.of("pass", *fields) == [([1, 2], "7", 2, True, 8, 2)]
    assert [order for (order,) in told.of("batch", "order")] == batches
    assert len(told.of("exhausted")) == 1


def test_a_use_of_a_file_is_told_as_a_whole(tmp_path):
    told = Told(tmp_path)
    os.makedirs("out", exist_ok=True)
    torch.save(1, "out/new")
    os.replace("out/new", "out/last")
    assert [each.name for each in Path("out").glob("*")] == ["last"]
    with pytest.raises(FileNotFoundError):
        Path("out/new").read_bytes()
    assert told.uses() == [
        *(("ensure", "./out"), ("open", "./out/new"), ("fill", "./out/new")),
        *(("replace", "./out/last"), ("remove", "./out/new")),
        *(("list", "./out"), ("read", "./out/new")),
    ]
    assert told.of("file", "failed")[-2:] == [(False,), (True,)] and patches.lost == {}


def test_a_file_goes_on_being_written_only_if_its_bytes_change_after_a_sign(tmp_path):
    told = Told(tmp_path)
    Path("data").write_bytes(b"abcd")
    for mode, deed in (("rb", "read"), ("r+b", "read"), ("ab", "write")):
        with open("data", mode, buffering=0) as file:
            told.observers.files.give_sign()
            file.read(2) if deed == "read" else file.write(b"e")
            told.observers.files.give_sign()
        assert told.uses().count(("go on", "./data")) == (deed == "write")


def test_a_look_is_told_again_only_once_it_finds_something_else(tmp_path):
    told = Told(tmp_path)
    for turn in range(6):
        if turn == 3:
            with events.unwatched():
                Path("ready").touch()
        os.path.exists("ready")
    assert told.of("file", "found", "nth") == [(None, 0), (1, 3)]


def test_a_hold_fires_just_before_its_own_use(tmp_path):
    (tmp_path / "go-7").touch()
    told = Told(tmp_path)

    def look(name):
        os.path.exists(name)

    look("a")
    point = {"use": "ask", "line": told[-1]["line"], "nth": 2}
    interventions.arm(
        [{"number": 7, "sort": "hold", "point": point}], told.observers, tmp_path, None
    )
    for name in "bcd":
        look(name)
    assert [each.get("path", each["type"]) for each in told] == [
        "./a",
        "./b",
        "fired",
        "held",
        "./c",
        "./d",
    ]
