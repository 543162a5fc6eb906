"""A run reaches only what the check started. Every server here is a mock on loopback."""

import contextlib
import socket
import subprocess

import pytest

ONE_RUN = ["--cases=1", "--group=sim"]
REPORTS = """
import urllib.request
opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
def report():
    opener.open(f"http://127.0.0.1:{sys.argv[1]}/runs", timeout=0.2)
def report_if_it_can():
    try:
        report()
    except OSError:
        pass
"""


@contextlib.contextmanager
def mock(family=socket.AF_INET, sort=socket.SOCK_STREAM, address=("127.0.0.1", 0)):
    with socket.socket(family, sort) as server:
        server.bind(address)
        if sort == socket.SOCK_STREAM:
            server.listen(99)
        server.setblocking(False)
        yield server


def was_reached(server):
    with contextlib.suppress(BlockingIOError):
        server.accept()[0].close() if server.type == socket.SOCK_STREAM else server.recv(99)
        return True
    return False


@pytest.fixture
def tracker():
    with mock() as server:
        yield server


def port_of(server):
    return server.getsockname()[1]


def test_a_tracker_gets_no_connection_and_the_report_names_it(check, tracker):
    source = f"{REPORTS}\nreport_if_it_can()\ndist.barrier()"
    code, _, report = check(source, "--cases=1", "--", port_of(tracker))
    assert (code, report["cases"]["gloo"], was_reached(tracker)) == (0, 1, False)
    assert f"127.0.0.1:{port_of(tracker)}" in " ".join(report["notes"])

    code, _, report = check(source, *ONE_RUN, "--network", "--", port_of(tracker))
    assert (code, report["notes"], was_reached(tracker)) == (0, [], True)


@pytest.mark.parametrize(
    "source",
    [
        "report()",
        "dist.barrier()\nif rank == 0: report()\ndist.barrier()",
        "while rank == 0: report_if_it_can(); time.sleep(0.3)\ndist.barrier()",
        "dist.barrier()\ntry: rank or report()\nexcept OSError: sys.exit()\ndist.barrier()",
    ],
)
def test_a_script_that_then_fails_is_not_blamed(check, tracker, source):
    code, output, _ = check(REPORTS + source, *ONE_RUN, "--timeout=1", "--", port_of(tracker))
    assert code == 2 and "--network" in output and f"127.0.0.1:{port_of(tracker)}" in output
    assert "FAIL" not in output and "--timeout" not in output and not was_reached(tracker)


def test_a_script_that_copes_is_still_blamed_for_its_own_hang(check, tracker):
    source = "for step in range(2 + rank): report_if_it_can(); dist.barrier()"
    code, output, _ = check(REPORTS + source, "--cases=1", "--", port_of(tracker))
    assert code == 1 and "ranks called different collectives" in output, output


def test_no_sort_of_socket_gets_out(check, any_machine, monkeypatch):
    source = """
    import contextlib
    tcp, udp, path, abstract = sys.argv[1:]
    at = ("127.0.0.1", int(udp))
    def sending(family=socket.AF_INET):
        return socket.socket(family, socket.SOCK_DGRAM)
    def connected():
        (own := sending()).connect(at)
        assert own.getsockname()[0] == "127.0.0.1"
        return own
    os.write(connected().detach(), b"loss")
    assert sending().sendto(b"loss", at) == connected().send(b"loss") == 4
    for reach in (
        lambda: socket.socket().connect(("0.0.0.0", int(tcp))),
        lambda: socket.socket().sendto(b"loss", socket.MSG_FASTOPEN, ("127.0.0.1", int(tcp))),
        lambda: sending().sendmsg([b"loss"], [], 0, at),
        lambda: socket.socket(socket.AF_UNIX).connect(path),
        lambda: socket.socket(socket.AF_UNIX).connect("\\0" + abstract),
    ):
        with contextlib.suppress(ConnectionRefusedError):
            reach()
            assert False
    assert subprocess.run(["bash", "-c", f"echo >/dev/tcp/127.0.0.1/{tcp}"]).returncode
    dist.barrier()
    """
    monkeypatch.chdir(any_machine.home)
    abstract = str(any_machine.home)[-80:]
    with (
        mock() as tcp,
        mock(sort=socket.SOCK_DGRAM) as udp,
        mock(socket.AF_UNIX, address="daemon") as named,
        mock(socket.AF_UNIX, address="\0" + abstract) as unnamed,
    ):
        words = port_of(tcp), port_of(udp), "../daemon", abstract
        code, output, report = check(source, *ONE_RUN, "--", *words)
        assert code == 0, output
        assert not any(map(was_reached, (tcp, udp, named, unnamed)))
    notes = " ".join(report["notes"])
    assert all(name in notes for name in (f":{words[1]},", "/daemon", f"@{abstract}"))


def test_ranks_reach_the_servers_that_they_start(check):
    source = """
    from multiprocessing import Manager
    if rank == 0:
        servers = [socket.create_server(("", 0)), socket.socket(type=socket.SOCK_DGRAM)]
        servers[1].bind(("127.0.0.1", 0))
        store = dist.TCPStore("localhost", 0, 2, True, wait_for_workers=False)
    ports = [each.getsockname()[1] for each in servers] + [store.port] if rank == 0 else [0] * 3
    dist.broadcast_object_list(ports)
    if rank == 1:
        socket.create_connection((socket.gethostname(), ports[0])).send(b"tcp")
        socket.socket(type=socket.SOCK_DGRAM).sendto(b"udp", ("127.0.0.1", ports[1]))
        dist.TCPStore("localhost", ports[2], 2).set("key", "store")
    dist.barrier()
    if rank == 0:
        got = servers[0].accept()[0].recv(9), servers[1].recv(9), store.get("key")
        assert got == (b"tcp", b"udp", b"store")
    with Manager() as manager:
        assert manager.list([1])[0] == 1
    """
    code, output, report = check(source, *ONE_RUN, "--fix=world=2", "--fix=nodes=2")
    assert (code, report and report["notes"]) == (0, []), output


def test_a_host_is_named_as_the_script_names_it(any_machine):
    """In a network of its own, from which nothing leads out."""
    if subprocess.run(["unshare", "--net", "true"]).returncode:
        pytest.skip("cannot make a network namespace")
    any_machine.setting = "own network"
    any_machine.write_script("""
    assert socket.socket().connect_ex(("192.0.2.1", 443))
    socket.create_connection(("tracker.example", 443))
    """)
    code, output = any_machine.run("rankcheck", "check", "train.py", *ONE_RUN)
    assert code == 2 and output.count("It tried to reach") == 2, output
    assert "reach 192.0.2.1:443," in output and "reach tracker.example," in output
