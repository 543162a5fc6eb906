import re
import subprocess

import numpy as np
import pytest

LABELS = ["café"] * 21 + ["cat"] * 4


def check(*flags, kind="stratified"):
    command = ["rankcheck", "check", kind, "impl", "--group", "sim", "--cases", "2", *flags]
    done = subprocess.run(command, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


@pytest.fixture
def table(tmp_path):
    rows = "".join(f"{number};{label}\r\n" for number, label in enumerate(LABELS))
    (tmp_path / "pets.csv").write_text(f"Pets;\r\n\r\nid;Label\r\n{rows}", "utf-8-sig")
    return ["--labels", tmp_path / "pets.csv", "--column", "label"]


def test_prints_the_draws_from_each_group(table, tmp_path):
    np.save(tmp_path / "pets.npy", LABELS)
    for flags in table, ["--labels", tmp_path / "pets.npy"]:
        code, said = check(*flags, "--fix", "world=2", "--fix", "batch_size=4")
        assert code == 0, said
        assert re.search(r"café +21 +20 +0.95 +1\n +cat +4 +20 +5.00 +0\n", said), said


def test_a_set_up_that_no_sampler_can_serve_is_no_pass(table):
    code, said = check(*table, "--fix", "world=5")
    assert code == 3
    assert 'the group "cat" has 4 samples for 5 ranks' in said


def test_wrong_usage_names_the_cause(table):
    for (code, said), cause in [
        (check(*table[:2]), "pets.csv: it has several columns"),
        (check(*table[2:]), "--column needs a file"),
        (check(*table, kind="sampler"), "--fix size=N"),
    ]:
        assert code == 2
        assert cause in said
