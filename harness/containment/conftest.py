"""The places that people run a check in, and a way to run one there."""

import ctypes
import fcntl
import json
import os
import socket
import struct
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from rankcheck._bench import served

HEAD = """\
import os, shutil, socket, subprocess, sys, time, torch, torch.distributed as dist
from pathlib import Path
dist.init_process_group("gloo")
rank, world = dist.get_rank(), dist.get_world_size()
"""
REFUSED = {"no namespaces": "unshare", "no mounts": "mount", "no tracing": "ptrace"}
USER, GROUP, COLLEAGUE = 64001, 64002, 64003
libc = ctypes.CDLL(None, use_errno=True)


def mount(source, target, sort, flags):
    assert libc.mount(os.fsencode(source), os.fsencode(target), sort, flags, None) == 0


def open_the_way_to(paths):
    """Root's folders are closed to others. In mounts of our own, open ones take their place."""
    assert libc.unshare(0x20000) == 0  # CLONE_NEWNS
    mount("none", "/", None, 0x44000)  # MS_REC | MS_PRIVATE
    for folder in sorted({folder for path in paths for folder in path.parents}):
        if folder.stat().st_mode & 1:
            continue
        names = {path.relative_to(folder).parts[0] for path in paths if folder in path.parents}
        kept = {name: os.open(folder / name, os.O_PATH) for name in names}
        mount("open", folder, b"tmpfs", 0)
        for name, descriptor in kept.items():
            (folder / name).mkdir()
            mount(f"/proc/self/fd/{descriptor}", folder / name, None, 0x5000)  # MS_BIND | MS_REC


class Machine:
    """`home` holds the working folder, `project`, and all else that a test makes."""

    def __init__(self, setting, home, refuse):
        self.setting, self.home, self._refuse = setting, home, refuse
        self.project, self.temporary = home / "project", home / "temporary"
        self.project.mkdir()
        self.temporary.mkdir()
        self.environment = {**os.environ, "HOME": str(home), "TMPDIR": str(self.temporary)}

    def hand_over(self):
        """Gives the test's files to the user, or to a colleague in the user's second group."""
        if self.setting not in ("user", "group"):
            return
        for path in (self.home, *self.home.rglob("*")):
            if self.setting == "user":
                os.lchown(path, USER, USER)
            elif path.lstat().st_uid == 0:
                os.lchown(path, COLLEAGUE, GROUP)
                if not path.is_symlink():
                    path.chmod(path.stat().st_mode | (0o2070 if path.is_dir() else 0o060))

    def _enter(self):
        if self.setting in ("user", "group"):
            checkout = Path(__file__).resolve().parents[2]
            prefixes = (Path(each).resolve() for each in (sys.prefix, sys.base_prefix))
            open_the_way_to([checkout, self.home, *prefixes])
            os.setgroups([GROUP])
            os.setgid(USER)
            os.setuid(USER)
        if self.setting == "own network":
            assert libc.unshare(0x40000000) == 0  # CLONE_NEWNET
            with socket.socket() as any_socket:  # SIOCSIFFLAGS, with IFF_UP
                fcntl.ioctl(any_socket, 0x8914, struct.pack("16sH22x", b"lo", 1))
        self._refuse(REFUSED.get(self.setting, ""))

    def start(self, *command, **options):
        return subprocess.Popen(
            command,
            cwd=self.project,
            env=self.environment,
            preexec_fn=self._enter,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            **options,
        )

    def run(self, *command):
        with self.start(*command) as process:
            output = process.communicate()[0]
        return process.returncode, output

    def write_script(self, source):
        (self.project / "train.py").write_text(HEAD + textwrap.dedent(source))

    def snapshot(self, folder=""):
        """All that there is to know of the test's files, but when they were read."""
        found = {}
        for path in (self.home / folder, *(self.home / folder).rglob("*")):
            if path.is_relative_to(self.temporary) or ".rankcheck" in path.parts:
                continue
            status = path.lstat()
            found[path] = [status.st_ino, status.st_mode, status.st_uid, status.st_gid]
            # A failure's fixture is saved in the working folder.
            if path != self.project:
                found[path] += [status.st_mtime_ns, status.st_ctime_ns, status.st_nlink]
            if path.is_symlink():
                found[path].append(os.readlink(path))
            elif path.is_file():
                found[path] += [path.read_bytes(), os.listxattr(path)]
        return found


def machine_for(setting, home, refuse):
    if setting in ("root", "user", "group") and os.getuid() != 0:
        pytest.skip("needs root, to be root or another user")
    if setting in ("user", "group") and subprocess.run(["unshare", "-m", "true"]).returncode:
        pytest.skip("needs mounts, to let another user reach this checkout")
    return Machine(setting, home.resolve(), refuse)


@pytest.fixture(params=["root", "user", "group", "no namespaces", "no mounts"])
def machine(request, tmp_path, refuse_calls):
    return machine_for(request.param, tmp_path, refuse_calls)


@pytest.fixture
def any_machine(tmp_path, refuse_calls):
    return machine_for("as it is", tmp_path, refuse_calls)


@pytest.fixture
def check(any_machine):
    """Checks a script in a lasting rankcheck. Gives the exit code, the output and the report."""

    def check(source, *flags):
        any_machine.write_script(source)
        report = any_machine.temporary / "report.json"
        report.unlink(missing_ok=True)
        words = ["check", "train.py", "--seed=1", f"--json={report}", *flags]
        done = served.run(*words, cwd=any_machine.project)
        entry = json.loads(report.read_text())["checks"][0] if report.exists() else None
        return done.returncode, done.stdout + done.stderr, entry

    return check
