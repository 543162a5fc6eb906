import json
import shlex
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
HELLO = '{"type": "hello", "protocol": 1}'


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def check(kind, command, *flags):
    words = ["rankcheck", "check", kind, f"exec:{command}", "--seed=1", "--max-world=3"]
    words += ["--cases=30", "--group=sim", *flags]
    run = subprocess.run(words, capture_output=True, text=True, check=False)
    return run.returncode, run.stdout + run.stderr


def example(name, old="", new=""):
    text = (ROOT / "examples" / name).read_text()
    assert old in text
    Path(name).write_text(text.replace(old, new))
    return f"perl {name}"


def saying(hello, reply=""):
    """A program that greets, and gives one reply to every request."""
    say = [f"printf '%s\\n' {shlex.quote(line)} >&3" for line in (hello, reply)]
    return f"{say[0]}; while read -r line <&3; do {say[1]}; done"


def test_the_example_sampler_passes():
    code, text = check("sampler", example("sampler.pl"), "--group=both", "--json=report.json")
    assert code == 0, text
    report = json.loads(Path("report.json").read_text())["checks"][0]
    assert list(report["versions"]) == ["perl"]
    assert {"name": "coverage", "verdict": "pass", "cases": 30} in report["properties"]


@pytest.mark.parametrize("kind", ["all_gather", "all_reduce", "reduce_scatter", "all_to_all"])
def test_the_example_collectives_pass(kind):
    code, text = check(kind, example("collectives.pl"), "--contract=dtypes=int32,int8")
    assert code == 0, text


def test_faults_are_found():
    code, text = check("sampler", example("sampler.pl", "srand(", "srand($rank + "))
    assert (code, "disjoint" in text) == (1, True)
    faulty = example("collectives.pl", "joined(@chunks)", "joined(reverse @chunks)")
    code, text = check("all_to_all", faulty, "--contract=dtypes=int32")
    assert (code, "got wrong values" in text) == (1, True)


def test_a_stratified_sampler_gets_its_labels_and_arguments():
    command = f"echo '{HELLO}' >&3; head -n 1 <&3 >request.json; echo done >&3"
    pins = ("--fix=labels=[7,5,7]", "--fix=batch_size=2", "--fix=world=1")
    declared = ("--contract=strategy=oversample", "--arg=mode=[1]")
    assert check("stratified", command, *pins, *declared)[0] == 2
    assert json.loads(Path("request.json").read_text()) == {
        **{"type": "run", "id": 1, "kind": "stratified", "arguments": {"mode": [1]}},
        **{"world": 1, "rank": 0, "size": 3, "labels": [7, 5, 7], "batch_size": 2},
    }


def test_a_state_is_handed_back():
    resumable = """
        my @rest = splice @$indices, $task->{state} // 0;
        my $stop = $task->{stop_after};
        reply(type => 'result', id => $task->{id}, indices => \\@rest,
              defined $stop ? (state => '' . (($task->{state} // 0) + $stop)) : ());
        next;
    """
    text = (ROOT / "examples" / "sampler.pl").read_text().replace("qw(shuffle", "qw(state shuffle")
    text = text.replace("eval { indices($task) };", "indices($task);" + resumable)
    Path("sound.pl").write_text(text)
    Path("faulty.pl").write_text(text.replace("@$indices, $task->{state} // 0", "@$indices, 0"))
    assert check("sampler", "perl sound.pl", "--cases=10", "--fix=size=6")[0] == 0
    code, text = check("sampler", "perl faulty.pl", "--cases=1", "--fix=size=6")
    assert (code, "FAIL  resumes" in text) == (1, True)


@pytest.mark.parametrize(
    ("kind", "hello", "reply", "cause"),
    [
        ("sampler", "ready!", "", "parse error"),
        ("sampler", '{"type": "hello", "protocol": 2}', "", "'protocol' must be 1"),
        ("sampler", '{"type": "hello", "protocol": 1, "takes": ["sede"]}', "", "'seed'"),
        ("sampler", HELLO, "[0, 1]", 'an object with a "type"'),
        ("sampler", HELLO, '{"type": "result", "id": 7, "indices": []}', "'id' must be"),
        ("sampler", HELLO, '{"type": "result", "id": 1, "indices": [0.5]}', "list of integers"),
        ("sampler", HELLO, '{"type": "result", "id": 1}', "either 'indices' or 'batches'"),
        ("all_gather", HELLO, '{"type": "result", "id": 1, "outputs": [[1]]}', "outputs[0]"),
    ],
)
def test_a_breach_of_the_protocol_is_quoted(kind, hello, reply, cause):
    code, text = check(kind, saying(hello, reply))
    assert code == 2
    assert "broke the worker protocol" in text
    assert f"it sent '{reply or hello}'" in text
    assert cause in text


@pytest.mark.parametrize(
    ("kind", "command", "code", "words"),
    [
        ("gather", "true", 2, "can't be of the kind gather"),
        ("sampler", "./missing", 2, "not found"),
        ("sampler", f"echo '{HELLO}'", 2, 'no "hello" on descriptor 3'),
        ("sampler", f"echo '{HELLO}' >&3; read -r line <&3; exit 7", 1, "exit(7)"),
    ],
)
def test_a_program_that_cannot_serve_is_explained(kind, command, code, words):
    got, text = check(kind, command, "--cases=1")
    assert (got, words in text) == (code, True), text


def test_silence_ends_at_the_time_out():
    code, text = check("sampler", "read -r line <&3", "--timeout=0.2")
    assert (code, "does it flush each line?" in text) == (2, True)
