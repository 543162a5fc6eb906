"""python -m claims compares; with `real` or `pretended GPUS` it prints that side's outcomes."""

import json
import subprocess
import sys

import torch

from . import LEFT_OUT, load


def pretend(gpus: int) -> None:
    from rankcheck._worker.base import node
    from rankcheck._worker.gpus import pretence

    pretence.begin({"device": "cuda", "backend": ""})
    node.settle(0, gpus)


def outcomes(*words: str) -> dict[str, str]:
    done = subprocess.run(
        [sys.executable, "-m", "claims", *words], stdout=subprocess.PIPE, text=True, check=True
    )
    return dict(json.loads(done.stdout.splitlines()[-1]))


def differences(real: dict[str, str], pretended: dict[str, str]) -> list[str]:
    return [
        f"{name}\n  real       {real[name]}\n  pretended  {pretended[name]}"
        for name in real
        if real[name] != pretended[name]
    ]


def compare() -> int:
    if not torch.cuda.is_available():
        print(
            f"{sys.executable} has torch {torch.__version__}, which finds no GPU", file=sys.stderr
        )
        return 2
    real = outcomes("real")
    found = differences(real, outcomes("pretended", str(torch.cuda.device_count())))
    left_out = [name for name, outcome in real.items() if outcome == LEFT_OUT]
    print(*found, sep="\n")
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}:", end=" ")
    print(f"{len(found)} of {len(real) - len(left_out)} claims differ")
    if left_out:
        print("left out, for lack of a second GPU, a newer torch or a package:", *left_out)
    return 1 if found else 0


if __name__ == "__main__":
    if not sys.argv[1:]:
        sys.exit(compare())
    if sys.argv[1] == "pretended":
        pretend(int(sys.argv[2]))
    print(json.dumps({name: each.outcome() for name, each in load().items()}))
