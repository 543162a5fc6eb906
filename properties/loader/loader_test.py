"""The kind `loader` as a user meets it, beyond the verdicts of its catalogue."""

import json
import os
import subprocess
import textwrap
from pathlib import Path

import pytest
import torch
from rankcheck._bench import served
from rankcheck._worker.drivers.loader import items

SUBJECTS = Path(__file__).with_name("subjects")
EXAMPLE = f"{Path(__file__).parents[2]}/examples/stream.py:Stream"
EXACT = ["--contract=remainder=exact", "--contract=lengths=any"]
STREAM = """
import os, time
from torch.utils.data import IterableDataset, get_worker_info

class Stream(IterableDataset):
    def __init__(self, size, rank, world_size):
        self.own = range(size)[rank::world_size]

    def __iter__(self):
        info = get_worker_info()
        if info and info.id == 1:
            open("workers", "a").write(f"{os.getpid()} ")
            MISDEED
        yield from self.own[info.id :: info.num_workers] if info else self.own
"""


def run(folder, *words, **variables):
    if variables:
        options = {"capture_output": True, "text": True, "env": os.environ | variables}
        done = subprocess.run(["rankcheck", *words], cwd=folder, **options)
    else:
        done = served.run(*words, cwd=folder)
    return done.returncode, " ".join((done.stdout + done.stderr).split())


def check(folder, subject, *flags, **variables):
    return run(folder, "check", "loader", subject, "--seed=1", "--group=sim", *flags, **variables)


def test_a_failure_names_the_workers_and_is_drawn_and_replayed(tmp_path):
    code, printed = check(tmp_path, EXAMPLE, *EXACT, "--fail-fast", "--html=report.html")
    assert code == 1, printed
    assert "sample 0 comes from rank 0's worker 0 and rank 0's worker 1" in printed
    assert "smallest case: 1 rank with 2 workers, 1 sample in 1 shard" in printed
    assert "its worker 1" in (tmp_path / "report.html").read_text()
    (fixture,) = tmp_path.glob(".rankcheck/*.json")
    assert run(tmp_path, "replay", fixture, EXAMPLE, "--group=sim")[0] == 1


def test_a_lost_sample_is_traced_to_its_shard(tmp_path):
    subject = f"{SUBJECTS}/faulty.py:DropsLeftoverShards"
    pins = ["--fix=world=1", "--fix=num_workers=2", "--fix=shards=[2,2,1]", "--fix=shuffle=false"]
    code, printed = check(tmp_path, subject, *EXACT, *pins, "--cases=1")
    assert (code, "nothing comes from shard 2, which holds [4]" in printed) == (1, True), printed


def test_pinned_numbers_are_accounted_for(tmp_path):
    pins = ["--fix=world=3", "--fix=num_workers=2", "--fix=shards=4", "--fix=size=40"]
    subject = f"{SUBJECTS}/sound.py:Shards"
    code, printed = check(tmp_path, subject, *EXACT, *pins, "--fix=cut=equal", "--cases=2")
    assert code == 0, printed
    assert "20 indices on rank [0]" in printed
    assert "10 indices on ranks [1, 2]" in printed
    pins = ["--fix=world=2", "--fix=size=5", "--fix=shuffle=false", "--fix=drop_last=false"]
    code, printed = check(tmp_path, f"{SUBJECTS}/sound.py:plain", *pins, "--cases=1")
    assert (code, "padded: [0]" in printed) == (0, True), printed


@pytest.mark.parametrize(
    ("misdeed", "words"),
    [
        ("raise OSError('no disk')", ["in DataLoader worker process 1: no disk", "mine.py:13"]),
        ("os.abort()", ["RuntimeError DataLoader worker"]),
        ("time.sleep(600)", ["did not finish", "mine.py:13"]),
        ("self.kept = [bytearray(b'x' * 2**20) for _ in range(600)]; time.sleep(600)", ["300 MiB"]),
    ],
)
def test_an_unruly_worker_fails_its_rank_and_is_ended(tmp_path, misdeed, words):
    (tmp_path / "mine.py").write_text(STREAM.replace("MISDEED", misdeed))
    pins = ["--fix=world=1", "--fix=num_workers=2", "--fix=size=2", "--fix=persistent=false"]
    flags = [*EXACT, *pins, "--cases=1", f"--timeout={1 if 'did not finish' in words else 30}"]
    code, printed = check(tmp_path, "mine.py:Stream", *flags, RANKCHECK_MEMORY_MIB="300")
    assert code == 1, printed
    assert all(word in printed for word in ["FAIL completes", *words]), printed
    workers = (tmp_path / "workers").read_text().split()
    assert workers
    assert not [pid for pid in workers if Path("/proc", pid).exists()]


def test_lines_that_only_workers_run_count_as_reached(tmp_path):
    (tmp_path / "mine.py").write_text(STREAM.replace("MISDEED", "self.seen = True"))
    code, printed = check(tmp_path, "mine.py:Stream", *EXACT, "--cases=6", "--max-world=2")
    assert (code, "lines not reached" in printed) == (0, False), printed


