"""Installs this build, moves it, and uses it as another project would."""

import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(shutil.which("rankcheck")).resolve().parents[1]
PACKAGE = "lib/rankcheck/python/rankcheck"
QUICK = ["--cases", "20", "--max-world", "2", "--seed", "1"]


def cached(name):
    return re.search(rf"^{name}:\w+=(.*)$", (BUILD / "CMakeCache.txt").read_text(), re.M)[1]


def run(*command, cwd=None, code=0, **variables):
    """Runs a command that cannot see the build folder, and returns all that it printed."""
    path = [part for part in os.environ["PATH"].split(":") if not part.startswith(str(BUILD))]
    environment = {**os.environ, "PATH": ":".join(path), "PYTHONPATH": "", **variables}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    output = done.stdout + done.stderr
    assert done.returncode == code, output
    return output


def configure(source, prefix, *options, code=0):
    compiler = f"-DCMAKE_CXX_COMPILER={cached('CMAKE_CXX_COMPILER')}"
    words = ["cmake", "-B", "build", "-GNinja", compiler, f"-DCMAKE_PREFIX_PATH={prefix}", *options]
    return " ".join(run(*words, cwd=source, code=code).split())


def project(folder, languages, text):
    head = f"cmake_minimum_required(VERSION 3.24)\nproject(p {languages})\nenable_testing()\n"
    (folder / "CMakeLists.txt").write_text(f"{head}{text}\n")
    return folder


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved here")


@pytest.fixture
def other_torch(tmp_path):
    """Enough of a libtorch 2.99.0 for its version to be read."""
    folder = tmp_path / "torch"
    for part in ("lib", "share/cmake/Torch", "include/ATen"):
        (folder / part).mkdir(parents=True)
    shutil.copy(cached("Libtorch_C10_LIBRARY"), folder / "lib")
    (folder / "lib/libtorch_cpu.so").touch()
    (folder / "include/ATen/ATen.h").touch()
    version = folder / "share/cmake/Torch/TorchConfigVersion.cmake"
    version.write_text('set(PACKAGE_VERSION "2.99.0")\n')
    return folder


def test_the_example_project_is_green_on_sound_subjects_and_red_on_faulty_ones(prefix, tmp_path):
    example = shutil.copytree(
        ROOT / "examples/cmake", tmp_path / "example", ignore=shutil.ignore_patterns("build*")
    )
    configure(example, prefix)
    run("cmake", "--build", "build", cwd=example)

    ctest = ["ctest", "--test-dir", example / "build", "--output-on-failure", "-R"]
    assert re.search(r"100% tests passed.* out of 2\n", run(*ctest, "Sound"))
    red = run(*ctest, "Faulty", code=8)
    assert "2 tests failed out of 2" in red
    assert "FAIL  gradient-value" in red
    assert "FAIL  completes" in red
    assert not (example / ".rankcheck").exists()


def test_nothing_installed_leads_back_to_the_checkout(prefix):
    files = list(prefix.rglob("*"))
    assert [file for file in files if not file.resolve().is_relative_to(prefix)] == []
    assert [file for file in files if file.name.endswith("_test.py")] == []
    for file in prefix.glob("lib/cmake/rankcheck/*"):
        assert f"{ROOT}/" not in file.read_text().replace(sys.prefix, ""), file


def test_only_public_headers_and_what_they_include_are_installed(prefix):
    include = prefix / "include"
    headers = {str(file.relative_to(include)): file.read_text() for file in include.rglob("*.h")}
    included = set(re.findall(r"#include <(rankcheck/.*)>", "".join(headers.values())))
    internal = {name for name, text in headers.items() if text.startswith("// Internal")}
    assert {"rankcheck/impl/shm.h", "rankcheck/reference/gather.h"} <= headers.keys()
    assert internal <= included <= headers.keys()
    assert [name for name in headers if "harness" in name] == []


def test_the_installed_package_has_its_compiled_module_and_its_command(prefix, tmp_path):
    path = str((prefix / PACKAGE).parent)
    script = "import rankcheck as r; print(r.__file__, len(r.DistributedSampler(range(9), 2, 0)))"
    output = run(sys.executable, "-c", script, cwd=tmp_path, PYTHONPATH=path)
    assert f"{prefix / PACKAGE}/__init__.py 5" in output
    command = [sys.executable, "-m", "rankcheck", "check", "gather", "impl", *QUICK]
    run(*command, "--json", "report.json", cwd=tmp_path, PYTHONPATH=path)
    assert json.loads((tmp_path / "report.json").read_text())["verdict"] == "pass"


def test_under_another_torch_the_native_part_says_so(prefix, other_torch):
    preload = str(other_torch / "lib/libc10.so")
    libraries = str(Path(cached("Libtorch_C10_LIBRARY")).parent)
    for words in ["selfcheck"], ["check", "gather", "impl"]:
        command = [prefix / "bin/rankcheck", *words]
        output = run(*command, code=2, LD_PRELOAD=preload, LD_LIBRARY_PATH=libraries)
        assert re.search(
            rf"built against torch 2\.[\d.]+, but {other_torch} holds torch 2.99.0", output
        )
        assert "pip install" in output


