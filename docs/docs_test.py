"""The manual's commands run, its links lead somewhere, and what it quotes is true.

A Python block that starts with `# NAME.py` is saved under that name, for any page's commands. A
command must pass, unless the manual quotes its failure in a `text` block.
"""

import functools
import re
import shlex
from pathlib import Path

import pytest
from rankcheck._bench import served

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / f"{name}.md" for name in ("README", "CHANGELOG", "CONTRIBUTING")]
PAGES += sorted(ROOT.glob("docs/*.md"))
# These name the reader's own code or files, or a package that is not installed here. The
# benchmarks, installation and torchrun have tests of their own.
NOT_RUNNABLE = re.compile(r"mylib|open_clip|\bbench\b|--exec|--junit|[A-Z]{3,}|size=1281167")

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M)


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.S | re.M)


def commands(page):
    for block in blocks(page, "sh"):
        for line in block.replace("\\\n", " ").splitlines():
            words = shlex.split(line, comments=True)
            if words[1:] and words[0] in ("./run", "rankcheck"):
                yield from [] if NOT_RUNNABLE.search(" ".join(words)) else [words[1:]]


def quoted_failures(page):
    return [block for block in blocks(page, "text") if block.startswith("FAIL")]


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Gives a command's exit code and output. One that several pages show runs only once."""
    folder = tmp_path_factory.mktemp("manual")
    for name in ("examples", "golden"):
        (folder / name).symlink_to(ROOT / name)
    for block in (block for page in PAGES for block in blocks(page, "python")):
        if named := re.match(r"# (\w+\.py)\n", block):
            file = folder / named[1]
            assert not file.exists() or file.read_text() == block, f"two listings of {named[1]}"
            file.write_text(block)

    @functools.cache
    def run(*words):
        cases = 3 if words[-1].endswith(".py") else 5 if "loss" in words else 40
        quicker = [f"--cases={cases}", "--max-world=3", "--seed=1", "--fail-fast"]
        done = served.run(*words, *(quicker if words[0] == "check" else []), cwd=folder)
        return done.returncode, (done.stdout + done.stderr).replace(f"{ROOT}/", "")

    return run


@each_page
def test_commands_run(page, run):
    failures = [block for each in PAGES for block in quoted_failures(each)]
    for words in commands(page):
        code, output = run(*words)
        assert code == (1 if any(block in output for block in failures) else 0), (words, output)


@each_page
def test_quoted_failures_are_real(page, run):
    if outputs := [run(*words)[1] for words in commands(page)]:
        for block in quoted_failures(page):
            assert block in "".join(outputs)


def test_the_readme_shows_a_command_and_its_failure():
    assert list(commands(PAGES[0])) and quoted_failures(PAGES[0])


@each_page
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!http)([^)]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_kinds_page_is_what_the_command_lists(run):
    assert (ROOT / "docs/kinds.md").read_text().strip() == run("list", "--markdown")[1].strip()
