"""The `rankcheck` command of a wheel, and `python -m rankcheck`."""

import os
import signal
import sys


def main() -> None:
    program = os.path.join(os.path.dirname(__file__), "bin", "rankcheck")
    # Python ignores these, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    environment = {**os.environ, "RANKCHECK_OWN_PYTHON": sys.executable}
    try:
        os.execve(program, ["rankcheck", *sys.argv[1:]], environment)
    except OSError as error:
        print(f"rankcheck: cannot run {program}: {error.strerror}", file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    main()
