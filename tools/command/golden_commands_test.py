import json
import subprocess
from pathlib import Path

import jsonschema
import pytest
from rankcheck._bench import served

ROOT = Path(__file__).parents[2]
GOLDEN = ROOT / "golden" / "fixtures"
SAMPLER = (ROOT / "examples" / "sampler.pl").read_text()
PERL = "exec:perl sampler.pl"


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def golden(*words):
    run = served.run("golden", *words)
    return run.returncode, run.stdout + run.stderr


def verdicts(*words):
    code, text = golden("verify", *words, "--json", "report.json")
    assert code in (0, 1, 3), text
    cases = json.loads(Path("report.json").read_text())["checks"][0]["properties"]
    return code, {case["name"]: case["verdict"] for case in cases}, text


def excerpt(kind, *ids):
    """A fixture of a few committed cases."""
    fixture = json.loads((GOLDEN / f"{kind}.json").read_text())
    fixture["cases"] = [case for case in fixture["cases"] if case["id"] in ids]
    assert len(fixture["cases"]) == len(ids)
    return fixture


def save(fixture):
    Path("saved.json").write_text(json.dumps(fixture))
    return "saved.json"


def test_a_recording_passes_until_the_shuffle_changes():
    Path("sampler.pl").write_text(SAMPLER)
    assert golden("record", "sampler", PERL, "-o", "then", "--cases=20", "--max-world=3")[0] == 0
    code, cases, _ = verdicts("then", "sampler", PERL)
    assert (code, list(cases.values())) == (0, ["pass"] * 20)

    Path("sampler.pl").write_text(SAMPLER.replace("srand(", "srand(1 + "))
    code, cases, text = verdicts("then", "sampler", PERL)
    assert (code, set(cases.values())) == (1, {"pass", "fail"})
    assert next(name for name, verdict in cases.items() if verdict == "fail") in text
    assert "'indices' differs from entry" in text
    assert "was  [" in text
    assert "now  [" in text


def test_a_recording_keeps_faults_and_refusals():
    faulty = SAMPLER.replace("$rank + $_", "$_")
    Path("sampler.pl").write_text(faulty.replace("if $rank >= $world", "if $size == 1"))
    words = ("sampler", PERL, "--group=sim")
    code, text = golden("record", *words, "-o", "then", "--cases=20", "--max-world=2")
    assert (code, "refused" in text) == (0, True)
    assert verdicts("then", *words)[0] == 0

    Path("sampler.pl").write_text(faulty)
    code, _, text = verdicts("then", *words)
    assert (code, "is now accepted" in text) == (1, True)


def test_what_does_not_repeat_is_not_recorded():
    Path("sampler.pl").write_text(SAMPLER.replace("srand(", "srand($$ + "))
    pins = ("--fix=size=50", "--fix=world=1", "--fix=shuffle=true", "--cases=2")
    code, text = golden("record", "sampler", PERL, "-o", "then", *pins)
    assert (code, "a second run gave another result" in text) == (3, True)
    assert not Path("then").exists()


@pytest.mark.parametrize("kind", ["gather", "reduce_scatter", "stratified"])
def test_the_reference_matches_a_recording_of_impl(kind):
    words = ("record", kind, "impl", "-o", "then", "--cases=30", "--max-world=3", "--group=sim")
    assert golden(*words)[0] == 0
    path = Path("then", f"{kind}.json")
    recorded = path.read_bytes()
    schema = json.loads((ROOT / "golden" / "fixture.schema.json").read_text())
    jsonschema.validate(json.loads(recorded), schema)
    code, cases, _ = verdicts("then", kind, "reference", "--group=sim")
    assert (code, list(cases.values())) == (0, ["pass"] * 30)

    path.write_text("mine")
    code, text = golden(*words)
    assert (code, "--force" in text, path.read_text()) == (2, True, "mine")
    assert golden(*words, "--force")[0] == 0
    assert path.read_bytes() == recorded