def test_a_recording_shows_a_change_of_order(tmp_path):
    source = STREAM.replace("MISDEED", "pass")
    (tmp_path / "mine.py").write_text(source)
    words = ["loader", "mine.py:Stream", *EXACT, "--cases=8", "--max-world=2", "--group=sim"]
    code, printed = run(tmp_path, "golden", "record", *words, "-o", "golden")
    assert code == 0, printed
    verify = ["golden", "verify", "golden", "loader", "mine.py:Stream", "--group=sim"]
    assert run(tmp_path, *verify)[0] == 0
    (tmp_path / "mine.py").write_text(source.replace("range(size)", "range(size)[::-1]"))
    assert run(tmp_path, *verify)[0] == 1


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("return [{'index': 0}]", "its items have no 'id', but 'index'"),
        ("return ['a.png']", "it yields 'a.png'"),
        ("return 3", "it gives a int, which is not iterable"),
    ],
)
def test_what_is_no_loader_is_wrong_usage(tmp_path, body, words):
    (tmp_path / "mine.py").write_text(f"def make(size):\n{textwrap.indent(body, ' ')}")
    code, printed = check(tmp_path, "mine.py:make", *EXACT)
    assert (code, words in printed) == (2, True), printed


def test_the_kind_sampler_gives_its_verdict_and_points_here(tmp_path):
    words = ["check", "sampler", f"{SUBJECTS}/faulty.py:IgnoresWorkers", "--cases=10"]
    code, printed = run(tmp_path, *words, "--contract=remainder=exact", "--json=report.json")
    assert (code, "the kind `loader`" in printed) == (0, True), printed
    assert json.loads((tmp_path / "report.json").read_text())["checks"][0]["kind"] == "sampler"


@pytest.mark.parametrize("resume", ["exact", "no-loss"])
@pytest.mark.parametrize(("after_a_pass", "fails"), [("self.start = 0", False), ("pass", True)])
def test_a_position_that_outlives_its_epoch_fails(tmp_path, after_a_pass, fails, resume):
    source = f"""
        from torch.utils.data import IterableDataset

        class Stream(IterableDataset):
            start = position = 0
            def __init__(self, size, rank, world_size): self.own = range(size)[rank::world_size]
            def set_epoch(self, epoch): pass
            def state_dict(self): return self.position
            def load_state_dict(self, state): self.start = self.position = state
            def __iter__(self):
                for self.position in range(self.start + 1, len(self.own) + 1):
                    yield self.own[self.position - 1]
                self.position = 0
                {after_a_pass}
    """
    (tmp_path / "own.py").write_text(textwrap.dedent(source))
    flags = "--contract=shuffles=no", "--contract=never=save-at-end", "--fix=num_workers=0"
    flags += f"--contract=resume={resume}", "--cases=10", "--fail-fast"
    code, printed = check(tmp_path, "own.py:Stream", *EXACT, *flags)
    assert (code, "outlives its epoch" in printed) == (fails, fails), printed
    assert ("--contract never=save-at-end,epoch-after-resume" in printed) == fails, printed


@pytest.mark.parametrize(
    ("name", "remainder", "words"),
    [
        ("SavesWhatItLacks", "pad", ["its state: KeyError: 'taken'", "--contract resume=none"]),
        ("StarvesTheEndOfAShard", "drop", ["--contract shuffles=shards"]),
    ],
)
def test_a_failure_names_its_waiver(tmp_path, name, remainder, words):
    flags = f"--contract=remainder={remainder}", "--max-world=2", "--fail-fast"
    code, printed = check(tmp_path, f"{SUBJECTS}/faulty.py:{name}", *flags)
    assert (code, all(word in printed for word in words)) == (1, True), printed


def test_workers_by_another_name_can_be_held_at_a_number(tmp_path):
    subject = f"{SUBJECTS}/faulty.py:doubles_with_workers"
    flags = *EXACT, "--cases=2", "--max-world=2", "--fail-fast"
    assert check(tmp_path, subject, *flags, "--arg=workers=1")[0] == 0
    code, printed = check(tmp_path, subject, *flags, "--arg=workers=3")
    assert (code, "1 rank with 3 workers" in printed) == (1, True), printed


@pytest.mark.parametrize(
    ("item", "samples"),
    [
        (3, [(3, None)]),
        ([3, 4], [(3, None), (4, None)]),
        ((3, 4), [(3, None)]),
        ([3, 0.5], [(3, None)]),
        ([torch.tensor([3, 4]), torch.zeros(2, 5)], [(3, None), (4, None)]),
        ({"id": torch.tensor([3, 4]), "noise": torch.tensor([1, 2])}, [(3, "1"), (4, "2")]),
        ({"id": [3, 4], "noise": 0.5}, [(3, "0.5"), (4, None)]),
        ([{"id": 3, "noise": 1}, {"id": 4, "noise": 2}], [(3, "1"), (4, "2")]),
        ([(3, "a"), (4, "b")], [(3, None), (4, None)]),
    ],
)
def test_ids_are_found_in_every_form_of_item(item, samples):
    assert items.samples(*items.parts(item, "id")) == samples
