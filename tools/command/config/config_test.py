import json
import shutil
import subprocess
from pathlib import Path

import pytest
from rankcheck._bench import served

EMPTY_RANK_SKIPS = Path(__file__).parents[3] / "examples/gather.py"
QUICK = 'cases = 20\nmax-world = 2\ngroup = "sim"\nseed = 1\n'
GATHER = '[[check]]\nkind = "gather"\nsubject = "impl"\n'


@pytest.fixture
def project(tmp_path):
    (tmp_path / ".git").mkdir()
    return tmp_path


def rankcheck(folder, *words):
    done = served.run(*words, cwd=folder)
    return done.returncode, done.stdout + done.stderr


def checks(folder, *words):
    code, text = rankcheck(folder, "check", "--json", "report.json", *words)
    return code, text, json.loads((folder / "report.json").read_text())["checks"]


@pytest.mark.parametrize(
    ("text", "due"),
    [
        (GATHER + "contrat = {}", ":4: unknown key 'contrat'; did you mean 'contract'?"),
        ("max_world = 2\n" + GATHER, ":1: unknown key 'max_world'; did you mean 'max-world'?"),
        (GATHER + '[check.contract]\nrows = "any"\ngradent = "sum"', ":6: unknown contract key"),
        (GATHER + 'contract = { rows = "eqal" }', ":4: unknown value of rows 'eqal'"),
        (GATHER + "fix = { wrld = 2 }", ":4: unknown field 'wrld'; did you mean 'world'?"),
        (GATHER + 'known = [\n{ property = "value", reason = "x" }]', ":5: unknown property"),
        (GATHER + 'known = [{ property = "values" }]', ":4: 'reason' is missing"),
        (GATHER + 'cases = "9"', ":4: 'cases' must be an integer"),
        (GATHER + "cases = 0", ":4: 'cases' must be an integer from 1"),
        (GATHER + "args = { x = nan }", ":4: inf and nan cannot be passed"),
        (2 * (GATHER + 'name = "a"\n'), ":8: the check at rankcheck.toml:1 has that name"),
        ('kind = "gather"', ":1: 'kind' belongs to a check"),
        ('[check]\nkind = "gather"', ":1: 'check' must be a list of tables: start each with [["),
        ("[[check]]\nkind = gather", ":2: not valid TOML"),
        ("[[[check]]]", ":1: not valid TOML"),
        ("cases = 3", " has no [[check]]"),
    ],
)
def test_a_mistake_names_its_line(project, text, due):
    (project / "rankcheck.toml").write_text(text)
    code, printed = rankcheck(project, "check")
    assert code == 2
    assert "rankcheck.toml" + due in printed


def test_utf16_is_named_as_the_cause(project):
    (project / "rankcheck.toml").write_text(GATHER, encoding="utf-16")
    code, printed = rankcheck(project, "check")
    assert (code, "UTF-16" in printed) == (2, True)


def test_no_file_and_two_files_are_refused(project):
    code, printed = rankcheck(project, "check")
    assert (code, "rankcheck init" in printed) == (2, True)
    (project / "rankcheck.toml").write_text(GATHER)
    (project / "pyproject.toml").write_text("[tool.rankcheck]\n")
    code, printed = rankcheck(project, "check")
    assert (code, "keep one" in printed) == (2, True)


def test_flags_outrank_a_check_which_outranks_the_defaults(project):
    second = 'name = "sum"\ncases = 7\ncontract = { gradient = "sum", dtypes = ["float32"] }\n'
    text = f"[tool.rankcheck]\n{QUICK}{GATHER}{GATHER}{second}"
    (project / "pyproject.toml").write_text(text.replace("[[", "[[tool.rankcheck."))
    code, _, (first, second) = checks(project)
    assert code == 0
    assert (first["name"], first["cases"]["sim"]) == ("gather[impl]", 20)
    assert (second["contract"]["gradient"], second["cases"]["sim"]) == ("sum", 7)
    _, _, (only,) = checks(project, "--only", "sum", "--cases", "5", "--seed", "9")
    assert (only["name"], only["cases"]["sim"], only["seed"]) == ("sum", 5, 9)


def test_a_subject_that_does_not_load_stops_no_other(project):
    (project / "rankcheck.toml").write_text(QUICK + GATHER.replace("impl", "imp") + GATHER)
    code, _, (first, second) = checks(project)
    assert code == 2
    assert first["error"].startswith("rankcheck.toml:5: unknown subject 'imp'")
    assert (first["verdict"], second["verdict"]) == ("inconclusive", "pass")


def test_another_samplers_counterexample_raises_no_false_alarm(project):
    subjects = Path(__file__).parents[3] / "properties/sampler/subjects"
    code, _ = rankcheck(
        project, "check", "sampler", f"{subjects}/faulty.py:WrapsOnce", "--fail-fast"
    )
    assert code == 1 and list((project / ".rankcheck").iterdir())
    takes_a_batch_size = f'[[check]]\nkind = "sampler"\nsubject = "{subjects}/sound.py:Batches"'
    (project / "rankcheck.toml").write_text(QUICK + takes_a_batch_size)
    code, printed = rankcheck(project, "check", "--max-world=3")
    assert code == 0, printed


