"""The pretence's side of ci/on-gpu."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE))

import claims  # noqa: E402
from claims.__main__ import differences, outcomes  # noqa: E402

CLAIMS = claims.load()


@pytest.fixture(scope="module")
def pretended():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(HERE), prepend=os.pathsep)
        return outcomes("pretended", "2")


@pytest.mark.parametrize("name", CLAIMS)
def test_a_pretended_gpu_does_what_is_due(pretended, name):
    if pretended[name] == claims.LEFT_OUT:
        pytest.skip("this Python lacks what it uses")
    assert pretended[name] == CLAIMS[name].outcome_due()


def test_only_a_claim_that_differs_is_shown():
    (shown,) = differences({"same": "1", "other": "2"}, {"same": "1", "other": "3"})
    assert shown.split() == ["other", "real", "2", "pretended", "3"]


def test_without_a_gpu_nothing_is_compared():
    hidden = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run([HERE / "on-gpu", sys.executable], env=hidden, capture_output=True)
    assert done.returncode == 2 and b"finds no GPU" in done.stderr
