import shutil
import subprocess
import sys
from pathlib import Path

FAULTS = {
    "parts[dist.get_rank()] = x": "parts[0] = x",
    "range(rank, len(dataset), world_size)": "range(rank, len(dataset) - 1, world_size)",
}


def run_pytest(project):
    options = ["--rankcheck-seed=1"]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", *options], cwd=project, capture_output=True, text=True
    )
    return done.returncode, done.stdout + done.stderr


def test_the_example_is_green_until_its_library_has_faults(tmp_path):
    project = shutil.copytree(Path(__file__).with_name("pytest"), tmp_path / "project")
    test = project / "tests/test_dist.py"
    test.write_text(
        test.read_text().replace("cases=200, max_world=4", "cases=30, max_world=2, seed=1")
    )
    checks = project / "rankcheck.toml"
    checks.write_text(checks.read_text().replace("cases = 200", "cases = 30"))
    code, printed = run_pytest(project)
    assert (code, "3 passed" in printed) == (0, True), printed

    library = project / "mylib/dist.py"
    for sound, faulty in FAULTS.items():
        library.write_text(library.read_text().replace(sound, faulty))
    script = project / "train.py"
    script.write_text(script.read_text().replace("set_epoch(epoch)", "set_epoch(0)"))
    code, printed = run_pytest(project)
    assert (code, "3 failed" in printed) == (1, True), printed
    assert "FAIL  reshuffles: " in printed
    assert "FAILED rankcheck.toml::gather[mylib.dist:gather]" in printed
    assert "FAIL  values: " in printed
    assert "FAIL  coverage: " in printed
    assert "replay: rankcheck replay .rankcheck/gather-values-" in printed
