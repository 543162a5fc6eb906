"""What matches-one-process and metrics-match say, and the flags and terms that steer them."""

import re
from pathlib import Path

import pytest
import rankcheck

SUBJECTS = Path(__file__).with_name("subjects")
ONE_RUN = ("--fix=world=2", "--fix=nodes=1", "--group=sim")
MATCHES, METRICS = "matches-one-process", "metrics-match"

HEAD = """\
import sys, torch, torch.distributed as dist
from torch import nn
dist.init_process_group("gloo")
rank, world = dist.get_rank(), dist.get_world_size()

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.lm_head = nn.Linear(4, 8), nn.Linear(8, 3)

    def forward(self, x):
        h = self.body(x).tanh()
        return self.lm_head(h)

def get_batch():
    return torch.randn(6, 4), torch.randint(3, (6,))

model = nn.parallel.DistributedDataParallel(Net())
"""
LOOP = """
optimizer = torch.optim.{optimizer}(model.parameters(), lr=0.01)
for _ in range(4):
    x, y = get_batch()
    optimizer.zero_grad()
    (nn.functional.cross_entropy(model(x), y) {scale}).backward()
    {before_step}
    optimizer.step()
"""


def loop(scale="", optimizer="SGD", before_step=""):
    return LOOP.format(scale=scale, optimizer=optimizer, before_step=before_step)


def found(done, name=MATCHES):
    return next(each for each in done.report["properties"] if each["name"] == name)


def said(done):
    return " ".join(done.stdout.split())


def test_a_failure_names_the_factor_and_the_module_and_draws_each(project):
    project.write("train.py", HEAD, loop("/ world"))
    done = project.check("train.py", *ONE_RUN, "--html=../report.html")
    assert done.failed == {MATCHES}, done
    assert "is half of one process's; it first differs at lm_head, train.py:13" in said(done)
    bars = re.findall(
        r"(\w+)<small>train.py:(\d+)</small>.*?<meter value=([\d.]+)",
        Path("../report.html").read_text(),
    )
    assert bars == [("body", "12", "0.500"), ("lm_head", "13", "0.500")]


@pytest.mark.parametrize(
    ("scale", "declared", "code"),
    [("/ world", "1/world", 0), ("* world", "world", 0), ("", "1/world", 1)],
)
def test_a_declared_scale_is_due(project, scale, declared, code):
    project.write("train.py", HEAD, loop(scale))
    done = project.check("train.py", *ONE_RUN, f"--contract=scale={declared}")
    assert (done.returncode, found(done)["verdict"]) == (code, ["pass", "fail"][code]), done


def test_a_factor_under_adam_fails_only_with_clipping_or_exact_weights(project):
    project.write("train.py", HEAD, loop("/ world", "Adam"))
    done = project.check("train.py", *ONE_RUN)
    assert done.returncode == 0 and "weights=exact" in done.report["warnings"][0], done
    assert project.check("train.py", *ONE_RUN, "--contract=weights=exact").failed == {MATCHES}
    project.write(
        "train.py", HEAD, loop("/ world", "Adam", "nn.utils.clip_grad_norm_(model.parameters(), 1)")
    )
    assert project.check("train.py", *ONE_RUN).failed == {MATCHES}


def test_a_gradient_with_noise_is_skipped_and_may_be_required(project):
    noise = "torch.manual_seed(0); "
    noise += "[p.grad.add_(torch.randn_like(p) / world) for p in model.parameters()]"
    project.write("train.py", HEAD, loop(before_step=noise))
    done = project.check("train.py", *ONE_RUN)
    assert done.returncode == 0 and "adds noise" in said(done), done
    assert project.check("train.py", *ONE_RUN, f"--require={MATCHES}").returncode == 3


NEEDS_PARTS = 'assert world % (1 if sys.argv[-1:] == ["one part"] else 2) == 0, "too few ranks"\n'


def test_one_process_gets_further_arguments(project):
    project.write("train.py", HEAD, NEEDS_PARTS, loop("/ world"))
    done = project.check("train.py", *ONE_RUN)
    assert done.returncode == 0 and re.search("too few ranks.*--one-process-with", said(done)), done
    done = project.check("train.py", *ONE_RUN, "--one-process-with", "--parts 'one part'")
    assert done.failed == {MATCHES} and re.search("replay: .*--one-process-with", said(done)), done


def test_they_can_be_configured_and_passed_from_python(project):
    project.write("train.py", HEAD, NEEDS_PARTS, loop("/ world"))
    project.write(
        "rankcheck.toml",
        """
        [[check]]
        kind = "script"
        subject = "train.py"
        group = "sim"
        fix = { world = 2, nodes = 1 }
        one-process-with = "'one part'"
        """,
    )
    assert project.check().failed == {MATCHES}
    with pytest.raises(AssertionError, match="half of"):
        rankcheck.check(
            "script", "train.py", one_process_with="'one part'", fix={"world": 2}, group="sim"
        )


@pytest.mark.parametrize("words", ["--name 'open", "$(touch made)", "a | b"])
def test_arguments_that_are_no_plain_words_are_refused(project, words):
    project.write("train.py", HEAD, loop())
    done = project.check("train.py", f"--one-process-with={words}")
    assert done.returncode == 2 and "--one-process-with takes words" in done.stderr
    assert not Path("made").exists()


SPAWNS = """\
import sys, torch, torch.distributed as dist

def train(rank, world):
    model = torch.nn.Linear(4, 4)
    if world > 1:
        dist.init_process_group("gloo", "tcp://127.0.0.1:29517", rank=rank, world_size=world)
        model = torch.nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for _ in range(4):
        optimizer.zero_grad()
        (model(torch.randn(6, 4)).square().mean() / world).backward()
        optimizer.step()

if __name__ == "__main__":
    train(0, 1) if "--alone" in sys.argv else torch.multiprocessing.spawn(train, (2,), 2)
"""


