"""Makes empty files, which stand in for modules that a script loads and does not use."""

import sys
from pathlib import Path

for target in map(Path, sys.argv[1:]):
    target.parent.mkdir(parents=True, exist_ok=True)
    target.touch()
