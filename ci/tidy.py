"""Runs clang-tidy over a build's sources: tidy.py BUILD [FILE...].

The build's own commands name GCC's precompiled header, which Clang cannot read, so they are
adapted here. A source that has passed is not read again until it, a header of ours that it
includes, its flags or the checks change.
"""

import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PASSED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "rankcheck", "tidy")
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


def with_own_headers(source: Path, folders: list[Path]) -> list[Path]:
    files = [source.resolve()]
    for file in files:
        for name in re.findall(r'^\s*#\s*include\s*["<](.*?)[">]', file.read_text(), re.M):
            found = ((folder / name).resolve() for folder in (file.parent, *folders))
            files += {each for each in found if each.is_file()} - {*files}
    return files


def fingerprint(source: Path, flags: list[str], common: str) -> str:
    """The same in every clone."""
    folders = [Path(flag[2:]) for flag in flags if flag.startswith("-I")]
    texts = sorted(file.read_text() for file in with_own_headers(source, folders))
    whole = json.dumps([str(source), flags, common, texts]).replace(str(ROOT), "")
    return hashlib.sha256(whole.encode()).hexdigest()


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
    checks = ROOT / ".clang-tidy"
    common = f"{shutil.which('clang-tidy')} {checks.read_text()}"  # The path names the environment.
    PASSED.mkdir(parents=True, exist_ok=True)

    def passes(source: Path) -> bool:
        flags = [*clang_flags(entries[source]), *includes]
        mark = PASSED / fingerprint(source, flags, common)
        if mark.exists():
            return True
        command = ["clang-tidy", "--quiet", f"--config-file={checks}", str(source), "--", *flags]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode == 0:
            mark.touch()
        else:
            print(done.stdout or done.stderr, flush=True)
        return done.returncode == 0

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return 0 if all(list(pool.map(passes, entries))) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
