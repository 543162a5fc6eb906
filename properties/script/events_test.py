"""Which events a search tries, what counts under them, and the flags that steer them."""

import re

import pytest
from rankcheck._bench import served

ONE_LAYOUT = ("--fix=world=2", "--fix=nodes=1", "--group=sim")
UNPROBED = "--contract=unchecked=matches-one-process"

PARTS = {"start": "", "forward": "y = model(x)", "after_forward": "", "after_step": ""}
PARTS["before_step"] = ""
SCRIPT = """\
import datetime, os, queue, signal, sys, torch, torch.distributed as dist
from time import monotonic
dist.init_process_group("gloo")
rank, world, stop = dist.get_rank(), dist.get_world_size(), []
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 2))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
{start}
for step in range(1, 9):
    x = torch.randn(4, 8)
    optimizer.zero_grad()
    {forward}
    {after_forward}
    y.square().mean().backward()
    {before_step}
    optimizer.step()
    {after_step}
dist.barrier()
"""
SKIPS = "if y.isnan().any():\n        continue"
# Or else one rank's NaN would reach the weights, and so every later output on all ranks.
SCRUBS = {"before_step": "[each.grad.nan_to_num_() for each in model.parameters()]"}
HANDLES = "signal.signal(signal.SIGUSR1, lambda *_: stop.append(1))"


@pytest.fixture
def check(project):
    def run(*flags, pins=ONE_LAYOUT, **parts):
        project.write("train.py", SCRIPT.format(**PARTS | parts))
        done = project.check("train.py", *pins, UNPROBED, *flags)
        done.said = " ".join(done.stdout.split())
        done.fired = done.report.get("saw", {}).get("events")
        return done

    return run


def test_no_run_is_spent_on_an_event_that_nothing_could_notice(check):
    done = check()
    assert done.returncode == 0 and done.report["runs"] == 1 and done.fired == [], done
    assert "event=nan,out-of-memory,clock,signal,short-data,alike-batch" in done.said


@pytest.mark.parametrize(
    ("event", "parts"),
    [
        ("nan", {"after_step": "print(y.sum().item())"}),
        (
            "out-of-memory",
            {"forward": "try:\n        y = model(x)\n    except RuntimeError:\n        raise"},
        ),
        ("clock", {"after_step": "monotonic()"}),
        ("signal", {"start": HANDLES}),
    ],
)
def test_an_event_is_tried_where_something_could(check, event, parts):
    done = check(**parts)
    assert done.returncode == 0 and done.fired == [event], done
    assert done.report["tried"]["event"] == ["none", event]
    assert check(f"--contract=never={event}", **parts).fired == []


def test_a_failure_tells_its_story_and_is_shrunk_confirmed_and_replayed(check, project):
    done = check(pins=("--fix=world=3",), after_forward=SKIPS)
    story = "at step 1 rank 0's output was NaN, so it went on at train.py:13 while rank 1 waited at"
    assert done.failed == {"completes"} and f"{story} train.py:14" in done.said, done
    assert "on Gloo: " in done.said and "on Gloo: passes" not in done.said
    assert "--contract never=nan" in done.said
    (fixture,) = re.findall(r"replay (\S+json)", done.said)
    assert served.run("replay", fixture, "train.py").returncode == 1
    project.write("train.py", SCRIPT.format(**PARTS))
    assert served.run("replay", fixture, "train.py").returncode == 0


def test_an_event_can_be_pinned_and_a_longer_search_finds_its_rank_and_step(check):
    rare = {"after_forward": SKIPS.replace("if ", "if rank == 0 and step == 6 and ")} | SCRUBS
    assert check(**rare).returncode == 0
    assert check("--fix=event=nan", "--fix=rank=1", "--fix=step=6", **rare).returncode == 0
    assert check("--fix=event=nan", "--fix=rank=0", "--fix=step=6", **rare).failed == {"completes"}
    rare = {"after_forward": SKIPS.replace("if ", "if rank == 0 and ")} | SCRUBS
    assert check(**rare).returncode == 0
    for longer in ("--cases=5", "--budget=601"):
        assert "with the event nan on rank 0 at step 1" in check(longer, **rare).said


