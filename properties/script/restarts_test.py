"""What resumes and saves-safely say, which runs they make, and the flags that steer them."""

import re
from pathlib import Path

import pytest
import rankcheck
import torch
from rankcheck._bench import served

ONE_RUN = ("--fix=world=2", "--fix=nodes=1", "--group=sim")
UNPROBED = "--contract=unchecked=matches-one-process"
RESUMES, SAFELY = "resumes", "saves-safely"

PARTS = {
    "start": "",
    "wants": 'os.path.exists("out/last.pt")',
    "load": 'optimizer.load_state_dict(saved["optimizer"])',
    "rate": "0.1 / (1 + step)",
    "seed": "step * 8 + rank",
    "saver": "rank == 0",
    "save": 'torch.save(state, "out/next"); os.replace("out/next", "out/last.pt")',
    "end": "",
}
SCRIPT = """\
import glob, os, shutil, sys, tempfile, time, torch, torch.distributed as dist
dist.init_process_group("gloo")
rank, first = dist.get_rank(), 0
os.makedirs("out", exist_ok=True)
torch.manual_seed(0)
model = torch.nn.Linear(8, 2)
optimizer = torch.optim.Adam(model.parameters())
{start}
if {wants}:
    saved = torch.load("out/last.pt")
    model.load_state_dict(saved["model"])
    first = saved["step"]
    {load}
wrapped = torch.nn.parallel.DistributedDataParallel(model)
for step in range(first, 16):
    x = torch.randn(4, 8, generator=torch.Generator().manual_seed({seed}))
    optimizer.param_groups[0]["lr"] = {rate}
    optimizer.zero_grad()
    wrapped(x).square().mean().backward()
    optimizer.step()
    if step % 4 == 3 and {saver}:
        state = dict(model=model.state_dict(), optimizer=optimizer.state_dict(), step=step + 1)
        {save}
dist.barrier()
{end}
"""
IN_PLACE = 'torch.save(state, "out/last.pt")'


@pytest.fixture
def check(project):
    def run(*flags, **parts):
        project.write("train.py", SCRIPT.format(**PARTS | parts))
        pins = () if any("--fix" in each for each in flags) else ONE_RUN
        done = project.check("train.py", *pins, UNPROBED, *flags)
        done.said = " ".join(done.stdout.split())
        properties = done.report.get("properties", [])
        done.held = {each["name"] for each in properties if each["verdict"] == "pass"}
        return done

    return run


def test_a_failure_names_what_is_lost_on_which_ranks_and_draws_both_runs(check):
    done = check("--html=../report.html", load=f"rank or {PARTS['load']}")
    assert done.failed == {RESUMES}, done
    assert "after step 8, the optimizer's state is lost on rank 1" in done.said
    assert "made at train.py:23, and the restart read out/last.pt at train.py:10" in done.said
    page = Path("../report.html").read_text()
    assert page.count("<polyline") == 4 and "distance from the saved weights" in page
    assert not Path("out").exists()


def test_a_saved_failure_is_replayed(check, project):
    (fixture,) = re.findall(r"replay (\S+json)", check(load="").said)
    assert served.run("replay", fixture, "train.py").returncode == 1
    project.write("train.py", SCRIPT.format(**PARTS))
    assert served.run("replay", fixture, "train.py").returncode == 0


@pytest.mark.parametrize(
    ("reset", "fault", "words"),
    [
        ("optimizer", {"load": ""}, "the optimizer's state is lost"),
        ("schedule", {"rate": "0.1 / (1 + step - first)"}, "learning rate starts again"),
        ("data", {"seed": "(step - first) * 8 + rank"}, "the data starts again"),
    ],
)
def test_what_a_script_drops_on_purpose_can_be_declared(check, reset, fault, words):
    done = check(**fault)
    assert done.failed == {RESUMES} and words in done.said and f"resets={reset}" in done.said, done
    assert RESUMES in check(f"--contract=resets={reset}", **fault).held


WARM_UP = "model(torch.ones(4, 8)).sum().backward()"


@pytest.mark.parametrize("part", ["start", "wants"])
@pytest.mark.parametrize(("load", "failed"), [(PARTS["load"], set()), ("", {RESUMES})])
def test_a_warm_up_before_the_load_is_no_step(check, part, load, failed):
    read = f'{PARTS["wants"]} and torch.load("out/last.pt")'
    warm_up = WARM_UP if part == "start" else f"[{read}, {WARM_UP}][0]"
    done = check(load=load, **{part: warm_up})
    assert done.failed == failed and (failed or {RESUMES, SAFELY} <= done.held), done
    assert ("the optimizer's state is lost" in done.said) == bool(failed), done


