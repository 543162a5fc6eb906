import subprocess
import sys

from rankcheck import StratifiedBatchSampler
from rankcheck._bench import samplers


def test_the_baselines_do_the_same_work():
    assert list(samplers.plain_sharded(1001)) == list(samplers.sharded(1001, "python"))

    labels = [0] * 4000 + [1] * 900
    plain = list(samplers.plain_stratified(labels))
    ours = list(StratifiedBatchSampler(labels, samplers.BATCH, num_replicas=8, rank=3))
    for batches in plain, ours:
        assert [len(batch) for batch in batches] == [samplers.BATCH] * 4
        assert len({index for batch in batches for index in batch}) == 500 + 112


def test_prints_a_ratio_for_each_of_ours():
    command = [sys.executable, "-m", samplers.__name__, "--size", "1000", "--repeats", "1"]
    lines = subprocess.check_output(command, text=True).splitlines()
    assert sum(line.startswith("  rankcheck") and line.endswith("x") for line in lines) == 4
