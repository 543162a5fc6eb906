"""scikit-build-core, made to build the native part against the torch that it will run with.

pip only hides the environment's packages from an isolated build, so their torch can still be used.
With an older torch or none, the wheel holds the checker alone.
"""

import contextlib
import importlib.util
import os
import site
import sys
import zipfile
from pathlib import Path

from scikit_build_core import build
from scikit_build_core.build import (
    build_sdist,
    get_requires_for_build_sdist,
    get_requires_for_build_wheel,
    prepare_metadata_for_build_wheel,
)

__all__ = [
    "build_editable",
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
    "prepare_metadata_for_build_wheel",
]

Settings = dict[str, str | list[str]]


def _installed_torch() -> Path | None:
    if (spec := importlib.util.find_spec("torch")) and spec.origin:
        return Path(spec.origin).parent
    folders = site.getsitepackages()
    if site.ENABLE_USER_SITE:
        # Python looks there after a venv's own folder, and before the system's.
        folders.insert(int(sys.prefix != sys.base_prefix), site.getusersitepackages())
    packages = (Path(folder, "torch") for folder in folders)
    return next((package for package in packages if (package / "version.py").exists()), None)


def _tell_the_user(message: str) -> None:
    """pip hides the output of a build that succeeds, so this goes to pip's own standard error."""
    with contextlib.suppress(OSError), open(f"/proc/{os.getppid()}/fd/2", "a") as stream:
        print(f"\nrankcheck: {message}", file=stream)


def build_editable(*_: object, **__: object) -> str:
    raise SystemExit("rankcheck has no editable install. In a checkout, use ./run --exec COMMAND.")


def build_wheel(
    wheel_directory: str,
    config_settings: Settings | None = None,
    metadata_directory: str | None = None,
) -> str:
    settings = dict(config_settings or {})
    if torch := _installed_torch():
        settings.setdefault("cmake.define.Libtorch_PACKAGE_DIR", str(torch))
    else:
        settings.setdefault("cmake.define.RANKCHECK_NATIVE", "OFF")
    name = build.build_wheel(wheel_directory, settings, metadata_directory)
    with zipfile.ZipFile(Path(wheel_directory, name)) as wheel:
        has_native = "rankcheck/bin/rankcheck-native" in wheel.namelist()
    if not has_native and "cmake.define.RANKCHECK_NATIVE" not in (config_settings or {}):
        _tell_the_user(
            "built the checker alone, because this environment has no torch 2.14 or later. "
            "It checks Python and exec: subjects under any torch 2. The library, selfcheck and "
            "the subjects impl and reference need the native part: see docs/install.md."
        )
    return name
