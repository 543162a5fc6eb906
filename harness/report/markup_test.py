"""The JUnit and HTML reports of one run, which has a check for each sort of drawing."""

import html
import json
import os
import re
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest

PROPERTIES = Path(__file__).parents[2] / "properties"
WORDS = "<script>alert(1)</script> ]]> &amp; \"'"
SHOWN = WORDS + r"\x1b[2J\x00\u202e\uffff"
ODD_FILE = "it's <b> $x\x1b.py"
CONFIG = f"""
cases = 40
max-world = 2
group = "sim"
seed = 1
check = [
  {{ kind = "gather", subject = "{PROPERTIES}/gather/subjects/faulty.py:empty_rank_skips" }},
  {{ kind = "gather", subject = "{PROPERTIES}/gather/subjects/faulty.py:own_rows_first" }},
  {{ kind = "sampler", subject = "{PROPERTIES}/sampler/subjects/faulty.py:SeedsByRank" }},
  {{ kind = "gather", subject = {json.dumps(ODD_FILE + ":gather")}, name = {json.dumps(WORDS)} }},
  {{ kind = "gather", subject = "absent" }},
  {{ kind = "gather", subject = "impl" }},
]
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")
    message = WORDS + "\x1b[2J\x00\u202e\uffff"
    (folder / ODD_FILE).write_text(f"def gather(x):\n    raise ValueError({message!a})\n")
    (folder / "rankcheck.toml").write_text(CONFIG)
    with open(folder / "out.txt", "w") as out:
        flags = ["--json", "r.json", "--junit", "r.xml", "--html", "r.html"]
        assert (
            subprocess.run(["rankcheck", "check", *flags], cwd=folder, stdout=out).returncode == 2
        )
    return folder


class Page(HTMLParser):
    """The page as an element tree."""

    def __init__(self, text):
        super().__init__()
        self.builder = ElementTree.TreeBuilder()
        self.feed(text)
        self.root = self.builder.close()

    def handle_starttag(self, tag, attrs):
        self.builder.start(tag, dict(attrs))
        if tag == "meta":
            self.builder.end(tag)

    def handle_endtag(self, tag):
        assert self.builder.end(tag).tag == tag

    def handle_data(self, data):
        self.builder.data(data)


@pytest.fixture(scope="module")
def page(folder):
    return Page((folder / "r.html").read_text()).root


def having(element, name):
    return [each for each in element.iter() if name in each.get("class", "").split()]


def texts(elements):
    return [each.text for each in elements]


def section(page, number):
    return page.find(f".//section[@id='check-{number}']")


def test_junit_tells_failures_from_errors_and_counts_both(folder):
    root = ElementTree.parse(folder / "r.xml").getroot()
    for element in (root, *root):
        for count, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error")):
            assert int(element.get(count)) == len(element.findall(f".//{tag}"))
    sorts = [(int(suite.get("failures")) > 0, int(suite.get("errors")) > 0) for suite in root]
    assert sorts == [(True, False)] * 4 + [(False, True), (False, False)]
    failure = root[0].find("testcase[@name='completes']/failure")
    assert "rows [0, 1]" in failure.text
    assert set(failure.text.split("\n")) <= set((folder / "out.txt").read_text().split("\n"))


def test_the_timeline_marks_the_call_that_was_never_met(page):
    first, second = having(section(page, 1), "timeline")[0].iter("tr")
    assert texts(having(first, "end")) == ["returned"]
    assert not having(first, "unmet")
    assert texts(having(second, "unmet")) == ["all_gather(int64[1])"]


def test_got_stands_beside_due_with_the_differences_marked(page):
    got, due = (having(section(page, 2), role)[0] for role in ("got", "due"))
    assert len(set(texts(got.iter("mark")))) == 2
    assert texts(got.iter("mark")) == texts(due.iter("mark"))[::-1]


def test_draws_mark_the_lost_and_the_doubled(page):
    draws = having(section(page, 3), "draws")[0]
    lanes = [texts(having(lane, "doubled")) for lane in draws.find(".//tbody")]
    lost = texts(having(draws, "lost"))
    assert (lanes, lost) in (([["0"], ["0"]], ["1"]), ([["1"], ["1"]], ["0"]))


def test_a_subjects_text_stays_text(folder, page):
    suite = ElementTree.parse(folder / "r.xml").getroot()[3]
    assert suite.get("name") == WORDS
    terminal = (folder / "out.txt").read_text()
    for text in (terminal, suite.find(".//failure").text, "".join(section(page, 4).itertext())):
        assert SHOWN in text
        assert not re.search("[\x00\x1b\u202e]", text)
    assert not {"script", "b", "link", "img"} & {each.tag for each in page.iter()}


def test_the_printed_replay_command_names_the_subject_exactly(folder, page):
    (command,) = texts(having(section(page, 4), "command"))
    assert f"replay: {command}\n" in (folder / "out.txt").read_text()
    echoed = subprocess.check_output(["bash", "-c", rf"printf '%s\n' {command}"], text=True)
    assert echoed.split("\n")[3] == ODD_FILE + ":gather"


# A frame takes its preferred colour scheme from the element that holds it.
MEASURE = """
function measure(frame) {
  const page = frame.contentDocument, style = e => frame.contentWindow.getComputedStyle(e);
  const channels = colour => colour.match(/[\\d.]+/g).map(Number);
  const light = colour => [0.2126, 0.7152, 0.0722].reduce((sum, weight, i) => {
    const c = channels(colour)[i] / 255;
    return sum + weight * (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4);
  }, 0.05);
  const behind = e => channels(style(e).backgroundColor)[3] === 0
    ? behind(e.parentElement) : light(style(e).backgroundColor);
  const ratios = [...page.body.querySelectorAll("*")].map(e => light(style(e).color) / behind(e));
  const box = selector => page.querySelector(selector).getBoundingClientRect();
  return {
    dark: behind(page.body) < 0.2,
    contrast: Math.min(...ratios.map(ratio => Math.max(ratio, 1 / ratio))),
    overflows: page.documentElement.scrollWidth > page.documentElement.clientWidth,
    beside: box(".got").top === box(".due").top && box(".got").right < box(".due").left,
    marked: behind(page.querySelector(".unmet")) !== behind(page.querySelector(".end")),
    scripts: page.scripts.length,
  };
}
onload = () => {
  document.body.textContent = JSON.stringify([...document.querySelectorAll("iframe")].map(measure));
};
"""


def test_in_a_browser_it_is_legible_light_dark_and_narrow(folder, tmp_path):
    browser = next(filter(None, map(shutil.which, ("chromium", "google-chrome"))), None)
    if browser is None:
        pytest.skip("neither chromium nor google-chrome is on PATH")
    report = html.escape((folder / "r.html").read_text())
    frames = "".join(
        f'<iframe style="color-scheme: {scheme}" width={width} srcdoc="{report}"></iframe>'
        for scheme, width in (("light", 1100), ("dark", 1100), ("light", 360))
    )
    holder = tmp_path / "holder.html"
    holder.write_text(f"<!doctype html><meta charset=utf-8><script>{MEASURE}</script>{frames}")
    flags = [
        "--headless",
        "--disable-gpu",
        "--disable-dev-shm-usage",
        "--disable-background-networking",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        f"--user-data-dir={tmp_path / 'profile'}",
        *(["--no-sandbox"] if os.geteuid() == 0 else []),  # It has no sandbox for root.
    ]
    dom = subprocess.check_output([browser, *flags, "--dump-dom", holder.as_uri()], timeout=300)
    light, dark, narrow = seen = json.loads(re.search(rb"<body>(.*)</body>", dom, re.DOTALL)[1])
    assert [each["dark"] for each in seen] == [False, True, False]
    assert light["beside"] and dark["beside"] and narrow["marked"]
    for each in seen:
        assert each["contrast"] >= 4.5
        assert (each["overflows"], each["marked"], each["scripts"]) == (False, True, 0)
