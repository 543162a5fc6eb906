"""Installs published packages in your cache folder, for the benchmarks that check them."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import venv
from collections.abc import Callable, Sequence
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rankcheck"
OFFLINE = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "DO_NOT_TRACK": "1",
    "HF_DATASETS_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "WANDB_MODE": "disabled",
}


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:12]


def packages_of(environment: Path) -> Path:
    return next(environment.glob("lib/python*/site-packages"))


def environment_with(
    needs: Sequence[str],
    beside: Sequence[str] = (),
    finish: Callable[[Path], None] = lambda _: None,
) -> Path:
    """A virtual environment that has `needs`, and sees the folders of packages in `beside` too."""
    environment = CACHE / "environments" / digest(sys.prefix, *sorted(needs), *beside)
    environment.parent.mkdir(parents=True, exist_ok=True)
    with environment.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if (environment / ".complete").exists():
            return environment
        say(f"installing {' '.join(needs)} in {environment}")
        venv.create(environment, clear=True, symlinks=True)
        (packages_of(environment) / "outer.pth").write_text("".join(f"{each}\n" for each in beside))
        pip = [sys.executable, "-m", "pip", "--python", f"{environment}/bin/python", "install"]
        if subprocess.run([*pip, "--quiet", *needs], stdout=2).returncode:
            shutil.rmtree(environment)
            sys.exit(f"pip could not install {' '.join(needs)}; the cause is above")
        finish(environment)
        (environment / ".complete").touch()
    return environment


def release(pin: str) -> Path:
    """A folder that holds NAME==VERSION alone, to put in front of the environment's own."""
    folder = CACHE / f"releases-{sys.implementation.cache_tag}" / pin
    if not (folder / ".complete").exists():
        say(f"installing {pin} in {folder}")
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps"]
        # A release with no wheel would else fetch another torch to be built with.
        options = [
            "--no-build-isolation",
            "--ignore-requires-python",
            "--upgrade",
            "--target",
            str(folder),
        ]
        if subprocess.run([*pip, *options, pin], stdout=2).returncode:
            sys.exit(f"pip could not install {pin}; the cause is above")
        (folder / ".complete").touch()
    return folder
