"""`rankcheck.given` as a user meets it: in this process, under pytest, and by the command."""

import os
import random
import re
import subprocess
import sys
import textwrap
import threading

import numpy
import pytest
import rankcheck as rc
import torch
import torch.distributed as dist
from rankcheck._bench import served

QUICK = rc.settings(cases=20, max_world=3, seed=1, group="sim")
HEAD = "import pytest, torch, rankcheck as rc\nimport torch.distributed as dist\n"
MEAN = """
@rc.given(x=rc.rows(per_rank="nonempty"), scale=rc.floats(1, 2), seed=rc.booleans())
def test_mean(x, scale, seed):
    mean = x.mean() * scale
    dist.all_reduce(mean)
    rc.same_as_one_process({"mean": [mean / dist.get_world_size()]})
"""


@pytest.fixture(autouse=True)
def _no_saved_cases(tmp_path, monkeypatch):
    monkeypatch.setattr("rankcheck._given.fixtures", str(tmp_path / "saved"))


def summed(tensor):
    total = tensor.clone()
    dist.all_reduce(total)
    return total


def check(body, **inputs):
    QUICK(rc.given(**inputs)(body))()


def report(body, error=AssertionError, **inputs):
    with pytest.raises(error) as raised:
        check(body, **inputs)
    return str(raised.value)


def run(folder, source, *words):
    (folder / "test_mine.py").write_text(HEAD + textwrap.dedent(source))
    if words[0] == "rankcheck":
        done = served.run(*words[1:], cwd=folder)
    else:
        command = [sys.executable, "-m", *words]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


@QUICK
@pytest.mark.parametrize("reduce", [torch.sum, lambda x: x.square().sum()])
@rc.given(x=rc.rows("width"), width=rc.integers(1, 3))
def test_parameters_and_fixtures_reach_the_ranks(x, width, reduce, tmp_path):
    assert x.shape[1:] == (width,)
    assert tmp_path.is_dir()
    rc.same_as_one_process(summed(reduce(x)))


class TestInAClass:
    def setup_method(self):
        self.factor = 3

    @rc.given(x=rc.rows())
    @QUICK
    def test_has_its_instance(self, x):
        assert self.factor == 3
        rc.same_as_one_process(x * self.factor, joined=0)


@QUICK
@rc.given(
    whole=rc.tensors(2, "n", dtype=torch.int32, low=-1, high=1),
    piece=rc.tensors(2, "n", dtype=torch.bfloat16, low=0.1, high=0.3, split=-1),
    even=rc.rows(dtype=torch.bool, per_rank="equal"),
    n=rc.integers(1, 12, multiple_of="world"),
    rate=rc.floats(-1, 0.5),
    flag=rc.booleans(),
    act=rc.sampled_from([torch.relu, None]),
)
def test_inputs_are_as_declared(whole, piece, even, n, rate, flag, act):
    assert (whole.dtype, whole.shape) == (torch.int32, (2, n))
    assert whole.abs().max() <= 1
    assert piece.shape[1] * dist.get_world_size() == n
    assert 0.1 <= piece.double().min() <= piece.double().max() <= 0.3
    assert (type(rate), type(flag)) == (float, bool)
    assert -1 <= rate <= 0.5
    assert act in (torch.relu, None)
    rc.same_on_all_ranks([whole, len(even), n, rate, flag, act is None])
    rc.same_as_one_process(piece, joined=1)


@rc.settings(cases=5, max_world=2, seed=1, device="cuda")
@rc.given(x=rc.rows())
def test_inputs_are_on_a_pretended_gpu(x):
    assert x.is_cuda
    rc.same_as_one_process(summed(x.sum()))


def test_a_failure_has_inputs_to_paste_and_the_ranks_traceback():
    def body(x, k):
        assert dist.get_rank() == 0 or x.sum() < k

    text = report(body, x=rc.rows(2, per_rank="equal"), k=rc.integers(3, 9))
    pasted = {"torch": torch}
    exec(textwrap.dedent(re.search(r" *# every rank.*# rank 1\n[^\n]*", text, re.S)[0]), pasted)
    assert (pasted["k"], pasted["x"].shape) == (3, (1, 2))
    assert pasted["x"].sum() >= 3
    assert re.search(r'given_test.py", line \d+, in body\n +assert dist.get_rank', text)
    assert "It fails on one process too" not in text


def test_a_body_that_raises_on_one_process_is_reported_as_that():
    assert "It fails on one process too" in report(lambda x: x[99], x=rc.rows())


