"""Runs clang-tidy over a build's sources: tidy.py BUILD [FILE...].

The build's own commands name GCC's precompiled header, which Clang cannot read, so they are
adapted here.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
GCC_ONLY = ("-Winvalid-pch", "-fpch-preprocess", "-Wno-maybe-uninitialized")


def system_includes(compiler: str) -> list[str]:
    """The compiler's own header folders, less the one that holds its intrinsics."""
    probe = [compiler, "-E", "-v", "-x", "c++", os.devnull]
    log = subprocess.run(probe, capture_output=True, text=True, check=True).stderr
    folders = log.split("#include <...> search starts here:")[1].split("End of search")[0].split()
    kept = [
        folder for folder in folders if not Path(folder, "stdatomic.h").exists() or "++" in folder
    ]
    return ["-nostdlibinc"] + [
        f"-isystem{folder}" if "++" in Path(folder).resolve().as_posix() else f"-idirafter{folder}"
        for folder in kept
    ]


def clang_flags(command: list[str]) -> list[str]:
    flags = []
    words = iter(command[1:])
    for word in words:
        if word in ("-o", "-c", "-include"):
            next(words)
        elif word not in GCC_ONLY:
            flags.append(word)
    return flags


def main(build: str, *only: str) -> int:
    wanted = {Path(name).resolve() for name in only}
    entries = {}
    for entry in json.loads(Path(build, "compile_commands.json").read_text()):
        file = Path(entry["file"])
        # A unity file includes a whole folder's sources.
        is_unity = file.name.startswith("unity_")
        sources = re.findall(r'#include "(.*)"', file.read_text()) if is_unity else [str(file)]
        if sources[0].endswith(".cc"):
            for source in wanted & {ROOT / name for name in sources} if wanted else [file]:
                entries[source] = shlex.split(entry["command"])
    if not entries:
        sys.exit("clang-tidy: the build has no such source")
    includes = system_includes(next(iter(entries.values()))[0])

    def passes(source: Path) -> bool:
        command = [
            "clang-tidy",
            "--quiet",
            f"--config-file={ROOT}/.clang-tidy",
            str(source),
            "--",
            *clang_flags(entries[source]),
        ]
        done = subprocess.run([*command, *includes], capture_output=True, text=True, check=False)
        if done.returncode != 0:
            print(done.stdout or done.stderr, flush=True)
        return done.returncode == 0

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return 0 if all(list(pool.map(passes, entries))) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
