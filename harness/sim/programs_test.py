"""Whole programs give on sim alone what they give on Gloo.

RANKCHECK_TEST_PYTHON names another interpreter for the ranks, to try another torch.
"""

import json
import os
import sys
from pathlib import Path

import pytest

SUBJECT = f"{Path(__file__).parent}/subjects/programs.py:subject"
PYTHON = os.environ.get("RANKCHECK_TEST_PYTHON", sys.executable)


@pytest.fixture
def results(check, tmp_path):
    def run(name, world, group, device):
        log = f"{group}-{device}"
        flags = [f'--arg=name="{name}"', f'--arg=log="{log}"', f"--device={device}"]
        report = check(SUBJECT, *flags, f"--python={PYTHON}", world=world, group=group)
        assert report["verdict"] == "pass", report["text"]
        assert report["cases"][group] == sum(report["cases"].values()), report["text"]
        if device == "cuda":
            assert not report["warnings"], report["text"]
        paths = [tmp_path / f"{log}-{world}-{rank}.json" for rank in range(world)]
        return [json.loads(path.read_text()) for path in paths]

    return run


def test_training_gives_the_same_on_sim_on_gloo_and_on_pretended_gpus(results):
    real = results("training", 2, "gloo", "cpu")
    assert results("training", 2, "sim", "cpu") == real
    assert results("training", 2, "sim", "cuda") == real


@pytest.mark.parametrize("world", [2, 3])
def test_random_calls_give_the_same(results, world):
    assert results("calls", world, "sim", "cpu") == results("calls", world, "gloo", "cpu")


@pytest.mark.parametrize(("name", "world"), [("nccl", 3), ("gpu", 2)])
def test_code_for_gpus_gives_the_same(results, name, world):
    assert results(name, world, "sim", "cuda") == results(name, world, "gloo", "cuda")