@pytest.mark.parametrize(
    ("value", "words"),
    [
        (lambda x: {"a": (1, len(x))}, "value['a'][1] differs"),
        (lambda x: numpy.array([len(x)]), "value differs"),
        (lambda x: "a" * len(x), "value differs"),
        (lambda x: [0] * len(x), "in its length"),
        (lambda x: {len(x): 0}, "in its keys"),
        (lambda x: x, "in its shape"),
        (lambda x: None if dist.get_rank() else 0, "value differs"),
    ],
)
def test_a_difference_is_found_in_any_value(value, words):
    assert words in report(lambda x: rc.same_as_one_process(value(x)), x=rc.rows())


def test_order_and_tolerance_count_unless_they_are_waived():
    def flipped(**options):
        return lambda x: rc.same_as_one_process(x.flip(0), joined=0, **options)

    def rough(**options):
        return lambda x: rc.same_as_one_process(1 + 1e-4 * dist.get_world_size(), **options)

    assert "the joined ranks" in report(flipped(), x=rc.rows(2))
    check(flipped(ordered=False), x=rc.rows(2))
    assert "give rtol or atol" in report(rough(), x=rc.rows())
    assert "FAIL" in report(rough(rtol=1e-5), x=rc.rows())
    check(rough(atol=1e-3), x=rc.rows())


@pytest.mark.parametrize(
    ("value", "words"),
    [
        (lambda x: summed(torch.nn.functional.dropout(x).sum()), "depends on how much of the data"),
        (lambda x: random.SystemRandom().random(), "with the same seeds differ"),
    ],
)
def test_chance_is_inconclusive_and_the_other_assertions_are_still_judged(value, words):
    text = report(lambda x: rc.same_as_one_process(value(x)), x=rc.rows(8))
    assert text.startswith("the check is inconclusive")
    assert words in text

    def both(x):
        rc.same_as_one_process(value(x))
        rc.same_on_all_ranks(dist.get_rank())

    assert "FAIL  same-on-all-ranks" in report(both, x=rc.rows(8))


@pytest.mark.parametrize("same", [rc.same_as_one_process, rc.same_on_all_ranks])
@pytest.mark.parametrize(
    ("value", "words"),
    [
        (lambda total: total * torch.nan, "value is NaN"),
        (lambda total: [torch.nan, torch.nan], "value is NaN"),
        (lambda total: {"total": total, "mean": torch.nan}, "value['mean'] is NaN"),
    ],
)
def test_a_value_that_is_always_nan_is_inconclusive(same, value, words):
    def body(x):
        same(dist.get_world_size() > 0)
        same(value(summed(x.sum())))

    text = report(body, x=rc.rows())
    assert text.startswith("the check is inconclusive")
    assert words in text


def test_a_value_that_is_nan_in_part_or_at_times_is_judged():
    def body(x):
        total = summed(x.sum())
        rc.same_as_one_process([total, torch.nan])
        rc.same_on_all_ranks(total.sqrt())

    check(body, x=rc.rows())


def test_assume_drops_a_case_on_all_ranks_and_dropping_all_is_no_pass():
    def body(x):
        rc.assume(len(x))
        rc.same_as_one_process(summed(x.mean() * len(x)))

    check(body, x=rc.rows())
    assert "inconclusive" in report(lambda x: rc.assume(dist.get_rank() == 0), x=rc.rows())


@pytest.mark.parametrize(
    ("declared", "words"),
    [
        (rc.rows("depth"), "neither a size nor the name of an integer input"),
        (rc.rows(low=2, high=1), "low, 2, is above high, 1"),
        (rc.rows(per_rank="same"), "per_rank"),
        (rc.rows(dtype=torch.uint8, low=-1), "low must be from 0 to 255"),
        (rc.tensors(2, split=1), "split"),
        (rc.integers(1, 2.5), "high must be a whole number"),
        (rc.integers(1, 3, multiple_of=4), "no multiple of 4"),
        (rc.floats(0, float("inf")), "high must be a finite number"),
        (rc.sampled_from([]), "no values to sample from"),
        (3, "'x' is a int, and no input"),
    ],
)
def test_a_wrong_declaration_names_its_line(declared, words):
    text = report(lambda x: None, ValueError, x=declared)
    assert re.search(r"given_test.py:\d+: ", text)
    assert words in text


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (lambda y: None, "the test has no parameter 'x'"),
        (lambda x: (yield), "must not be async or yield"),
        (lambda x: rc.same_as_one_process({"a": {1}}), "['a'] is a set, which cannot be compared"),
        (lambda x: rc.same_on_all_ranks(object()), "cannot be compared"),
        (lambda x: rc.same_as_one_process(x, joined=3), "dimension"),
        (lambda x: dist.get_rank() and rc.same_as_one_process(1), "rank 1 makes this call"),
    ],
)
def test_misuse_names_its_line(body, words):
    with pytest.raises((ValueError, TypeError)) as raised:
        QUICK(rc.given(x=rc.rows())(body))(**({"y": 1} if "parameter" in words else {}))
    assert re.search(r"given_test.py:\d+: ", str(raised.value))
    assert words in str(raised.value)


