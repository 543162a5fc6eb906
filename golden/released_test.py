"""The files that earlier releases wrote, in released/, still open and mean what they meant.

Users keep such files, so never write these again with a later version: add new ones beside them.
If a subject moves, its path may be changed here and in rankcheck.toml. The reports are as they were
written, but for the checkout's folder, which was cut from their source lines.
"""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest
import rankcheck
from rankcheck._bench import served

RELEASED = Path(__file__).resolve().with_name("released")
PROPERTIES = RELEASED.parents[1] / "properties"

# By its name's start: the subjects' folder, a faulty one, the property it breaks, and a sound one.
COUNTEREXAMPLES = {
    "gather": ("gather", "offset_as_if_equal", "gradient-value", "pad_and_trim"),
    "all_gather": ("collective", "interleaves", "values", "gather_into_tensor"),
    "all_reduce": ("collective", "discards_the_sum", "values", "mean_by_reciprocal"),
    "reduce_scatter": ("collective", "deals_round_robin", "values", "scatter_by_all_to_all"),
    "all_to_all": ("collective", "arrives_reversed", "values", "exchange"),
    "backend": ("backend", "ignores_root", "values", "passes_on"),
    "sampler": ("sampler", "CutsBeforeShuffling", "no-starvation", "Strided"),
    "stratified": ("stratified", "LeavesSlotsEmpty", "batch-size", "RoundRobin"),
    "loss": ("loss", "mean_of_own_rows", "matches-one-process", "mean_of_all_rows"),
    "loader": ("loader", "IgnoresWorkers", "disjoint", "Stream"),
    "test": ("test", "padding_left_in", "same-as-one-process", "padding_removed"),
    "script-files": ("script", "reads_without_barrier", "files-ordered", "reads_after_barrier"),
    "script-replicas": ("script", "trains_module", "replicas-agree", "evaluates_module"),
}
# By kind: the subject that was recorded, and a sound one whose results are different.
RECORDINGS = {
    "gather": ("pad_and_trim", "Summing"),
    "sampler": ("Strided", "Affine"),
    "loader": ("plain", "evaluation"),
}


@pytest.fixture(scope="module", autouse=True)
def _with_our_python3():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
        yield


def load(path):
    return json.loads(path.read_text())


def subject(folder, module, name):
    if folder == "script":
        return f"{name}.py"  # A saved race names its lines, from the working folder.
    return f"{PROPERTIES}/{folder}/subjects/{module}.py:{name}"


def run(folder, *words, code):
    """The JSON report of a command that must end with `code`."""
    for script in (each for each in map(str, words) if each.endswith(".py")):
        shutil.copy(next(PROPERTIES.glob(f"script/subjects/*/{script}")), folder)
    done = served.run(*words, "--json", folder / "report.json", cwd=folder)
    assert done.returncode == code, done.stdout + done.stderr
    return load(folder / "report.json")


def with_verdict(verdict, check):
    return {each["name"]: each for each in check["properties"] if each["verdict"] == verdict}


def typed_keys(value, path=""):
    """Every key's path and type. The items of a list share a path."""
    yield path, type(value).__name__
    if isinstance(value, dict):
        for key, item in value.items():
            yield from typed_keys(item, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from typed_keys(item, f"{path}[]")


def lost_keys(name, report):
    return set(typed_keys(load(RELEASED / "reports" / name))) - set(typed_keys(report))


@pytest.mark.parametrize("kind", COUNTEREXAMPLES)
def test_a_counterexample_fails_its_faulty_subject_and_passes_a_sound_one(kind, tmp_path):
    folder, faulty, broken, sound = COUNTEREXAMPLES[kind]
    (path,) = RELEASED.glob(f"counterexamples/{kind}-*.json")
    (saved,) = load(path)["cases"]

    (check,) = run(tmp_path, "replay", path, subject(folder, "faulty", faulty), code=1)["checks"]
    replayed = with_verdict("fail", check)[broken]["counterexample"]
    assert {key: replayed.get(key) for key in saved["case"]} == saved["case"]
    assert saved["contract"].items() <= check["contract"].items()

    (check,) = run(tmp_path, "replay", path, subject(folder, "sound", sound), code=0)["checks"]
    assert broken in with_verdict("pass", check)


@pytest.mark.parametrize("kind", RECORDINGS)
def test_a_recording_matches_its_subject_and_no_other(kind, tmp_path):
    path = RELEASED / f"recordings/{kind}.json"
    ids = {saved["id"] for saved in load(path)["cases"]}
    same, other = (subject(kind, "sound", name) for name in RECORDINGS[kind])

    (check,) = run(tmp_path, "golden", "verify", path, kind, same, code=0)["checks"]
    assert set(with_verdict("pass", check)) == ids

    (check,) = run(tmp_path, "golden", "verify", path, kind, other, code=1)["checks"]
    assert set(with_verdict("fail", check)) & ids


@pytest.fixture(scope="module")
def configured(tmp_path_factory):
    """The folder of a copy of rankcheck.toml, and the report of its checks."""
    root = tmp_path_factory.mktemp("checkout")
    (root / "properties").symlink_to(PROPERTIES)
    folder = shutil.copytree(RELEASED, root / "golden/released")
    return folder, run(folder, "check", code=0)


def test_the_configuration_means_what_it_meant(configured):
    folder, report = configured
    before = load(RELEASED / "reports/configured.json")
    for old, new in zip(before["checks"], report["checks"], strict=True):
        for key in "name", "kind", "verdict", "seed":
            assert new.get(key) == old.get(key)
        assert old["contract"].items() <= new["contract"].items()
        assert (new["cases"]["gloo"] > 0) == (old["cases"]["gloo"] > 0)
        faults = with_verdict("fail", new)
        assert {name: fault["known"] for name, fault in faults.items()} == {
            name: fault["known"] for name, fault in with_verdict("fail", old).items()
        }
        for fault in faults.values():
            assert (folder / fault["fixture"]).parent == folder / "counterexamples"

    plain, fixed, labelled, _, flaky = report["checks"]
    assert plain["cases"]["sim"] == 12
    assert "3 ranks, 10 samples" in str(fixed["notes"])
    assert '["dog", "cat", "cat", "dog", "cat"' in str(labelled["notes"])
    assert "it never happens" in str(flaky["warnings"])


def test_the_report_of_a_configuration_keeps_every_key_and_its_type(configured):
    assert not lost_keys("configured.json", configured[1])


def test_the_report_of_a_failure_keeps_every_key_and_its_type(tmp_path):
    faulty = subject("sampler", "faulty", "WrapsOnce")
    flags = ["--seed=1", "--max-world=3", "--fail-fast"]
    assert not lost_keys(
        "fail-fast.json", run(tmp_path, "check", "sampler", faulty, *flags, code=1)
    )


def test_the_report_of_a_script_keeps_every_key_and_its_type(tmp_path):
    faulty = subject("script", "faulty", "trains_module")
    assert not lost_keys("script.json", run(tmp_path, "check", faulty, "--seed=1", code=1))


@pytest.mark.parametrize("saved", load(RELEASED / "states.json"), ids=lambda each: each["sampler"])
def test_a_sampler_resumes_where_its_state_was_saved(saved):
    for rank, rest in enumerate(saved["rest"]):
        make = getattr(rankcheck, saved["sampler"])
        sampler = make(**saved["arguments"], num_replicas=len(saved["rest"]), rank=rank)
        sampler.load_state_dict(saved["state"])
        assert list(sampler) == rest
