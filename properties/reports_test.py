"""What the kinds' reports tell a user to do, about a failure and about a skip."""

import pytest
from rankcheck._bench.catalogue import entries

ENTRIES = {(entry.label, entry.is_faulty): entry for entry in entries()}


@pytest.mark.parametrize(
    ("label", "waiver"),
    [
        ("all_reduce/leaves_the_sum_in_its_input", "input=overwritten"),
        ("sampler/StartsEveryEpochLate", "never=epoch-after-resume"),
        ("loss/counts_own_tokens", "ignored=none"),
        ("loss/HasAStaleOffset", "batch-size=fixed"),
        ("loss/NeverUsesAParameter", "unused-parameters=found"),
    ],
)
def test_a_failure_names_the_value_that_waives_it(label, waiver, check_entry):
    entry, flags = ENTRIES[label, True], ("--seed=1", "--group=sim", "--max-world=2")
    finding = entry.finding(check_entry(entry, *flags, "--fail-fast"))
    key, value = waiver.split("=")
    said = " ".join([finding["message"], *finding["hints"]])
    assert f'say so: {key.replace("-", "_")}="{value}"' in said
    assert check_entry(entry, *flags, "--cases=20", f"--contract={waiver}")["verdict"] == "pass"


@pytest.mark.parametrize(
    ("label", "name", "words"),
    [
        ("gather/for_logging", "gradient-value", "says gradient=unchecked; leave that out"),
        ("gather/Summing", "gradient-locality", "only for gradient=local and scaled"),
        ("gather/pad_and_trim", "single-rank-identity", "does not promise it"),
        ("all_to_all/exchange", "ranks-agree", "each rank is due another result"),
        ("sampler/evaluation", "reshuffles", "no set_epoch"),
        ("sampler/with_replacement", "coverage", "says remainder=replacement"),
        ("sampler/TellsItsDataset", "no-starvation", "says shuffles=no"),
        ("stratified/FillsAtRandom", "balanced", "says balance=any"),
        ("loader/evaluation", "reshuffles", "yields its samples in order"),
        ("loader/HasNoState", "resumes", "says resume=none"),
        ("test/padding_removed", "same-on-all-ranks", "never calls same_on_all_ranks"),
    ],
)
def test_a_skip_gives_its_own_reason(label, name, words, check_entry):
    check = check_entry(ENTRIES[label, False], "--seed=1", "--group=sim", "--cases=2")
    skips = {p["name"]: p["message"] for p in check["properties"] if p["verdict"] == "skipped"}
    assert words in skips[name]
    assert not [reason for reason in skips.values() if "had a use for it" in reason], skips


@pytest.mark.parametrize("seed", range(1, 9))
@pytest.mark.parametrize("name", ["trims_unless_it_has_the_mean", "trims_unless_the_ends_agree"])
def test_a_short_search_has_rows_that_only_look_equal(name, seed, check_entry):
    entry = ENTRIES[f"gather/{name}", True]
    flags = f"--seed={seed}", "--cases=100", "--max-world=4", "--group=sim", "--fail-fast"
    finding = entry.finding(check_entry(entry, *flags))
    assert finding
    assert set(finding["counterexample"]["rows"]) <= {1, 2, 3}