def test_a_fixture_that_cannot_cross_says_why():
    test = rc.given(x=rc.rows())(lambda x, lock: None)
    with pytest.raises(ValueError, match=r"'lock', a lock, cannot cross .* cannot pickle"):
        test(lock=threading.Lock())
    with pytest.raises(RuntimeError, match="only for the body of a test"):
        rc.same_as_one_process(1)


def test_a_suite_imports_torch_once_for_its_ranks(tmp_path):
    def body(seen):
        (seen / str(id(torch))).write_text("")

    for _ in range(3):
        QUICK(rc.settings(writable=tmp_path)(rc.given()(body)))(tmp_path)
    assert len(list(tmp_path.iterdir())) == 2  # once for each of the ranks' two hash seeds


def test_a_test_that_cannot_be_loaded_costs_no_import(tmp_path):
    @QUICK
    @rc.settings(writable=tmp_path)
    @rc.given()
    def body(seen):
        (seen / str(id(torch))).write_text("")

    body(tmp_path)
    with pytest.raises(ValueError, match=r"cannot load .* has no parameter 'x'"):
        check(lambda: None, x=rc.rows())
    body(tmp_path)
    assert len(list(tmp_path.iterdir())) == 2


def test_a_saved_counterexample_runs_first_and_replays(tmp_path):
    code, printed = run(tmp_path, MEAN, "pytest", "--rankcheck-seed=1", "--rankcheck-cases=20")
    assert (code, "value['mean'][0] differs" in printed) == (1, True), printed
    assert re.search(r"smallest case: 2 ranks, rows \[(1, 2|2, 1)\]", printed)
    replay = re.search("replay: (.*)", printed)[1].split()
    assert run(tmp_path, MEAN, *replay)[0] == 1

    assert run(tmp_path, MEAN, "pytest", "--rankcheck-cases=1")[0] == 1
    (saved,) = (tmp_path / ".rankcheck").glob("*.json")
    saved.unlink()
    assert run(tmp_path, MEAN, "pytest", "--rankcheck-cases=1")[0] == 0


def test_marks_work_under_xdist(tmp_path):
    source = """
    @pytest.mark.parametrize("k", [0, pytest.param(1, marks=pytest.mark.xfail(strict=True))])
    @rc.given(x=rc.rows())
    def test_rank(x, k):
        rc.same_on_all_ranks(k * dist.get_rank())

    def test_plain():
        assert False
    """
    code, printed = run(tmp_path, source, "pytest", "-n2", "-mrankcheck", "--rankcheck-cases=5")
    assert (code, "1 passed, 1 xfailed" in printed) == (0, True), printed


def test_the_command_pins_inputs_by_name(tmp_path):
    words = ["rankcheck", "check", "test", "test_mine.py:test_mean", "--cases=20", "--seed=1"]
    pins = ["--fix=scale=1.25", "--fix=seed=true", "--fix=x=[1,2,6]", "--fix=world=2"]
    code, printed = run(tmp_path, MEAN, *words, *pins)
    assert code == 1, printed
    assert "scale = 1.25" in printed
    assert "seed = True" in printed
    assert re.search(r"x = torch.tensor\(\[(2, )?6\]", printed)
    assert run(tmp_path, MEAN, *words, "--fix=rows=equal")[0] == 0
    code, printed = run(tmp_path, MEAN, *words, "--fix=scal=1")
    assert (code, "scale" in printed) == (2, True)
    code, printed = run(tmp_path, MEAN, *words, "--fix=scale=7")
    assert (code, "scale" in printed) == (2, True)


def test_the_ranks_follow_a_test_into_another_folder(tmp_path, monkeypatch):
    for name in "first", "second":
        (tmp_path / name).mkdir()
        (tmp_path / name / "own_name.py").write_text(f"NAME = {name!r}")
        monkeypatch.chdir(tmp_path / name)
        QUICK(is_in_folder)(name=name)


@rc.given(x=rc.rows())
def is_in_folder(x, name):
    import own_name

    assert own_name.NAME == os.path.basename(os.getcwd()) == name
