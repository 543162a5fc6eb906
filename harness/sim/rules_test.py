"""Each of NCCL's rules has a subject that breaks it, and a row in the manual."""

import re
from pathlib import Path

import pytest

HERE = Path(__file__).parent
RULES = re.findall(r'\{"([A-Z]\d+)",', (HERE / "nccl_rules.cc").read_text())
MANUAL = dict(
    re.findall(r"\| ([A-Z]\d+) \| (fails|warns) \|", (HERE / "../../docs/gpus.md").read_text())
)


def test_the_manual_has_every_rule():
    assert list(MANUAL) == RULES and len(RULES) > 30


@pytest.mark.parametrize("rule", RULES)
def test_a_subject_breaks_it(check, rule):
    subject = f"{HERE}/subjects/breaking.py:subject"
    report = check(subject, f'--arg=rule="{rule}"', "--device=cuda", world=3)
    assert f"NCCL's rule {rule}:" in report["text"]
    assert report["verdict"] == {"fails": "fail", "warns": "pass"}[MANUAL[rule]]


SENDS_FIRST = """
def subject(x):
    peer, other = 1 - dist.get_rank(), torch.empty_like(x)
    for work in dist.isend(x, peer), dist.irecv(other, peer):
        work.wait()
    return x + other
"""


def test_without_nccl_a_rule_only_warns(check):
    report = check(SENDS_FIRST)
    (warning,) = report["warnings"]
    assert report["verdict"] == "pass" and "pretended" not in report
    assert "rule P5" in warning and "mine.py:" in warning and "--backend nccl" in warning


def test_a_fault_stands_though_gloo_cannot_show_it(check):
    report = check(SENDS_FIRST, "--backend=nccl", group="both")
    assert report["verdict"] == "fail" and "--backend nccl" in report["text"]
    assert "passes, since it has no such rule" in report["text"]
    assert "was not run on GPUs" in report["text"]
    assert "the tensors' devices (--device cuda)" in report["untried"]


@pytest.mark.parametrize("indent", ["", "    "], ids=["at import", "in the call"])
def test_a_subject_that_asks_for_nccl_is_held_to_it(check, indent):
    asks = f"{indent}dist.init_process_group('nccl')\n"
    source = SENDS_FIRST.replace("    peer,", f"{asks}    peer,") if indent else asks + SENDS_FIRST
    report = check(source)
    assert report["verdict"] == "fail"
    assert report["pretended"] == {"device": "cpu", "backend": "nccl", "asked": True}


def test_a_group_that_is_meant_for_gloo_earns_no_warning(check):
    source = """
    def subject(x):
        dist.monitored_barrier(dist.new_group(backend="gloo"))
        return summed(x)
    """
    assert check(source)["warnings"] == []


def test_a_future_that_is_done_says_nothing_of_the_data_on_nccl(check):
    source = """
    def subject(x):
        total = x.clone()
        future = dist.all_reduce(total, async_op=True).get_future()
        while not future.done():
            pass
        return total + 0
    """
    assert check(source)["verdict"] == "pass"
    assert "read before its wait" in check(source, "--backend=nccl")["text"]
