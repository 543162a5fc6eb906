"""Includes and imports run one way. docs/architecture.md says what each layer is for."""

import ast
import importlib.util
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]

# Each may include those before it.
CHECKER = [
    "reference/",
    *(f"harness/{name}/" for name in ("data", "model", "process", "containment", "sim", "ranks")),
    "harness/search/",
    "harness/recording/",
    "harness/report/",
    "properties/shared/",
    "properties/",
]
MAY_INCLUDE = {
    **{layer: CHECKER[:place] for place, layer in enumerate(CHECKER)},
    "tools/command/": CHECKER,
    "tools/fuzz/": CHECKER,
    "tools/packaging/": [],
    "compat/": [],
    "reference/torch/": ["reference/"],
    "impl/": ["compat/"],
    "native/": [*CHECKER, "compat/", "reference/torch/"],
    "native/subjects/": [*CHECKER, "compat/", "reference/torch/", "impl/", "native/"],
    "python/": ["impl/", "compat/"],
    "tools/bench/": ["impl/", "compat/"],
}
WITHOUT_TORCH = {*CHECKER, "tools/command/", "tools/fuzz/"}
# A test may hold the two implementations together.
TESTS_MAY_INCLUDE = {"impl/": ["reference/", "reference/torch/"], "native/": ["impl/"]}
PUBLISHED = {"properties/": "native/api/", "reference/": "reference/torch/"}


def layer_of(path):
    return max((layer for layer in MAY_INCLUDE if path.startswith(layer)), key=len)


def real_path(header):
    for published, real in PUBLISHED.items():
        if header.startswith(published) and not (ROOT / header).exists():
            return header.replace(published, real, 1)
    return header


def wrong_includes(path, text):
    layer = layer_of(path)
    allowed = [layer, *MAY_INCLUDE[layer]]
    if path.endswith("_test.cc"):
        allowed += TESTS_MAY_INCLUDE.get(layer, [])
    for header in re.findall(r'^\s*#\s*include\s*[<"](.*)[>"]', text, re.M):
        if header.startswith("rankcheck/"):
            if layer_of(real_path(header.removeprefix("rankcheck/"))) not in allowed:
                yield header
        elif ".." in header or (layer in WITHOUT_TORCH and re.match("(ATen|c10|torch)/", header)):
            yield header


def test_no_include_runs_upward():
    folders = {layer.split("/")[0] for layer in MAY_INCLUDE}
    files = [f for name in folders for f in (ROOT / name).rglob("*") if f.suffix in (".h", ".cc")]
    assert len(files) > 100
    paths = {str(file.relative_to(ROOT)): file.read_text() for file in files}
    assert [(p, h) for p, text in paths.items() for h in wrong_includes(p, text)] == []


@pytest.mark.parametrize(
    ("path", "header"),
    [
        ("harness/model/kind.h", "rankcheck/harness/search/check.h"),
        ("harness/sim/hub.cc", "../ranks/pool.h"),
        ("harness/sim/hub.cc", "ATen/ATen.h"),
        ("properties/shared/tensors/view.cc", "rankcheck/properties/gather/case.h"),
        ("properties/gather/kind.cc", "rankcheck/reference/gather.h"),
        ("tools/command/subjects.cc", "rankcheck/properties/gather.h"),
        ("impl/gather.cc", "rankcheck/reference/gather.h"),
        ("reference/torch/gather.cc", "rankcheck/impl/gather.h"),
    ],
)
def test_a_wrong_include_is_found(path, header):
    assert list(wrong_includes(path, f"#include <{header}>")) == [header]


WORKER = ROOT / "python/rankcheck/_worker"
# Each may import those before it.
ROOMS = ["door", "base", "c10d", "gpus", "libraries", "rank", "drivers", "host", "labels"]


def wrong_imports(path, text):
    package = ".".join(("worker", *Path(path).parent.parts))
    allowed = ROOMS[: ROOMS.index(Path(path).parts[0]) + 1]
    for statement in ast.walk(ast.parse(text)):
        if not isinstance(statement, (ast.Import, ast.ImportFrom)):
            continue
        source = "." * getattr(statement, "level", 0) + (getattr(statement, "module", "") or "")
        start = [importlib.util.resolve_name(source, package)] if source else []
        for name in statement.names:
            top, room, *_ = *".".join([*start, name.name]).split("."), ""
            if top == "rankcheck" or (top == "worker" and room not in allowed):
                yield ast.unparse(statement)


def test_no_import_of_the_worker_runs_upward():
    files = [file for file in WORKER.rglob("*.py") if not file.name.endswith("test.py")]
    assert {file.name for file in files if file.parent == WORKER} == {"__init__.py", "start.py"}
    paths = {file.relative_to(WORKER): file.read_text() for file in files if file.parent != WORKER}
    assert len(paths) > 50
    assert [(p, i) for p, text in paths.items() for i in wrong_imports(p, text)] == []


@pytest.mark.parametrize(
    ("path", "statement"),
    [
        ("base/where.py", "from ..c10d import calls"),
        ("c10d/calls.py", "from .. import gpus"),
        ("rank/life.py", "from ..drivers.script import events"),
        ("drivers/script/observers/files.py", "from ....host import relay"),
        ("host/__init__.py", "import rankcheck.shm"),
    ],
)
def test_a_wrong_import_is_found(path, statement):
    assert list(wrong_imports(path, f"def late():\n    {statement}")) == [statement]