def test_the_checker_works_without_the_native_part(prefix, tmp_path):
    native = shutil.ignore_patterns("rankcheck-native", "libexec", "_native*")
    package = shutil.copytree(prefix / PACKAGE, tmp_path / "rankcheck", ignore=native)
    command = package / "bin/rankcheck"
    assert not re.search("libtorch|libc10", run("ldd", command))
    example = f"{ROOT}/examples/gather.py:gather"
    run(command, "check", "gather", example, "--fail-fast", cwd=tmp_path, code=1)
    run(command, "check", "sampler", f"exec:perl {ROOT}/examples/sampler.pl", *QUICK, cwd=tmp_path)
    for words in ["selfcheck"], ["check", "gather", "impl"], ["check", "backend", "shm"]:
        assert "needs rankcheck's native part" in run(command, *words, code=2)
    script = "import rankcheck; rankcheck.DistributedSampler"
    assert "pip install" in run(sys.executable, "-c", script, cwd=tmp_path, code=1)


def test_with_an_old_torch_a_build_is_the_checker_alone_and_says_so(other_torch, tmp_path):
    version = other_torch / "share/cmake/Torch/TorchConfigVersion.cmake"
    version.write_text('set(PACKAGE_VERSION "2.5.1")\n')
    output = configure(tmp_path, sys.prefix, "-S", ROOT, f"-DLibtorch_ROOT={other_torch}")
    assert "Building the checker alone" in output
    targets = run("ninja", "-C", tmp_path / "build", "-t", "targets", "all")
    assert "bin/rankcheck:" in targets
    assert "rankcheck-native" not in targets


def test_under_another_torch_find_package_says_so_and_can_be_put_right(
    prefix, other_torch, tmp_path
):
    source = project(tmp_path, "CXX", "find_package(rankcheck REQUIRED)")
    output = configure(source, prefix, f"-DLibtorch_ROOT={other_torch}", code=1)
    assert f"{other_torch} holds 2.99.0" in output
    configure(source, prefix, "-DLibtorch_ROOT=")


def test_missing_libraries_are_named_with_their_install_lines(prefix, tmp_path):
    hidden = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("hwy", "RapidCheck")]
    source = project(tmp_path, "CXX", "find_package(rankcheck REQUIRED)")
    output = configure(source, prefix, *hidden, code=1)
    assert "apt-get install libhwy-dev librapidcheck-dev" in output
    assert "conda-forge libhwy rapidcheck" in output


def test_add_check_needs_no_compiler_and_passes_its_words_on(prefix, tmp_path):
    text = """find_package(rankcheck REQUIRED COMPONENTS command)
    rankcheck_add_check(NAME one KIND gather SUBJECT lib/dist.py:f CONTRACT rows=equal
      ARGS "sizes=[1, 2]" [[name="a b"]] PYTHON /some/python OPTIONS --seed 3)
    rankcheck_add_check(NAME configured)"""
    configure(project(tmp_path, "NONE", text), prefix)
    shown = json.loads(run("ctest", "--show-only=json-v1", cwd=tmp_path / "build"))
    one, configured = shown["tests"]
    assert one["command"][1:] == [
        *("check", "gather", f"{tmp_path}/lib/dist.py:f", "--contract", "rows=equal"),
        *("--arg", "sizes=[1, 2]", "--arg", 'name="a b"'),
        *("--python", "/some/python", "--seed", "3"),
    ]
    assert configured["command"][1:] == ["check"]
    assert {"name": "WORKING_DIRECTORY", "value": str(tmp_path)} in configured["properties"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("KIND gather SUBJECT impl", "NAME is missing"),
        ("NAME a KIND gather", "both KIND and SUBJECT"),
        ("NAME a KIND gather SUBJECT", "no value for SUBJECT"),
        ("NAME a SEED 1", "unknown arguments: SEED 1"),
    ],
)
def test_add_check_rejects_wrong_arguments(prefix, tmp_path, words, message):
    text = f"find_package(rankcheck REQUIRED COMPONENTS command)\nrankcheck_add_check({words})"
    assert message in configure(project(tmp_path, "NONE", text), prefix, code=1)


def test_the_archive_holds_a_working_command(tmp_path):
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", tmp_path)
    (archive,) = tmp_path.glob("rankcheck-*-torch*.tar.gz")
    with tarfile.open(archive) as members:
        assert any(name.endswith("rankcheck-config.cmake") for name in members.getnames())
    run("cmake", "-E", "tar", "xf", archive, cwd=tmp_path)
    command = tmp_path / archive.name.removesuffix(".tar.gz") / "bin/rankcheck"
    assert "ok " in run(command, "check", "gather", "impl", *QUICK, cwd=tmp_path)
