"""What can be tested of the score on published releases without installing them."""

import dataclasses
import json
import shutil
import subprocess

import pytest
from rankcheck._bench.catalogue import CHECKOUT, configuration
from rankcheck._bench.real.pairs import HERE, pairs

PAIR = dataclasses.replace(pairs()[0], faulty="1", fixed="2", property="values", matches="")


def report(verdict, name="values", message="wrong", **more):
    entry = {"name": name, "verdict": verdict, "also": [], "cases": 9, "message": message}
    return {"verdict": verdict, "properties": [{**entry, "summary": "2 ranks"}], **more}


def test_every_check_is_valid(tmp_path):
    folder = shutil.copytree(HERE / "checks", tmp_path / "checks")
    checks = [{**pair.check, "name": pair.label()} for pair in pairs()]
    (folder / "rankcheck.toml").write_text(configuration(checks))
    listed = json.loads(subprocess.check_output(["rankcheck", "check", "--list"], cwd=folder))
    assert len(listed) == len(checks) >= 40


def test_the_docs_count_the_pairs_and_say_which_are_missed():
    text = " ".join((CHECKOUT / "docs/real.md").read_text().split())
    missed = [pair for pair in pairs() if pair.missed]
    new = [pair for pair in pairs() if not pair.known]
    mended = [pair for pair in new if pair.mended and not pair.missed]
    at_once = [pair for pair in new if not pair.mended and not pair.missed]
    packages = {pair.package for pair in pairs()}
    assert f"{len(pairs())} pairs of releases from {len(packages)} PyPI packages" in text
    assert f"catches {len(pairs()) - len(missed)} of the {len(pairs())}" in text
    assert f"other {len(new)}, it caught {len(at_once)} at the first try" in text
    assert f"and {len(mended)} more after a change" in text
    for pair in missed:
        assert f"misses {pair.package}'s `{pair.name}`" in text


@pytest.mark.parametrize(
    ("faulty", "fixed", "shortfall"),
    [
        (report("fail"), report("pass"), ""),
        (report("fail"), report("fail", "repeatable"), ""),
        (report("pass"), report("pass"), "1 does not fail for the fault"),
        (report("fail", "repeatable"), report("pass"), "1 does not fail for the fault"),
        (report("fail"), report("fail"), "2 fails for it too"),
        (report("fail"), report("inconclusive"), "2 is inconclusive"),
        (report("fail"), report("fail", "completes"), "2 completes no case"),
        (report("fail"), report("inconclusive", error="no module"), "2 cannot be checked"),
    ],
)
def test_a_pair_counts_only_if_the_fix_shows(faulty, fixed, shortfall):
    assert PAIR.shortfall(faulty, fixed) == shortfall


def test_words_tell_two_faults_of_one_property_apart():
    pair = dataclasses.replace(PAIR, matches="NaN")
    assert not pair.shortfall(report("fail", message="NaN"), report("fail"))
    assert pair.shortfall(report("fail"), report("pass"))