@pytest.mark.parametrize("loads", [True, False])
def test_a_warm_up_with_steps_between_the_read_and_the_load_is_no_fault(check, loads):
    start = f'is_read = {PARTS["wants"]} and torch.load("out/last.pt")\n'
    start += f"for _ in range(2): {WARM_UP}; dist.all_reduce(model.weight.grad); optimizer.step()"
    done = check(start=start, wants=f"is_read and {loads}")
    assert done.failed == (set() if loads else {RESUMES}) and RESUMES not in done.held, done
    assert ("it takes steps before it loads its weights" in done.said) == loads, done


@pytest.mark.parametrize(("load", "failed"), [(PARTS["load"], set()), ("", {RESUMES})])
def test_an_optimizer_is_judged_though_a_new_loss_scale_skips_all_its_steps(project, load, failed):
    start = 'scaler = torch.amp.GradScaler("cpu", init_scale=2.0**25)'
    script = SCRIPT.format(**PARTS | {"start": start, "load": load})
    loss = "wrapped(x).square().mean()"
    script = script.replace(loss, f"scaler.scale({loss}.half().float())")
    script = script.replace("optimizer.step()", "scaler.step(optimizer), scaler.update()")
    project.write("train.py", script)
    done = project.check("train.py", *ONE_RUN, UNPROBED, "--cases=1", "--require=resumes")
    assert done.failed == failed and done.returncode == len(failed), done
    assert done.report["saw"]["skipped_steps"] == 10, done


def test_other_random_numbers_only_earn_a_note(check):
    done = check(seed="step * 8 + rank + 1000 * first")
    assert RESUMES in done.held and not done.report["warnings"], done
    assert "does not go on bit for bit" in done.said


def test_a_rate_that_follows_the_clock_is_not_judged(check):
    start = "began = torch.tensor(time.time(), dtype=torch.float64); dist.broadcast(began, 0)"
    done = check(start=start, rate="0.1 / (1 + step + float(began) % 1)")
    assert RESUMES in done.held and "differs between any two runs" in done.said, done


def test_saving_costs_one_run_if_nothing_is_read_and_none_if_nothing_is_saved(check):
    unsaved, unread = check(saver="False"), check(wants="False")
    assert "the script saved no weights" in unsaved.said
    assert re.search("read no save before it trained.*--resume-with", unread.said), unread
    assert (unsaved.report["runs"], unread.report["runs"]) == (1, 2)
    assert "the run ended after 2 steps, before its first save" in check("--steps=2").said


def test_a_file_that_the_training_did_not_write_is_no_save(check, project):
    torch.manual_seed(0)
    torch.save(torch.nn.Linear(8, 2).state_dict(), "pretrained.pt")
    done = check(start='model.load_state_dict(torch.load("pretrained.pt"))', wants="False")
    assert done.returncode == 0 and "read no save before it trained" in done.said, done


def test_resume_with_is_a_flag_a_key_and_an_argument(check, project):
    parts = {"wants": 'sys.argv[1:] == ["--from", "the last"]', "load": ""}
    words = "--from 'the last'"
    assert check(**parts).returncode == 0
    done = check(f"--resume-with={words}", **parts)
    assert done.failed == {RESUMES} and re.search("replay: .*--resume-with", done.said), done
    project.write(
        "rankcheck.toml",
        f'[[check]]\nkind = "script"\nsubject = "train.py"\nresume-with = "{words}"\n',
        'fix = { world = 2 }\ngroup = "sim"\n',
    )
    assert project.check().failed == {RESUMES}
    with pytest.raises(AssertionError, match="the optimizer's state is lost"):
        rankcheck.check("script", "train.py", resume_with=words, fix={"world": 2}, group="sim")


@pytest.mark.parametrize("is_command", [False, True])
def test_a_restart_has_torchruns_count(project, is_command):
    wants = 'os.environ["TORCHELASTIC_RESTART_COUNT"] != "0"'
    load = f'os.environ["TORCHELASTIC_RESTART_COUNT"] == "2" or {PARTS["load"]}'
    project.write("train.py", SCRIPT.format(**PARTS | {"wants": wants, "load": load}))
    launch = ("--", "torchrun", "--nproc-per-node=2", "train.py")
    done = project.check("--group=sim", UNPROBED, *(launch if is_command else ("train.py",)))
    assert done.failed == {RESUMES} and "after a second restart" in done.stdout, done


