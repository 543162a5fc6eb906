"""One seed of the detection score: every faulty subject in the catalogues."""

import json
import re
import subprocess

import pytest
from rankcheck._bench.catalogue import entries

FAULTY = [entry for entry in entries() if entry.is_faulty]


@pytest.mark.parametrize("entry", FAULTY, ids=lambda entry: entry.label)
def test_a_faulty_subject_is_caught_at_its_smallest(entry, check_entry):
    check = check_entry(entry, "--seed=1", "--fail-fast")
    also = set(entry.settings.get("also", []))
    finding = entry.finding(check)
    assert finding, check["properties"]
    assert entry.is_smallest(finding), finding["counterexample"]
    assert not finding["flaky"]
    if entry.is_script:
        lines = enumerate((entry.folder / entry.file).read_text().splitlines(), start=1)
        for number in (number for number, line in lines if "# reported" in line):
            assert re.search(rf"{entry.name}.py:{number}\b", json.dumps(finding)), finding
    if also := also - set(finding["also"]):  # They break on larger cases only.
        check = check_entry(entry, "--seed=1", "--cases=60", "--group=sim")
        assert also <= {
            p["name"] for p in check["properties"] if "broken by" in p.get("message", "")
        }


def test_every_property_has_a_subject_that_breaks_it():
    broken = {}
    for entry in FAULTY:
        names = [entry.settings["property"], *entry.settings.get("also", [])]
        broken.setdefault(entry.folder, (entry.kind, set()))[1].update(names)
    for kind, names in broken.values():
        listed = subprocess.check_output(["rankcheck", "list", kind], text=True)
        rows = listed.split("  properties\n")[1].split("\n\n")[0].splitlines()
        # The harness judges `completes`, in the same way for every kind.
        assert {row.split()[0] for row in rows} - names <= {"completes"}, kind


def test_every_kind_has_several_faulty_subjects():
    listed = subprocess.check_output(["rankcheck", "list"], text=True).splitlines()
    for kind in filter(str.isidentifier, listed):
        assert sum(entry.kind == kind for entry in FAULTY) >= 4, kind
