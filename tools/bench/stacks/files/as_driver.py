"""Lets a driver become a script, so that spawned ranks import the driver and get its changes."""

import sys
from pathlib import Path
from typing import Any


def run(script: str, names: dict[str, Any]) -> None:
    # Before torch 2, its launcher spelt this argument with an underscore.
    sys.argv = [word.replace("--local-rank=", "--local_rank=") for word in sys.argv]
    path = Path(script).resolve()
    exec(compile(path.read_text(), path, "exec"), names)
