"""Installs published libraries in your cache folder, beside the torch that runs this."""

import hashlib
import os
import shutil
import site
import subprocess
import sys
import venv
from importlib import metadata
from pathlib import Path

HERE = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rankcheck"


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:12]


def packages_of(environment: Path) -> Path:
    return next(environment.glob("lib/python*/site-packages"))


def install() -> Path:
    """An environment that holds the libraries, and sees this one's torch."""
    requirements, torch = HERE / "requirements.txt", f"torch=={metadata.version('torch')}"
    environment = CACHE / f"libraries-{digest(requirements.read_text(), sys.prefix, torch)}"
    if (environment / ".complete").exists():
        return environment
    say(f"installing the libraries in {environment} (about 400 MB, once)")
    venv.create(environment, clear=True, symlinks=True)
    python, packages = environment / "bin/python", packages_of(environment)
    (packages / "outer.pth").write_text("".join(f"{each}\n" for each in site.getsitepackages()))
    pip = [str(python), "-m", "pip", "install", "--quiet", "--no-compile"]
    if subprocess.run([*pip, torch, "--requirement", str(requirements)], stdout=2).returncode:
        shutil.rmtree(environment)
        sys.exit("pip could not install the libraries; the cause is above")
    if subprocess.run([python, "-c", "import torchvision"], capture_output=True).returncode:
        shutil.copy(HERE / "torchvision_without_cuda.py", packages)
        (packages / "without_cuda.pth").write_text("import torchvision_without_cuda\n")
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
