"""For any test: two hosts, which are network namespaces on one wire; and a stricter kernel."""

import ctypes
import errno
import gc
import os
import platform
import shutil
import struct
import subprocess

import pytest


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The collector would only walk torch's many lasting objects, in each of dozens of runs."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


class TwoHosts:
    addresses = ("10.0.0.1", "10.0.0.2")

    def __init__(self, holders):
        self._holders = holders
        self._ip(0, f"link add wire type veth peer name wire netns {holders[1].pid}")
        for host, address in enumerate(self.addresses):
            self._ip(host, f"addr add {address}/24 dev wire", "link set wire up", "link set lo up")

    def enter(self, host):
        """Moves this process, which must be a child of the test's, to a host."""
        with open(f"/proc/{self._holders[host].pid}/ns/net") as namespace:
            assert ctypes.CDLL(None).setns(namespace.fileno(), 0) == 0
        os.environ["GLOO_SOCKET_IFNAME"] = "wire"

    def unplug(self):
        """No connection is closed or reset: each host just stops hearing the other."""
        self._ip(1, "link set wire down")

    def _ip(self, host, *commands):
        script = "\n".join(commands).encode()
        subprocess.run(
            ["ip", "-batch", "-"], input=script, preexec_fn=lambda: self.enter(host), check=True
        )


@pytest.fixture
def two_hosts():
    if not (shutil.which("ip") and shutil.which("unshare")):
        pytest.skip("needs the programs ip and unshare")
    probe = ["unshare", "--net", "ip", "link", "add", "type", "veth"]
    made = subprocess.run(probe, capture_output=True, text=True)
    if made.returncode != 0:
        pytest.skip(f"cannot join network namespaces: {made.stderr.strip()}")
    hold = ["unshare", "--net", "sh", "-c", "echo && read line"]
    holders = [subprocess.Popen(hold, stdin=subprocess.PIPE, stdout=subprocess.PIPE) for _ in "ab"]
    with holders[0], holders[1]:
        for holder in holders:
            assert holder.stdout.readline() == b"\n"
        yield TwoHosts(holders)


CALL_NUMBERS = {
    "x86_64": {"unshare": 272, "mount": 165, "ptrace": 101},
    "aarch64": {"unshare": 97, "mount": 40, "ptrace": 117},
}


@pytest.fixture(scope="session")
def refuse_calls():
    """Makes system calls fail for good, in this process and all that it starts.

    Docker refuses "unshare" so, and Ubuntu 24.04 refuses "mount".
    """

    def refuse(names):
        load, skip_unless, give = 0x20, 0x15, 0x06
        rows = [(load, 0, 0, 0)]
        for name in names.split():
            rows.append((skip_unless, 0, 1, CALL_NUMBERS[platform.machine()][name]))
            rows.append((give, 0, 0, 0x50000 | errno.EPERM))
        rows.append((give, 0, 0, 0x7FFF0000))
        code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *row) for row in rows))
        prctl = ctypes.CDLL(None).prctl
        assert prctl(38, 1, 0, 0, 0) == 0  # PR_SET_NO_NEW_PRIVS
        assert prctl(22, 2, struct.pack("HP", len(rows), ctypes.addressof(code))) == 0

    return refuse
