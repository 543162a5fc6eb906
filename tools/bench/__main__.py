"""`rankcheck bench NAME ARGS...` runs the module or package of that name here."""

import os
import subprocess
import sys
from difflib import get_close_matches
from pathlib import Path

TIMED = ("search", "commands", "scripts", "samplers", "collectives")


def main(name: str = "all", *arguments: str) -> int:
    here = Path(__file__).parent
    modules = [p.stem for p in here.glob("[a-z]*.py") if '__name__ == "__main__"' in p.read_text()]
    packages = [path.parent.name for path in here.glob("*/__main__.py")]
    names = [*sorted(modules + packages), "all"]
    if name not in names:
        nearest = get_close_matches(name, names, n=1, cutoff=0)[0]
        print(
            f"rankcheck: unknown benchmark '{name}'; did you mean '{nearest}'? "
            f"The choices are: {', '.join(names)}",
            file=sys.stderr,
        )
        return 2
    command = [sys.executable, "-m"]
    if name != "all":
        os.execv(sys.executable, [*command, f"{__package__}.{name}", *arguments])
    return max(subprocess.call([*command, f"{__package__}.{each}", *arguments]) for each in TIMED)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
