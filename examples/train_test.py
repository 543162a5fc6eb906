import os
import re
import subprocess
import sys
from pathlib import Path


def test_learns_the_rare_classes_on_two_ranks():
    launch = "--rdzv-backend c10d --rdzv-endpoint 127.0.0.1:0 --local-addr 127.0.0.1"
    torchrun = [sys.executable, "-m", "torch.distributed.run", *launch.split()]
    printed = subprocess.check_output(
        [*torchrun, "--nproc-per-node", "2", Path(__file__).with_name("train.py")],
        env={**os.environ, "GLOO_SOCKET_IFNAME": "lo"},
        text=True,
    )
    recalls = re.findall(r"mean recall (\S+) on 1001 samples", printed)
    assert len(recalls) == 3
    assert float(recalls[-1]) > 0.9
