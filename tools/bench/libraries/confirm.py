"""Shows each finding of the survey in plain torch, on real Gloo processes, without rankcheck.

python confirm.py ["CHECK NAME" ...]
"""

import datetime
import importlib
import multiprocessing
import os
import signal
import sys
import tempfile
import warnings

import torch
import torch.distributed as dist
from findings import FINDINGS, Finding  # type: ignore[import-not-found]


def run_rank(finding: Finding, rank: int, store: str) -> None:
    os.environ.update(GLOO_SOCKET_IFNAME="lo")
    limit = datetime.timedelta(seconds=120)
    dist.init_process_group(
        "gloo", f"file://{store}", world_size=finding.world, rank=rank, timeout=limit
    )
    finding.show(sys.modules[finding.module], rank)
    dist.barrier()


def holds(finding: Finding) -> bool:
    importlib.import_module(finding.module)
    with tempfile.TemporaryDirectory() as folder:
        fork = multiprocessing.get_context("fork")
        ranks = [
            fork.Process(target=run_rank, args=(finding, rank, f"{folder}/store"))
            for rank in range(finding.world)
        ]
        for process in ranks:
            process.start()
        for process in ranks:
            process.join()
    if finding.aborts:
        return any(process.exitcode == -signal.SIGABRT for process in ranks)
    return all(process.exitcode == 0 for process in ranks)


def main() -> int:
    warnings.simplefilter("ignore")
    os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1")
    os.environ.update(LITDATA_DISABLE_VERSION_CHECK="1")
    torch.set_num_threads(1)
    importlib.import_module("torch._dynamo")  # DDP would, on every rank
    failed = False
    for name in sys.argv[1:] or FINDINGS:
        if name in FINDINGS:
            # A list, so that one check's findings all run.
            held = all([holds(finding) for finding in FINDINGS[name]])
            print(f"{'confirmed' if held else 'NOT CONFIRMED'}\t{name}", flush=True)
            failed |= not held
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
