"""Does random things to trees of files and links: operations.py SEED LOG TREE...

It writes to LOG what each one gave, and what each tree then holds. With no LOG, it never ends.
"""

import contextlib
import ctypes
import errno
import os
import random
import shutil
import socket
import sqlite3
import stat
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

NAMES = "abcd"
MODES = 0o755, 0o755, 0o700, 0o555, 0o644, 0o444
MOMENT = 1_000_000_000
libc = ctypes.CDLL(None, use_errno=True)
libc.fopen.restype = ctypes.c_void_p


def make_tree(top: Path, chance: random.Random, depth: int = 0) -> None:
    """Its links lead to files, to folders, to nothing and in circles, but never out of it."""
    top.mkdir()
    for name in NAMES:
        path, sort = top / name, chance.choice("ffdddl-" if depth < 2 else "ffl-")
        if sort == "f":
            path.write_bytes(chance.randbytes(chance.choice([0, 5, 9000])))
            os.setxattr(path, "user.kept", b"1")
        elif sort == "d":
            make_tree(path, chance, depth + 1)
        elif sort == "l":
            start = chance.choice([Path(), top, top.parent if depth else top])
            path.symlink_to(start.joinpath(*chance.choices(NAMES, k=chance.randint(1, 2))))


def some_path(chance: random.Random) -> str:
    """Most lead through folders that exist."""
    path = chance.choice(NAMES)
    while chance.random() < (0.6 if os.path.isdir(path) else 0.05):
        path += "/" + chance.choice(NAMES)
    return path


def described(top: str) -> list[object]:
    found: list[object] = []
    for entry in sorted(os.scandir(top), key=lambda each: each.name):
        status = os.lstat(entry.path)
        assert entry.is_dir(follow_symlinks=False) == stat.S_ISDIR(status.st_mode)
        found += entry.path, oct(status.st_mode)
        with contextlib.suppress(PermissionError):
            if entry.is_symlink():
                found.append(os.readlink(entry.path))
            elif entry.is_dir():
                found.append(described(entry.path))
            elif entry.is_file():
                found += hash(tuple(Path(entry.path).read_bytes())), status.st_mtime == MOMENT
    return found


def in_c(result: int) -> None:
    if result < 0:
        raise OSError(ctypes.get_errno(), "")


def write_with(flags: int) -> Callable[[str, str], object]:
    def write(path: str, text: str) -> None:
        with open(os.open(path, flags, 0o666), "wb", buffering=0) as file:
            file.write(text.encode())

    return write


def print_in_c(path: str, text: str) -> None:
    file = ctypes.c_void_p(libc.fopen(path.encode(), b"a"))
    in_c(0 if file else -1)
    libc.fputs(text.encode(), file)
    libc.fclose(file)


def through_descriptor(do: Callable[[int, str], object]) -> Callable[[str, str], object]:
    """What is open only for reading, and so is the real file."""

    def use(path: str, other: str) -> object:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            return do(descriptor, other)
        finally:
            os.close(descriptor)

    return use


def add_rows(path: str, text: str) -> object:
    try:
        with contextlib.closing(sqlite3.connect(path)) as base, base:
            base.execute("create table if not exists rows (text)")
            base.execute("insert into rows values (?)", [text])
            return base.execute("select * from rows").fetchall()
    except sqlite3.Error as error:
        return str(error)


def talk_through(path: str, text: str) -> bytes:
    with socket.socket(socket.AF_UNIX) as server, socket.socket(socket.AF_UNIX) as client:
        server.bind(path)
        server.listen()
        client.connect(path)
        client.send(text.encode())
        with server.accept()[0] as accepted:
            return accepted.recv(99)


def from_inside(path: str, other: str) -> object:
    before = os.getcwd()
    os.chdir(path)
    try:
        os.makedirs(other, exist_ok=True)
        return os.getcwd(), os.readlink("/proc/self/cwd"), sorted(os.listdir(".."))
    finally:
        os.chdir(before)


def in_shell(line: str) -> Callable[[str, str], object]:
    def run(*paths: str) -> object:
        done = subprocess.run(["sh", "-c", line, "sh", *paths], capture_output=True)
        return done.returncode != 0, sorted(done.stdout.splitlines())

    return run