def test_each_node_keeps_its_own_disk(check):
    flags = "--fix=world=2", "--fix=nodes=2", "--group=sim"
    assert RESUMES in check(*flags).held
    assert RESUMES in check(*flags, "--contract=files=per-node").failed
    done = check(*flags, "--contract=files=per-node", saver='os.environ["LOCAL_RANK"] == "0"')
    assert RESUMES in done.held and done.failed == {SAFELY}, done


def test_an_elastic_restart_has_another_number_of_ranks(check):
    assert RESUMES in check("--contract=resume=elastic").held
    load = f"dist.get_world_size() > 2 or {PARTS['load']}"
    assert RESUMES in check(load=load).held
    done = check("--contract=resume=elastic", load=load)
    assert done.failed == {RESUMES} and "a restart on 3 ranks" in done.said, done


def test_other_properties_judge_a_restart(check):
    done = check(
        "--fix=world=2", "--fix=nodes=1", seed="step * 8 + (0 if first else rank) + 999 * first"
    )
    assert done.failed == {"data-sharded"}, done
    assert "data-sharded: after a restart from the save after step 8" in done.said
    assert "on Gloo: the same" in done.said and "Flaky" not in done.said


def test_a_race_in_a_restart_is_probed_there(check):
    start = 'rank == 0 and os.path.exists("out/last.pt") and open("out/note", "w").close()'
    done = check(start=start, load=f'open("out/note").close(); {PARTS["load"]}')
    assert "files-ordered: after a restart from the save after step 8" in done.said, done


@pytest.mark.parametrize(
    ("save", "words"),
    [
        (
            IN_PLACE,
            "dies while out/last.pt is written, in the save after step 12, the restart fails",
        ),
        (
            'torch.save(state, "out/next"); [*map(os.remove, glob.glob("out/*.pt"))]; '
            'os.rename("out/next", "out/last.pt")',
            "just before a file is renamed to out/last.pt.* begins from nothing",
        ),
        (
            'os.mkdir("out/work"); torch.save(state, "out/work/next"); '
            'os.replace("out/work/next", "out/last.pt"); os.rmdir("out/work")',
            "just before out/work/next is written.*raised FileExistsError",
        ),
    ],
)
def test_the_first_point_in_a_save_that_fails_is_named(check, save, words):
    done = check(save=save)
    assert done.failed == {SAFELY} and re.search(words, done.said), done
    assert check("--contract=saves=in-place", save=save).returncode == 0


@pytest.mark.parametrize("waits", [False, True])
def test_a_mark_that_does_not_wait_for_a_slow_rank_is_found(check, waits):
    """Rank 0 is the slower here, so only a rank that is held back shows it."""
    done = check(
        wants='os.path.exists("out/last.pt") and (step := torch.load("out/last.pt")["step"])',
        load='optimizer.load_state_dict(torch.load(f"out/{step}-{rank}"))',
        saver="True",
        save='rank or time.sleep(0.02); torch.save(state["optimizer"], f"out/{step + 1}-{rank}"); '
        + "dist.barrier(); " * waits
        + 'rank or (torch.save(state, "out/next"), os.replace("out/next", "out/last.pt"))',
    )
    assert done.failed == (set() if waits else {SAFELY}) and RESUMES in done.held, done


def test_a_save_that_the_arguments_name_is_not_asked_for_before_it_is_whole(check):
    done = check(
        "--resume-with=out/8.pt",
        start="load = torch.load; torch.load = lambda _: load(sys.argv[1])",
        wants="sys.argv[1:] and os.path.exists(sys.argv[1])",
        rate="1e-4",
        save='torch.save(state, f"out/{step + 1}.pt")',
    )
    assert {RESUMES, SAFELY} <= done.held and "--resume-with names one" in done.said, done


def test_a_restart_that_takes_a_crash_for_the_end_fails(check):
    save = 'open("out/busy", "w").close(); ' + PARTS["save"] + '; os.remove("out/busy")'
    done = check(start='os.path.exists("out/busy") and sys.exit()', save=save)
    assert done.failed == {SAFELY} and "the restart trains nothing" in done.said, done