def test_a_longer_search_tries_pairs(check):
    parts = {
        **SCRUBS,
        "start": HANDLES + "; bad = False",
        "after_forward": "bad |= bool(y.isnan().any())",
        "after_step": "if step == 4 and stop and bad:\n        dist.barrier()",
    }
    assert check(**parts).returncode == 0
    assert "the event signal on rank" in (said := check("--budget=601", **parts).said), said
    assert "and also nan" in said


def test_an_event_is_not_blamed_for_what_fails_without_it(check):
    done = check("--fix=event=clock", after_step="monotonic(); rank or step < 5 or dist.barrier()")
    assert done.failed == {"completes"} and "clock jumped" not in done.said, done


@pytest.mark.parametrize("clock", ["monotonic()", "datetime.datetime.now().timestamp()"])
def test_a_clock_jumps_in_the_step_that_reads_it(check, clock):
    after_step = f"if step == 5 and {clock} - began > 3600:\n        dist.barrier()"
    done = check(start=f"began = {clock}", after_step=after_step)
    assert done.failed == {"completes"} and "at step 5 rank 0's clock jumped" in done.said, done


def test_a_jump_disturbs_no_time_out_and_no_order_of_files(check):
    """A thread waits through the jump, and rank 1 writes before rank 0 reads."""
    start = (
        "import threading; inbox = queue.Queue(); "
        "(waiter := threading.Thread(target=lambda: stop.append(inbox.get(timeout=60)))).start()"
    )
    after_step = """monotonic()
    rank and open(f"step-{step}", "w").close()
    dist.barrier()
    open(f"step-{step}").close()
    if step == 8:
        inbox.put(1)
        waiter.join()
        stop or dist.barrier()"""
    done = check(start=start, after_step=after_step)
    assert done.returncode == 0 and done.fired == ["clock"] and not done.report["warnings"], done


@pytest.mark.parametrize(
    ("ending", "is_fault"),
    [("raise ValueError", False), ("sys.exit(0)", False), ("os._exit(3)", False), ("break", True)],
)
def test_a_rank_may_end_the_job_but_not_leave_the_others_waiting(check, ending, is_fault):
    done = check(after_forward=SKIPS.replace("continue", ending))
    assert done.returncode == is_fault and done.fired == ["nan"], done


def test_a_checkpoint_that_is_lost_to_the_timing_of_a_signal_earns_a_warning(check):
    after_step = (
        'if stop:\n        rank or torch.save(model.state_dict(), "last.pt")\n        sys.exit()'
    )
    done = check(start=HANDLES, after_step=after_step)
    assert done.returncode == 0 and "A checkpoint is lost if a signal reaches" in done.said, done


def test_only_a_hang_or_a_drift_counts_on_seven_ranks(check):
    pins = ("--group=sim",)
    hangs = check(pins=pins, after_step="rank < 24 % world and dist.barrier()")
    assert hangs.failed == {"completes"} and "smallest case: 5 ranks" in hangs.said, hangs
    refuses = check(pins=pins, after_step="assert 24 % world == 0")
    assert refuses.returncode == 0 and not refuses.report["warnings"], refuses
    assert any("7 ranks, on which it raised" in each for each in refuses.report["untried"])


DROPS_TOGETHER = """\
import torch, torch.distributed as dist
dist.init_process_group("gloo")
group = dist.new_group()
torch.manual_seed(0)
model = torch.nn.Linear(8, 2, bias=False)
torch.manual_seed(dist.get_rank())
for step in range(8):
    model(torch.randn(4, 8)).square().mean().backward()
    own, model.weight.grad = model.weight.grad, None
    dist.all_reduce(total := own.nan_to_num(), group=group)
    dist.all_reduce(shared := own.clone(), group=group)
    if {judged}.isfinite().all():
        model.weight.data -= 0.01 * total
"""


@pytest.mark.parametrize(("judged", "failed"), [("shared", set()), ("own", {"replicas-agree"})])
def test_only_one_rank_may_show_a_step_that_all_have_dropped(project, judged, failed):
    project.write("train.py", DROPS_TOGETHER.format(judged=judged))
    done = project.check("train.py", *ONE_LAYOUT, UNPROBED)
    assert done.failed == failed and done.report["saw"]["events"] == ["nan"], done