def test_the_one_process_of_a_command_need_not_join_a_group(project):
    project.write("train.py", SPAWNS)
    done = project.check("train.py", "--group=sim", "--cases=1")
    assert done.returncode == 0 and "always starts several ranks" in said(done), done
    done = project.check("train.py", "--group=sim", "--cases=1", "--one-process-with=--alone")
    assert done.failed == {MATCHES}, done


def test_a_probe_that_the_budget_has_no_room_for_is_a_skip(project):
    project.write(
        "train.py", HEAD, "import os\nif world == 1: os.nice(10)\nwhile world == 1: pass\n", loop()
    )
    done = project.check("train.py", *ONE_RUN, "--budget=20")
    assert done.returncode == 0 and "did not fit into its --budget" in said(done), done


def test_a_metric_of_one_rank_is_quoted_and_can_be_waived(project):
    script = SUBJECTS / "faulty/reports_first_shard.py"
    done = project.check(script, *ONE_RUN, f"--contract=unchecked={MATCHES}")
    assert done.failed == {METRICS} and re.search(r'It is the [\d.]+ in "', said(done)), done
    done = project.check(script, *ONE_RUN, "--contract=metrics=own")
    assert done.returncode == 0 and found(done, METRICS)["verdict"] == "skipped", done


def test_a_lazy_table_among_the_variables_is_left_alone(project):
    lazy = """
class Lazy(dict):
    def values(self):
        raise SystemExit("it has been loaded")
REGISTRY = Lazy()
"""
    script = (SUBJECTS / "faulty/reports_first_shard.py").read_text()
    project.write("train.py", lazy, script)
    done = project.check("train.py", *ONE_RUN, f"--contract=unchecked={MATCHES}")
    assert done.failed == {METRICS}, done


def test_experts_that_one_process_lacks_are_left_out_and_the_rest_is_judged(project):
    script = (SUBJECTS / "sound/keeps_one_expert_each.py").read_text()
    project.write("train.py", script)
    done = project.check("train.py", *ONE_RUN, "--one-process-with=--alone")
    assert done.returncode == 0 and "are each rank's own" in said(done), done
    project.write("train.py", script.replace("parameter.grad /= world", "pass"))
    assert project.check("train.py", *ONE_RUN).failed == {MATCHES}


def test_copies_of_a_layer_are_told_apart_in_a_flat_shard(project):
    sharded = """
from torch.distributed.fsdp import FullyShardedDataParallel
layer = nn.TransformerEncoderLayer(4, 2, 16)
model = FullyShardedDataParallel(nn.TransformerEncoder(layer, 3), device_id=torch.device("cpu"))
"""
    project.write("train.py", HEAD, sharded, loop())
    done = project.check("train.py", *ONE_RUN)
    assert found(done)["verdict"] == "pass" and "not found" not in said(done), done


FLAT_SHARDS = """\
import torch, torch.distributed as dist
from torch.nn.utils import parameters_to_vector, vector_to_parameters
dist.init_process_group("gloo")
rank, world = dist.get_rank(), dist.get_world_size()
torch.manual_seed(0)
model = torch.nn.Sequential(*(torch.nn.Linear(6, 6, bias=False) for _ in range(24)))
for layer in model:
    torch.nn.init.orthogonal_(layer.weight)
weights = list(model.parameters())
shard = torch.nn.Parameter(parameters_to_vector(weights).detach().chunk(world)[rank].clone())
optimizer = torch.optim.SGD([shard], lr=0.01)
torch.manual_seed(1 + rank)
for step in range(4):
    model.zero_grad()
    model(torch.randn(4, 6)).square().mean().backward()
    flat = parameters_to_vector([each.grad for each in weights])
    {reduction}
    shard.grad = flat.chunk(world)[rank].clone()
    optimizer.step()
    dist.all_gather_into_tensor(flat, shard.detach())
    vector_to_parameters(flat, weights)
"""


@pytest.mark.parametrize("reduction", ["", "dist.all_reduce(flat.div_(world))"])
def test_a_flat_shard_must_have_the_gradients_of_all_ranks(project, reduction):
    project.write("train.py", FLAT_SHARDS.format(reduction=reduction))
    done = project.check("train.py", "--fix=world=2", "--fix=nodes=1", "--group=sim")
    assert done.failed == (set() if reduction else {"matches-one-process"}), done
    assert not done.report["warnings"] and "skip  matches-one-process" not in done.stdout, done


SEGMENTS = """\
import torch, torch.distributed as dist
dist.init_process_group("gloo")
torch.manual_seed(dist.get_rank())
model, right = torch.nn.Conv2d(3, 5, 1).eval(), torch.zeros(())
share = zip(torch.randn(3, 2, 3, 4, 4), torch.randint(5, (3, 2, 8, 8)))
with torch.no_grad():
    for images, classes in share:
        scores = torch.nn.functional.interpolate(model(images), scale_factor=2)
        right += (scores.argmax(1) == classes).sum()
{reduction}
if dist.get_rank() == 0:
    print("right pixels", int(right))
else:
    print(f"took 00:{{int(right):02}}")  # A clock may seem to follow this rank's outputs so.
"""


@pytest.mark.parametrize(("reduction", "code"), [("", 1), ("dist.all_reduce(right)", 0)])
def test_a_metric_of_each_pixels_class_is_judged(project, reduction, code):
    project.write("train.py", SEGMENTS.format(reduction=reduction))
    done = project.check("train.py", "--fix=world=2", "--group=sim", "--require=metrics-match")
    assert done.returncode == code and done.failed <= {"metrics-match"}, done.stdout