@pytest.mark.parametrize(("every", "failed"), [("step % 4 == 0", set()), ("True", {RESUMES})])
def test_going_back_to_the_epochs_start_fails_if_it_repeats_several_steps(project, every, failed):
    source = f"""
    import os, torch, torch.distributed as dist
    dist.init_process_group("gloo")
    torch.manual_seed(0)
    model, data, step = torch.nn.Linear(4, 1), torch.randn(32, 4), 0
    if os.path.exists("last.pt"):
        state, step = torch.load("last.pt")
        model.load_state_dict(state)
    wrapped = torch.nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    sampler = torch.utils.data.DistributedSampler(data)
    for epoch in range(step // 4, 4):
        sampler.set_epoch(epoch)
        for step, x in enumerate(torch.utils.data.DataLoader(data, 4, sampler=sampler), 4 * epoch):
            optimizer.zero_grad()
            wrapped(x).square().mean().backward()
            optimizer.step()
            if dist.get_rank() == 0 and {every}:
                torch.save((model.state_dict(), step), "next")
                os.replace("next", "last.pt")
    """
    project.write("train.py", source)
    done = project.check("train.py", *ONE_RUN, UNPROBED + ",saves-safely")
    assert done.failed == failed and (failed or "last step's batch" in done.stdout), done


def test_a_plain_final_model_does_not_hide_compressed_checkpoints(check):
    done = check(
        start="import gzip; load = torch.load; torch.load = lambda path: load(gzip.open(path))",
        save='torch.save(state, file := gzip.open("out/last.pt", "wb")); file.close()',
        end='rank or torch.save(model.state_dict(), "final.pt")',
    )
    assert done.failed == {SAFELY}, done


def test_a_move_from_the_temporary_folder_earns_a_warning(check):
    save = 'torch.save(state, name := tempfile.mkstemp()[1]); shutil.move(name, "out/last.pt")'
    done = check(save=save)
    assert SAFELY in done.held and "only if the two are on one file system" in done.said, done


def test_checkpoints_that_are_cleared_away_at_the_end_are_still_tried(check):
    assert check(load="", end='rank or shutil.rmtree("out")').failed == {RESUMES}


def test_a_script_that_refuses_its_old_folder_is_not_blamed(check):
    done = check(start='assert not os.listdir("out")', wants="False")
    assert done.returncode == 0 and "raised AssertionError at train.py:8" in done.said, done


def test_restarts_write_nothing_really_and_find_nothing_that_was(check):
    done = check("--in-place", save=IN_PLACE)
    assert done.failed == {SAFELY} and RESUMES in done.held, done
    assert torch.load("out/last.pt")["step"] == 16


def test_a_checkpoint_that_the_user_has_already_is_where_all_runs_begin(check):
    check("--in-place", "--steps=4")
    before = Path("out/last.pt").read_bytes()
    assert {RESUMES, SAFELY} <= check().held
    assert check(save=IN_PLACE).failed == {SAFELY}
    assert Path("out/last.pt").read_bytes() == before


@pytest.mark.parametrize(("first", "failed"), [("epoch + 1", set()), ("epoch", {"strict"})])
def test_a_save_is_dated_by_the_steps_that_were_dropped_too(project, first, failed):
    source = f"""
    import os, torch, torch.distributed as dist
    dist.init_process_group("gloo")
    torch.manual_seed(0)
    model, data, first = torch.nn.Linear(8, 2), torch.randn(32, 8), 0
    optimizer = torch.optim.Adam(model.parameters())
    if os.path.exists("last.pt"):
        weights, state, first = torch.load("last.pt")
        model.load_state_dict(weights), optimizer.load_state_dict(state)
    wrapped = torch.nn.parallel.DistributedDataParallel(model)
    sampler = torch.utils.data.DistributedSampler(data)
    for epoch in range(first, 4):
        sampler.set_epoch(epoch)
        for step, x in enumerate(torch.utils.data.DataLoader(data, 4, sampler=sampler)):
            optimizer.zero_grad()
            (wrapped(x).square().mean() * (1 if step < 3 else torch.inf)).backward()
            if model.weight.grad.isfinite().all():
                optimizer.step()
        if dist.get_rank() == 0:
            torch.save((model.state_dict(), optimizer.state_dict(), {first}), "next")
            os.replace("next", "last.pt")
    """
    project.write("train.py", source)
    done = project.check("train.py", *ONE_RUN, "--strict", UNPROBED + ",saves-safely")
    assert done.failed == failed and "middle of an epoch" not in done.stdout, done.stdout
