"""The manual's commands run, its links lead somewhere, and what it quotes is true.

A Python block that starts with `# NAME.py` is saved under that name, for any page's commands. A
command must pass, unless the manual quotes its failure in a `text` block.
"""

import difflib
import functools
import inspect
import re
import shlex
from pathlib import Path

import pytest
import rankcheck
import tomllib
from rankcheck._bench import served

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / f"{name}.md" for name in ("README", "CHANGELOG", "CONTRIBUTING")]
PAGES += sorted(ROOT.glob("docs/*.md"))
WALKS = [ROOT / "README.md", ROOT / "docs/start.md"]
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
        quicker = ["--max-world=3", "--seed=1", "--fail-fast"]
        quicker += [] if "--" in words else [f"--cases={cases}"]  # A launcher has only one layout.
        done = served.run(words[0], *quicker * (words[0] == "check"), *words[1:], cwd=folder)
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


@pytest.mark.parametrize("page", WALKS, ids=lambda page: page.name)
def test_a_walk_leads_from_a_launch_command_to_its_fix(page, run):
    faulty, mended = commands(page)
    assert faulty[:2] == ["check", "--"] and faulty[:-1] == mended[:-1] and quoted_failures(page)
    assert (run(*faulty)[0], run(*mended)[0]) == (1, 0)

    def changes(lines):
        return [line for line in lines if re.match(r"[+-] ", line)]

    scripts = [(ROOT / words[-1]).read_text().splitlines()[1:] for words in (faulty, mended)]
    (shown,) = blocks(page, "diff")
    assert changes(shown.splitlines()) == changes(difflib.unified_diff(*scripts))
    for block in blocks(page, "text"):
        for line in block.splitlines() if block.startswith("ok") else []:
            assert line.startswith("time") or line in run(*mended)[1]


@each_page
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!http)([^)]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_manual_names_every_kind_and_list_has_its_properties(run):
    tables = re.split(r"^## ", run("list", "--markdown")[1], flags=re.M)[1:]
    assert len(tables) > 10
    for kind, table in (each.split("\n", 1) for each in tables):
        assert f"`{kind}`" in (ROOT / "docs/kinds.md").read_text()
        names = re.findall(r"^\| `([\w-]+)` \|", table, re.M)
        assert set(names) <= set(re.findall(r"^ {4}(\S+)", run("list", kind)[1], re.M))


def test_each_property_of_a_script_has_an_example_what_it_allows_and_a_waiver(run):
    keys, _, properties = (
        re.findall(r"^ {4}(\S+)", part, re.M)
        for part in re.split(r"^  \w.*$", run("list", "script")[1], flags=re.M)[-3:]
    )
    text = (ROOT / "docs/properties.md").read_text()
    sections = dict(each.split("\n", 1) for each in re.split(r"^## ", text, flags=re.M)[1:])
    assert list(sections) == properties
    assert keys and all(re.search(rf"`'?{key}[=`]", text) for key in keys)
    catalogue = tomllib.loads((ROOT / "properties/script/subjects/catalogue.toml").read_text())
    failures = "".join(block for page in PAGES for block in quoted_failures(page))
    for name, section in sections.items():
        assert re.search(r"```.*\*\*It\sallows\*\*.*\*\*Waiver:\*\*", section, re.S), name
        script = re.search(r"\]\(\.\./([^)]+\.py)\)", section)[1]
        if script.startswith("examples/"):
            assert re.search(rf"^FAIL  {name}:.*(\n {{6}}.*)*{script}", failures, re.M), name
        else:
            assert catalogue["faulty"][Path(script).stem]["property"] == name


def test_the_page_of_the_api_has_every_name_and_option():
    text = (ROOT / "docs/python.md").read_text()
    for name in rankcheck.__all__:
        assert re.search(rf"`@?{name}\(", text), name
    for function in (rankcheck.check, rankcheck.settings):
        for option in inspect.signature(function).parameters.values():
            assert option.kind != option.KEYWORD_ONLY or f"`{option.name}`" in text, option