def test_a_fault_is_saved_replayed_first_and_can_be_known(project):
    shutil.copy(EMPTY_RANK_SKIPS, project / "mine.py")
    config = project / "rankcheck.toml"
    config.write_text(QUICK + GATHER.replace("impl", "mine:gather"))
    below = project / "sub folder"
    below.mkdir()
    code, _, (check,) = checks(below, "--cases", "60")
    fault = check["properties"][0]
    assert (code, fault["counterexample"]["rows"]) == (1, [0, 1])
    assert (below / fault["fixture"]).resolve().parent == project / ".rankcheck"
    replay = subprocess.run(["bash", "-c", fault["replay"]], cwd=below, capture_output=True)
    assert replay.returncode == 1

    known = 'known = [{ property = "completes", reason = "one day", matches = "rows [0, 1]" }]'
    config.write_text(config.read_text() + known)
    code, printed, (check,) = checks(project, "--cases", "1")
    fault = check["properties"][0]
    assert (code, check["verdict"]) == (0, "pass")
    assert (fault["verdict"], fault["known"], fault["found_after"]) == ("fail", "one day", 1)
    assert "KNOWN" in printed
    assert len(list((project / ".rankcheck").iterdir())) == 1

    config.write_text(config.read_text().replace("mine:gather", "impl"))
    code, printed = rankcheck(project, "check")
    assert code == 3
    assert "the known failure at rankcheck.toml:8 did not happen (one day)" in printed


def test_a_damaged_counterexample_is_named(project):
    (project / "rankcheck.toml").write_text(GATHER)
    (project / ".rankcheck").mkdir()
    (project / ".rankcheck/cut.json").write_text('{"format": 1, "kind": "gat')
    code, printed = rankcheck(project, "check")
    assert code == 2
    assert ".rankcheck/cut.json is not a valid fixture" in printed


def test_init_pins_what_it_infers_and_writes_paths_from_the_file(project):
    (project / "src").mkdir()
    shutil.copy(EMPTY_RANK_SKIPS, project / "src/mine.py")
    before = b"# Mine.\r\ngroup   = 'sim'  # no newline follows"
    (project / "rankcheck.toml").write_bytes(before)
    words = ["init", "gather", "mine.py:gather", "--contract", "rows=nonempty"]
    assert rankcheck(project / "src", *words)[0] == 0
    after = (
        b'\r\n\r\n[[check]]\r\nkind = "gather"\r\nsubject = "src/mine.py:gather"\r\n'
        b'contract = { gradient = "local", result = "concat", rows = "nonempty" }\r\n'
    )
    assert (project / "rankcheck.toml").read_bytes() == before + after
    code, printed = rankcheck(project / "src", *words)
    assert (code, "checked already" in printed) == (2, True)


def test_init_adds_to_pyproject_only_where_that_has_our_table(project):
    pyproject = project / "pyproject.toml"
    pyproject.write_text("[tool.rankcheck]\n\n[tool.other]\nx = 1\n")
    assert rankcheck(project, "init", "gather", "impl", "--name", 'a "b"')[0] == 0
    assert json.loads(rankcheck(project, "check", "--list")[1])[0]["name"] == 'a "b"'
    assert not (project / "rankcheck.toml").exists()
    pyproject.write_text("[tool.other]\n")
    assert rankcheck(project, "init", "gather", "impl")[0] == 0
    assert (project / "rankcheck.toml").read_text().startswith("[[check]]\n")


@pytest.mark.parametrize("argv", ['["--hf-token", "hf_0123456789"', '"--hf-token hf_0123456789"'])
def test_a_mistake_in_a_line_shows_no_secret_of_it(project, argv):
    text = f'[[check]]\nkind = "script"\nsubject = "train.py"\nargv = {argv}'
    (project / "rankcheck.toml").write_text(text)
    code, printed = rankcheck(project, "check")
    assert code == 2 and "--hf-token" in printed and "0123" not in printed


@pytest.mark.parametrize(
    ("text", "subject", "due"),
    [
        ("# Mine.\n", "imp", "unknown subject"),
        ("cases = \n", "impl", "not valid TOML"),
        ("check = []\n", "impl", "inline"),
    ],
)
def test_init_that_fails_changes_nothing(project, text, subject, due):
    (project / "rankcheck.toml").write_text(text)
    code, printed = rankcheck(project, "init", "gather", subject)
    assert (code, due in printed) == (2, True)
    assert (project / "rankcheck.toml").read_text() == text
    assert {path.name for path in project.iterdir()} == {".git", "rankcheck.toml"}
