"""The libraries of the survey, installed beside the torch that runs this."""

import shutil
import site
import subprocess
from importlib import metadata
from pathlib import Path

from ..environments import environment_with, packages_of

HERE = Path(__file__).resolve().parent


def fit_torchvision(environment: Path) -> None:
    python, packages = environment / "bin/python", packages_of(environment)
    if subprocess.run([python, "-c", "import torchvision"], capture_output=True).returncode:
        shutil.copy(HERE / "torchvision_without_cuda.py", packages)
        (packages / "without_cuda.pth").write_text("import torchvision_without_cuda\n")


def install() -> Path:
    lines = (HERE / "requirements.txt").read_text().splitlines()
    needs = [f"torch=={metadata.version('torch')}", *(n for n in lines if not n.startswith("#"))]
    return environment_with(needs, site.getsitepackages(), fit_torchvision)