OPERATIONS: dict[str, Callable[[str, str], object]] = {
    "read": lambda a, _: Path(a).read_bytes()[:20],
    "list": lambda a, _: sorted(os.listdir(a)),
    "stat": lambda a, _: (os.stat(a).st_mode, os.path.isfile(a) and os.stat(a).st_size),
    "access": lambda a, _: (os.access(a, os.W_OK), os.access(a, os.X_OK)),
    "realpath": lambda a, _: os.path.realpath(a),
    "overwrite": write_with(os.O_WRONLY | os.O_CREAT | os.O_TRUNC),
    "append": write_with(os.O_WRONLY | os.O_CREAT | os.O_APPEND),
    "edit": write_with(os.O_RDWR | os.O_NOFOLLOW),
    "create": write_with(os.O_WRONLY | os.O_CREAT | os.O_EXCL),
    "truncate": lambda a, b: os.truncate(a, len(b) - 1),
    "mkdir": lambda a, _: os.mkdir(a),
    "rmdir": lambda a, _: os.rmdir(a),
    "unlink": lambda a, _: os.unlink(a),
    "rmtree": lambda a, _: shutil.rmtree(a, ignore_errors=True),
    "rename": os.rename,
    "symlink": lambda a, b: os.symlink(a.rstrip("/"), b),
    "link": lambda a, b: os.link(a, b, follow_symlinks=False),
    "chmod": lambda a, b: os.chmod(a, MODES[len(b) % 6] | 0o100 * os.path.isdir(a)),
    "utime": lambda a, _: os.utime(a, (MOMENT, MOMENT)),
    "setxattr": lambda a, b: os.setxattr(a, "user.new", b.encode()),
    "getxattr": lambda a, _: [(name, os.getxattr(a, name)) for name in sorted(os.listxattr(a))],
    "chdir": from_inside,
    "socket": talk_through,
    "fchmod": through_descriptor(lambda descriptor, _: os.fchmod(descriptor, 0o750)),
    "futimens": through_descriptor(lambda descriptor, _: os.utime(descriptor, (MOMENT, MOMENT))),
    "unlinkat": through_descriptor(lambda descriptor, b: os.unlink(b, dir_fd=descriptor)),
    "reopen": through_descriptor(lambda descriptor, b: print_in_c(f"/dev/fd/{descriptor}", b)),
    "fopen": print_in_c,
    "swap": lambda a, b: in_c(libc.renameat2(-100, a.encode(), -100, b.encode(), 2)),
    "sqlite": add_rows,
    "rm": in_shell('rm -rf "$1"'),
    "mv": in_shell('mv "$1" "$2"'),
    "cp": in_shell('cp -R "$1" "$2.copy" || { rm -rf "$2.copy"; false; }'),
    "sed": in_shell('sed -i "1i $2" "$1"'),
    "find": in_shell('cd "$1" && pwd -P && find . -printf "%p %y\\n"'),
    "run": in_shell('printf \'#!/bin/sh\\necho ran\' >"$1.sh" && chmod +x "$1.sh" && "./$1.sh"'),
}


def operate(tree: str, chance: random.Random) -> list[str]:
    os.chdir(tree)
    log = []
    names = [name for name in OPERATIONS if name not in os.environ.get("LEFT_OUT", "").split()]
    for name in chance.choices(names, k=60):
        paths = [some_path(chance) + chance.choice([""] * 12 + ["/", "/."]) for _ in "ab"]
        try:
            result = OPERATIONS[name](*paths)
        except OSError as error:
            result = errno.errorcode[error.errno]
        log.append(f"{name} {paths} {result}")
    return [*log, str(described("."))]


def main() -> None:
    if "RANK" in os.environ:
        import torch.distributed as dist

        dist.init_process_group("gloo")
        dist.barrier()
    seed, log, *trees = sys.argv[1:]
    chance = random.Random(seed)
    if os.environ.get("RANK", "0") == "0":
        while not log:
            operate(chance.choice(trees), chance)
            Path(os.environ["MARK"]).touch()
        lines = [
            line for tree in trees for line in operate(tree, random.Random(seed + Path(tree).name))
        ]
        Path(log).write_text("\n".join(lines))


if __name__ == "__main__":
    main()
