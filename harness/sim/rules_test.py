"""Each of NCCL's rules has a subject that breaks it, a sound one, and a row in the manual."""

import json
import re
from pathlib import Path

import pytest

HERE = Path(__file__).parent
RULES = {
    engine: re.findall(r'^ {6}(?:\{|kept\()"([A-Z]\d+)"', (HERE / name).read_text(), re.MULTILINE)
    for engine, name in [("old", "nccl_rules.cc"), ("new", "nccl2_rules.cc")]
}
ROWS = re.findall(
    r"\| ([A-Z]\d+) \| (fails|warns) \|.*\|(.*)\|", (HERE / "../../docs/nccl.md").read_text()
)
VERDICTS = {rule: {"fails": "fail", "warns": "pass"}[breach] for rule, breach, _ in ROWS}


@pytest.fixture
def check_under(check, tmp_path):
    """Checks a subject of ours on three ranks. Torch 2.14 has the new engine as an opt-in."""

    def run(engine, name, **arguments):
        source = f"""
        import sys
        os.environ["TORCH_DIST_USE_NCCL2"] = "{int(engine == "new")}"
        sys.path.append("{HERE}/subjects")
        from {name} import subject
        """
        flags = [f"--arg={key}={json.dumps(value)}" for key, value in arguments.items()]
        return check(source, *flags, f'--arg=engine="{engine}"', "--device=cuda", world=3)

    return run


def test_the_manual_has_every_rule():
    assert list(VERDICTS) == RULES["old"] and len(VERDICTS) > 30
    assert [rule for rule, _, new in ROWS if "does not hold" not in new] == RULES["new"]


@pytest.mark.parametrize(("engine", "rule"), [(e, rule) for e in RULES for rule in RULES[e]])
def test_a_subject_breaks_it(check_under, engine, rule):
    report = check_under(engine, "breaking", rule=rule)
    assert f"NCCL's rule {rule}:" in report["text"]
    assert report["verdict"] == VERDICTS[rule]


@pytest.mark.parametrize("engine", RULES)
def test_the_nearest_sound_calls_break_none(check_under, engine):
    report = check_under(engine, "keeping", rules=RULES[engine])
    assert report["verdict"] == "pass" and not report["warnings"], report["text"]


@pytest.mark.parametrize(
    ("engine", "source"),
    [("old", "in ProcessGroupNCCL.cpp"), ("new", "in nccl2/ProcessGroupNCCLUtils.cpp")],
)
def test_the_source_is_that_of_the_engine(check_under, engine, source):
    assert source in check_under(engine, "breaking", rule="A11")["text"]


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


def test_the_warning_follows_the_engine_too(check):
    (warning,) = check('os.environ["TORCH_DIST_USE_NCCL2"] = "1"' + SENDS_FIRST)["warnings"]
    assert "rule P6" in warning and "nccl2/" in warning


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
