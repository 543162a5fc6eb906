"""What a report says, where it claims no more than was tried, and how it reaches the user."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import rankcheck
from rankcheck._bench import served

ROOT = Path(__file__).parents[2]
EXAMPLE = f"{ROOT}/examples/gather.py:gather"
GATHERS = f"{ROOT}/properties/gather/subjects"
QUICK = ["--cases=40", "--max-world=3", "--seed=1", "--group=sim"]
HEAD = """
import torch
import torch.distributed as dist

def summed(x):
    total = x.detach().clone(memory_format=torch.contiguous_format)
    dist.all_reduce(total)
    return total
"""


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*words, **options):
    if not options:
        return served.run("check", *words)
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **options}
    return subprocess.run(["rankcheck", "check", *words], **options)


def check(kind, source, *flags, **options):
    Path("mine.py").write_text(HEAD + textwrap.dedent(source))
    done = run(kind, "mine.py:subject", *QUICK, *flags, "--json=report.json", **options)
    report = Path("report.json")
    return done, json.loads(report.read_text())["checks"][0] if report.exists() else None


def test_a_pass_says_what_it_left_out():
    source = """
    def subject(x, verbose=False):
        if verbose:
            print("never")
        return summed(x)
    """
    done, report = check("all_reduce", source, "--cases=4")
    line = Path("mine.py").read_text().splitlines().index('        print("never")') + 1
    assert done.returncode == 0
    assert report["unreached"] == [f"mine.py:{line}"] and f"mine.py:{line}" in done.stdout
    assert report["tried"]["world"]["max"] <= 3 and "float32" in report["tried"]["dtype"]
    untried = " ".join(report["untried"])
    assert all(words in untried for words in ("gradient=adjoint", "verbose", "dtype="))
    assert "not tried: " in done.stdout


def test_a_whole_search_has_nothing_to_own_up_to_and_counts_each_property():
    done = run("gather", f"{GATHERS}/sound.py:pad_and_trim", *QUICK, "--json=report.json")
    report = json.loads(Path("report.json").read_text())["checks"][0]
    assert report["untried"] == report["unreached"] == [] and "not tried" not in done.stdout
    (repeated,) = (each["cases"] for each in report["properties"] if each["name"] == "repeatable")
    assert 0 < repeated < 40 and f"repeatable on {repeated} case" in " ".join(done.stdout.split())


def test_a_field_is_pinned_by_one_of_its_levels():
    done, report = check("all_reduce", "subject = summed", "--fix=calls=repeat", "--fix=dims=3")
    assert done.returncode == 0
    assert (report["tried"]["calls"], report["tried"]["dims"]) == (["repeat"], {"min": 3, "max": 3})


def test_unrelated_faults_are_two_failures():
    flags = ["--contract=gradient=none", "--contract=scalars=yes"]
    done = run("gather", f"{GATHERS}/faulty.py:keeps_gradient", *flags, *QUICK)
    assert done.stdout.count("FAIL") == 2 and "also breaks" not in done.stdout


def test_no_rule_is_named_where_none_fits():
    shown = run("gather", f"{GATHERS}/faulty.py:averages", *QUICK, "--fail-fast").stdout
    assert "gradient=? (no value fits)" in shown and "Under DDP" not in shown
    assert all(f"gradient={rule} gives" in shown for rule in ("local", "scaled", "sum"))


def test_wrong_values_come_with_their_inputs_and_few_digits():
    source = "subject = lambda x: summed(x) + summed(x) / 3000"
    shown = check("all_reduce", source, "--fix=world=2", "--fix=dtype=float64")[0].stdout
    assert "got  [11.004]" in shown and "rank 1's input  [10]" in shown


def test_a_token_mean_is_one_failure():
    source = """
    def subject(logits, labels):
        return (logits.logsumexp(1) * (labels > 0)).sum() / (labels > 0).sum().clamp(min=1)
    """
    shown = check("loss", source)[0].stdout
    assert shown.count("FAIL") == 1 and "the count must be over all ranks" in shown
    assert "gather" not in shown and shown.count("say so") <= 1


@pytest.mark.parametrize(
    ("kind", "source", "wrapper"),
    [
        ("all_reduce", "subject = lambda d: {k: summed(v) for k, v in d.items()}", '["x"]'),
        ("loss", "subject = lambda features: (features, features.sum())", "[1]"),
    ],
)
def test_a_subject_of_another_sort_gets_a_wrapper(kind, source, wrapper):
    done, _ = check(kind, source)
    assert done.returncode == 2 and wrapper in done.stderr


def test_a_faulty_subject_that_lets_dicts_through_still_fails():
    source = "subject = lambda x: x if isinstance(x, dict) else summed(x).nothing()"
    assert check("all_reduce", source, "--fail-fast")[0].returncode == 1


def test_refusing_every_set_up_is_no_pass():
    source = """
    def subject(size):
        raise ValueError("no")
    """
    done, _ = check("sampler", source, "--contract=refusals=allowed")
    assert done.returncode == 3 and "refused 40 of 40" in done.stdout


def test_slow_imports_happen_once_and_torchs_debug_level_is_off():
    source = """
    import os, sys
    class Noting:
        def find_spec(self, name, *_):
            if name == "torch._dynamo.eval_frame":
                print(os.getpid(), file=open("importers", "a"))
    sys.meta_path.insert(0, Noting())
    def subject(x):
        torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
        return summed(x)
    """
    flags = ["--cases=4", "--group=both", "--contract=modes=grad"]
    done, _ = check(
        "all_reduce", source, *flags, env={**os.environ, "TORCH_DISTRIBUTED_DEBUG": "DETAIL"}
    )
    assert done.returncode == 0, done.stdout
    assert len(Path("importers").read_text().split()) == 1


def test_a_hint_is_spelt_for_where_the_check_was_written():
    Path("rankcheck.toml").write_text(
        f'[[check]]\nkind = "gather"\nsubject = "{EXAMPLE}"\ncontract = {{ gradient = "local" }}\n'
    )
    assert 'contract = { gradient = "local", rows = "nonempty" }' in run(*QUICK).stdout
    with pytest.raises(AssertionError, match='say so: rows="nonempty"'):
        rankcheck.check("gather", EXAMPLE, cases=40, max_world=2, group="sim")


@pytest.mark.parametrize(("rows", "code"), [("any", 1), ("nonempty", 2)])
def test_reports_are_written_though_the_output_is_not(rows, code):
    reader, closed_pipe = os.pipe()
    os.close(reader)
    output = closed_pipe if code == 1 else os.open("/dev/full", os.O_WRONLY)
    done = run("gather", EXAMPLE, f"--contract=rows={rows}", *QUICK, "--json=r.json", stdout=output)
    assert done.returncode == code and "standard output" in done.stderr
    assert json.loads(Path("r.json").read_text())["checks"]


def test_a_memory_limit_that_is_no_number_is_refused():
    done = run("gather", EXAMPLE, env={**os.environ, "RANKCHECK_MEMORY_MIB": "abc"})
    assert done.returncode == 2 and "RANKCHECK_MEMORY_MIB" in done.stderr


def test_a_fixture_of_millions_of_empty_cases_is_refused():
    cases = ",".join(["{}"] * 2_000_000)
    Path("big.json").write_text(f'{{"format": 1, "kind": "gather", "cases": [{cases}]}}')
    done = subprocess.run(
        ["rankcheck", "replay", "big.json", EXAMPLE], capture_output=True, text=True
    )
    assert done.returncode == 2 and "objects" in done.stderr


def test_pytest_can_be_told_to_ignore_the_configuration():
    Path("rankcheck.toml").write_text(f'[[check]]\nkind = "gather"\nsubject = "{EXAMPLE}"\n')
    Path("pytest.ini").write_text("[pytest]\ntestpaths = tests\n")
    Path("tests").mkdir()
    Path("tests/test_one.py").write_text("def test_one(): pass\n")
    command = [sys.executable, "-m", "pytest", "--co", "-q"]
    for flags, is_there in ([], True), (["--ignore", "rankcheck.toml"], False):
        listed = subprocess.run([*command, *flags], capture_output=True, text=True).stdout
        assert "test_one" in listed and ("rankcheck.toml::" in listed) == is_there
