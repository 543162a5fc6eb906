"""Copies a script that a package installs and that cannot be imported, such as a recipe."""

import shutil
import sys
import sysconfig
from pathlib import Path

shutil.copy(Path(sysconfig.get_path("purelib"), sys.argv[1]), ".")
