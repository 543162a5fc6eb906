"""The manual's commands run, its links lead somewhere, and what it quotes is true."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# These name the reader's own code or files, or a package that is not installed here. The
# benchmarks, installation and torchrun have tests of their own.
NOT_RUNNABLE = re.compile(r"mylib|open_clip|\bbench\b|--exec|--junit|[A-Z]{3,}|size=1281167")
FAULTY = ("examples/gather.py:gather", "examples/early_stopping.py")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M)


def commands(page):
    for block in blocks(page, "sh"):
        for line in block.replace("\\\n", " ").splitlines():
            words = shlex.split(line, comments=True)
            if words[1:] and words[0] in ("./run", "rankcheck"):
                yield from [] if NOT_RUNNABLE.search(" ".join(words)) else [words[1:]]


def run(words, folder):
    if not (folder / "examples").exists():
        (folder / "examples").symlink_to(ROOT / "examples")
        (folder / "golden").symlink_to(ROOT / "golden")
    cases = 1 if words[-1].endswith(".py") else 40
    quicker = [f"--cases={cases}", "--max-world=3"] if words[0] == "check" else []
    command = ["rankcheck", *words, *quicker]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_run(page, tmp_path):
    for words in commands(page):
        done = run(words, tmp_path)
        shows_a_fault = words[-1] in FAULTY or "examples/stream.py:Stream" in words
        assert done.returncode == (1 if shows_a_fault else 0), (words, done.stdout, done.stderr)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"(?<!\[)\]\((?!http)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target


def test_the_readme_shows_a_real_failure(tmp_path, monkeypatch):
    monkeypatch.setenv("RANKCHECK_COMMAND", "./run")
    (words,) = commands(PAGES[0])
    shown = run(words, tmp_path).stdout.replace(f"{ROOT}/", "")
    assert blocks(PAGES[0], "text")[0] in shown


def test_the_kinds_page_is_what_the_command_lists(tmp_path):
    listed = run(["list", "--markdown"], tmp_path).stdout
    assert (ROOT / "docs/kinds.md").read_text().strip() == listed.strip()
