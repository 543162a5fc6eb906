"""One seed of the detection score: every sound subject in the catalogues."""

import pytest
from rankcheck._bench.catalogue import entries

SOUND = [entry for entry in entries() if not entry.is_faulty]


@pytest.mark.parametrize("entry", SOUND, ids=lambda entry: entry.label)
def test_a_sound_subject_passes(entry, check_entry):
    check = check_entry(entry, "--seed=1", entry.cases(100), "--max-world=4")
    assert check["verdict"] == "pass", [p for p in check["properties"] if "message" in p]
    held = {each["name"] for each in check["properties"] if each["verdict"] == "pass"}
    assert entry.settings.get("holds", "completes") in held, check["properties"]
    inferred = entry.settings.get("inferred", {})
    assert {key: check["contract"][key] for key in inferred} == inferred
    assert set(inferred) <= set(check["inferred"])
    assert entry.settings.get("warns", "") in " ".join(check["warnings"])
    assert not (entry.is_script and check["warnings"]) or "warns" in entry.settings
