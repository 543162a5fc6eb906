"""scikit-build-core, made to build against the torch that the package will run with.

An isolated build would fetch the newest torch, and the result would not load beside the one that
the user has. pip only hides the environment's packages from the build, so theirs can still be used.
"""

import importlib.util
import site
import sys
from pathlib import Path

from scikit_build_core import build
from scikit_build_core.build import (
    build_sdist,
    get_requires_for_build_sdist,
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


def get_requires_for_build_wheel(config_settings: Settings | None = None) -> list[str]:
    tools = build.get_requires_for_build_wheel(config_settings)
    return tools if _installed_torch() else [*tools, "torch>=2.14"]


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
    return build.build_wheel(wheel_directory, settings, metadata_directory)
