import functools
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import rankcheck
from rankcheck import _check, _command

QUICK = {"cases": 10, "max_world": 2, "group": "sim", "seed": 1}
CONFIG = """
[tool.rankcheck]
cases = 40
max-world = 2
group = "sim"
seed = 1

[[tool.rankcheck.check]]
kind = "gather"
subject = "impl"

[[tool.rankcheck.check]]
kind = "gather"
subject = "mine:gather"
known = [{ property = "completes", reason = "one day" }]

[[tool.rankcheck.check]]
name = "fixed"
kind = "gather"
subject = "impl"
known = [{ property = "completes", reason = "long ago" }]
"""


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class Shares:
    @classmethod
    def all_of_it(cls, size, world_size, rank):
        return range(size)


def run_python(*words):
    done = subprocess.run([sys.executable, *words], capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def test_keywords_become_the_contract():
    report = rankcheck.check(
        "gather", "impl", single_rank_identity=True, dtypes=["float32", "int8"], **QUICK
    )
    assert report["contract"]["single-rank-identity"] == "yes"
    assert report["contract"]["dtypes"] == "float32,int8"
    assert (report["cases"]["sim"], report["seed"]) == (10, 1)


def test_a_subject_from_a_test_module_fails_as_on_the_command_line():
    with pytest.raises(AssertionError, match=r"(?s)FAIL  disjoint.*replay: .*Shares\.all_of_it"):
        rankcheck.check("sampler", Shares.all_of_it, **QUICK)


def test_wrong_usage_is_no_failure():
    with pytest.raises(ValueError, match="did you mean 'gradient'"):
        rankcheck.check("gather", "impl", gradiant="sum")
    with pytest.raises(ValueError, match="'x' must be plain data"):
        rankcheck.check("gather", "impl", args={"x": object()})


def test_an_object_that_ranks_would_not_get_is_refused():
    disguised = functools.wraps(run_python)(lambda: None)
    for subject in (lambda x: x, functools.partial(len), disguised):
        with pytest.raises(ValueError, match="top level"):
            _check._name_of(subject)


def test_a_script_that_checks_itself_does_not_recurse():
    Path("script.py").write_text("import rankcheck\ndef f(x): ...\nrankcheck.check('gather', f)")
    code, printed = run_python("script.py")
    assert (code, "starts a check when it is imported" in printed) == (1, True)


@pytest.mark.parametrize(
    ("package", "command"),
    [
        ("site/rankcheck", "site/rankcheck/bin"),
        ("build/python/rankcheck", "build/bin"),
        ("prefix/lib/rankcheck/python/rankcheck", "prefix/bin"),
        ("elsewhere/site/rankcheck", "path"),
    ],
)
def test_the_packages_own_command_comes_before_path(tmp_path, monkeypatch, package, command):
    for folder in {command, "path"}:
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "rankcheck").touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "path"))
    monkeypatch.setattr(_command, "__file__", str(tmp_path / package / "_command.py"))
    assert _command.find() == str(tmp_path / command / "rankcheck")


def test_the_plugin_loads_without_torch():
    Path("pyproject.toml").write_text("[tool.other]\nrankcheck = 1\n")
    Path("test_it.py").write_text(
        "import sys\n"
        "def test(pytestconfig):\n"
        "    assert pytestconfig.pluginmanager.has_plugin('rankcheck')\n"
        "    assert 'torch' not in sys.modules\n"
    )
    code, printed = run_python("-m", "pytest")
    assert (code, "1 passed" in printed) == (0, True), printed


def test_the_plugin_gives_each_check_its_outcome():
    shutil.copy(Path(__file__).resolve().parents[2] / "examples/gather.py", "mine.py")
    Path("pyproject.toml").write_text(CONFIG)
    code, printed = run_python("-m", "pytest", "-rA", "-m", "rankcheck")
    assert code == 1, printed
    assert "PASSED pyproject.toml::gather[impl]" in printed
    assert "XFAIL pyproject.toml::gather[mine:gather] - completes: one day" in printed
    assert "FAILED pyproject.toml::fixed" in printed
    assert "did not happen (long ago)" in printed


def test_a_mistake_in_the_configuration_is_an_error_of_collection():
    Path("rankcheck.toml").write_text("case = 1\n")
    code, printed = run_python("-m", "pytest")
    assert code == pytest.ExitCode.INTERRUPTED
    assert "rankcheck.toml:1: unknown key 'case'; did you mean 'cases'?" in printed
