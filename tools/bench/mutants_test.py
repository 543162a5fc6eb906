import tomllib
from rankcheck._bench._mutate import mutants
from rankcheck._bench.mutants import EXPLAINED, all_mutants, verdict


def test_each_mutant_has_one_change():
    source = "def other(x):\n    return x + 1\ndef f(x, n=3):\n    return x[n - 1 :]"
    found = dict(mutants(source, "f"))
    assert sorted(found) == ["n - 1 -> n + 1", "n - 1 -> n - 2", "x[n - 1:] -> x[:]"]
    for change, changed in found.items():
        assert "return x + 1" in changed and change.split(" -> ")[1] in changed


def test_every_explanation_is_of_a_mutant():
    made = {(entry.label, change) for entry, change, _ in all_mutants()}
    explained = tomllib.loads(EXPLAINED.read_text())
    assert {(label, change) for label in explained for change in explained[label]} <= made


def test_a_mutant_is_checked_in_place_of_its_subject():
    entry, _, source = next(each for each in all_mutants() if each[0].name == "mean_by_reciprocal")
    assert verdict(entry, source) == "fail"
