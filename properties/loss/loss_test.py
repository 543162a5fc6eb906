"""Binding Python losses. Each command imports DDP's machinery, which takes seconds, so what needs
no ranks is tested in this process."""

import functools
import subprocess

import pytest
import torch
from rankcheck._bench import served
from rankcheck._worker.base.loading import LoadError
from rankcheck._worker.drivers.loss.binding import LossBinding

OFFERED = {"world": 4, "rank": 1, "width": 3}
ONE = [torch.ones(())]


class Scaled(torch.nn.Module):
    def __init__(self, num_classes, rank=0, start=0):
        super().__init__()
        self.calls = start + num_classes + rank

    def forward(self, features, scale, labels=None):
        self.calls += 1
        return features * scale * self.calls


@pytest.mark.parametrize(
    ("subject", "inputs"),
    [
        (lambda x, y: 0, ["features", "features"]),
        (lambda logits, targets, rank, smoothing=0: 0, ["features", "labels"]),
        (lambda a, b, labels=None: 0, ["features", "features", "labels"]),
        (lambda features, temperature=1: 0, ["features"]),
        (lambda *args: 0, ["features"]),
    ],
)
def test_inputs_are_inferred_from_names(subject, inputs):
    description = LossBinding(subject, {}).description
    assert description["inputs"] == inputs
    assert len(inputs) not in description["misfits"]


def test_a_third_tensor_must_be_declared_or_given():
    description = LossBinding(lambda images, texts, logit_scale: 0, {}).description
    assert "--arg logit_scale=JSON" in description["misfits"][2]
    assert 3 not in description["misfits"]


def test_arguments_go_to_the_constructor_or_the_call():
    binding = LossBinding(Scaled, {"start": 10, "scale": 2})
    assert binding.fresh(1, OFFERED, None)[1](ONE) == 2 * (10 + 3 + 1 + 1)
    with pytest.raises(LoadError, match="did you mean 'start'"):
        LossBinding(Scaled, {"strat": 10})


SHARED = Scaled(0)


def through_a_global(x):
    return SHARED(x, 1)


def through_a_closure():
    calls = 0

    def loss(x):
        nonlocal calls
        calls += 1
        return x * calls

    return loss


def through_a_default(x, seen=[]):  # noqa: B006
    seen.append(x)
    return x * len(seen)


@pytest.mark.parametrize(
    "subject",
    [
        functools.partial(Scaled(0), scale=1),
        lambda x: through_a_global(x),
        through_a_closure(),
        through_a_default,
    ],
)
def test_state_starts_fresh(subject):
    binding = LossBinding(subject, {})
    call = binding.fresh(1, OFFERED, None)[1]
    assert [call(ONE), call(ONE)] == [1, 2]
    assert binding.fresh(1, OFFERED, None)[1](ONE) == 1


def test_a_random_loss_is_inconclusive_though_it_is_also_off(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import random\n"
        "def loss(features):\n"
        "    return features.logsumexp(1).sum() * random.choice([1, 1, 1, 3])\n"
    )
    command = "rankcheck check loss mine.py:loss --cases 12 --max-world 2 --seed 1"
    done = subprocess.run(command.split(), cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 3, done.stdout + done.stderr
    assert "random on one process" in done.stdout


def test_later_steps_that_cannot_be_compared_are_inconclusive(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import random\n"
        "class Loss:\n"
        "    scale = 1\n"
        "    def __call__(self, features):\n"
        "        loss = features.logsumexp(1).mean() * self.scale\n"
        "        self.scale = 1 + random.random()\n"
        "        return loss\n"
    )
    words = ["check", "loss", "mine.py:Loss", "--cases=6", "--max-world=2", "--seed=1"]
    words += ["--group=sim", "--contract=rows=equal"]
    done = served.run(*words, cwd=tmp_path)
    assert done.returncode == 3, done.stdout + done.stderr
    assert "later steps cannot be compared" in done.stdout
    assert "--contract steps=1" in done.stdout
    assert served.run(*words, "--contract=steps=1", cwd=tmp_path).returncode == 0