def test_an_order_binds_only_a_sampler_that_declares_it():
    Path("sampler.pl").write_text(SAMPLER)
    ids = ("sampler-python-twenty", "sampler-torch-twenty", "sampler-refuses-negative-rank")
    path = save(excerpt("sampler", *ids))
    code, cases, text = verdicts(path, "sampler", PERL)
    assert (code, list(cases.values())) == (0, ["pass", "pass", "skipped"])
    assert "2 cases held to the properties alone" in text
    code, cases, _ = verdicts(path, "sampler", PERL, "--contract=order=torch")
    assert (code, list(cases.values())) == (1, ["skipped", "fail", "skipped"])

    Path("sampler.pl").write_text(SAMPLER.replace(" + $task->{epoch}", ""))
    code, _, text = verdicts(path, "sampler", PERL)
    assert (code, "breaks reshuffles" in text) == (1, True)


def test_a_list_of_slots_is_held_to_the_joined_result():
    subject = f"{ROOT}/properties/gather/subjects/sound.py:as_list"
    code, cases, _ = verdicts(GOLDEN, "gather", subject, "--group=sim")
    assert code == 0
    assert (cases["gather-local-uneven"], cases["gather-sum-uneven"]) == ("pass", "skipped")


def test_verifying_nothing_is_no_pass():
    path = save(excerpt("all_reduce", "all_reduce-max"))
    code, cases, text = verdicts(path, "all_reduce", "impl", "--contract=op=min")
    assert (code, cases) == (3, {"all_reduce-max": "skipped"})
    assert "1 skipped: it is for op=max" in text
    assert golden("verify", path, "gather", "impl")[0] == 2
    assert golden("verify", "nowhere", "gather", "impl")[0] == 2


@pytest.mark.parametrize(
    ("kind", "name", "key", "index", "value", "code"),
    [
        ("gather", "extremes-float32", "output", 3, 0.0, 1),
        ("gather", "extremes-bfloat16", "output", 5, "NaN", 1),
        ("gather", "extremes-int64", "output", 0, "9223372036854775806", 1),
        ("gather", "sum-one-row-each", "gradient", 0, 21, 1),
        ("all_reduce", "float32", "output", 1, "-0", 0),
    ],
)
def test_the_saved_result_decides(kind, name, key, index, value, code):
    fixture = excerpt(kind, f"{kind}-{name}")
    fixture["cases"][0]["expected"][1][key]["data"][index] = value
    got, _, text = verdicts(save(fixture), kind, "impl", "--group=sim")
    assert got == code
    assert (f"on rank 1, '{key}' differs from entry {index} on" in text) == (code == 1)


@pytest.mark.parametrize(
    ("kind", "name", "mend"),
    [
        ("gather", "no-group", {"initialized": True}),
        ("all_gather", "no-ranks", {"world": 1, "inputs": [{"dtype": "int8", "shape": [0]}]}),
        ("sampler", "high-rank", {"rank": 1}),
        ("stratified", "small-batch", {"batch_size": 2}),
    ],
)
def test_a_refusal_of_sound_input_fails(kind, name, mend):
    fixture = excerpt(kind, f"{kind}-refuses-{name}")
    fixture["cases"][0]["case"].update(mend)
    code, _, text = verdicts(save(fixture), kind, "impl")
    assert (code, "must refuse" in text) == (1, True)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"format": 1', '"format": 2, "new": 0', "upgrade rankcheck"),
        ('"kind": "all_reduce"', '"kind": "allreduce"', "did you mean 'all_reduce'"),
        ('"output": ', '"outptu": ', "(all_reduce-max): expected[0]: unknown field 'outptu'"),
        ("[2.0]}}]", '["two"]}}]', 'expected[1].output: data[0] is "two"'),
        ('"world": 2', '"world": 3', "cases[0] (all_reduce-max): 'inputs' must hold 3"),
        ('"op": "max"', '"op": "most"', "unknown value of op"),
        ('"expected": [', '"expected": [null, ', "an entry for each of the 2 ranks"),
    ],
)
def test_a_bad_edit_is_refused_with_its_place(old, new, cause):
    text = json.dumps(excerpt("all_reduce", "all_reduce-max"))
    assert old in text
    Path("edited.json").write_text(text.replace(old, new, 1))
    code, text = golden("verify", ".", "all_reduce", "impl")
    assert code == 2
    assert "edited.json is not a valid fixture" in text
    assert cause in text


def test_replay_leaves_refusals_to_verify():
    command = ["rankcheck", "replay", GOLDEN / "all_gather.json", "impl"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 2 and "golden verify" in done.stderr
