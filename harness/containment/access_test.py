"""What a run may really change, and what is stopped. Targets are the test's own."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import rankcheck

ONE_RUN = ["--cases=1", "--group=sim"]
CHANGES = """
if rank == 0:
    for number in range(25):
        Path(f"../out/new-{number}").touch()
    Path("../out/last.pt").write_text("new")
    subprocess.run("rm -r ../out/old; echo >../out/escape/kept", shell=True, check=True)
    open("../out/opened", "r+").close()
    Path("private").touch()
dist.barrier()
"""


@pytest.fixture
def out(any_machine):
    for name in ("out/last.pt", "out/old/1.pt", "out/opened", "elsewhere/kept"):
        (any_machine.home / name).parent.mkdir(exist_ok=True)
        (any_machine.home / name).write_text("mine")
    (any_machine.home / "out/escape").symlink_to("../elsewhere")
    return any_machine.home / "out"


def assert_changed_and_listed(out, output):
    words = " ".join(output.split())
    places = [words.find(f"really {each}") for each in (f"removed {out}/old/ ", "changed", "made")]
    assert 0 <= places[0] < places[1] < places[2], output
    assert f"changed {out}/last.pt" in words and words.count("It really") == 27
    assert (out / "last.pt").read_text() == "new" and not (out / "old").exists()
    assert (out / "escape/kept").read_text() == "mine" and not (out / "../project/private").exists()


@pytest.mark.parametrize(
    ("ending", "due"), [("", 0), ("dist.barrier() if rank else 0", 1), ("open('/dev/full/x')", 1)]
)
def test_what_was_really_changed_is_listed_with_the_worst_first(check, out, ending, due):
    code, output, _ = check(CHANGES + ending, *ONE_RUN, "--writable=../out")
    assert code == due, output
    assert_changed_and_listed(out, output)


def test_it_is_listed_when_the_script_cannot_start(check, out):
    source = CHANGES.replace("dist.barrier()", "open('missing')")
    code, output, _ = check(source, *ONE_RUN, "--writable", out)
    assert code == 2 and "No such file" in output
    assert_changed_and_listed(out, output)


def test_it_is_listed_after_an_interrupt(any_machine, out):
    any_machine.write_script(f"{CHANGES}\nPath('../out/new-0').write_text('1')\nwhile True: pass")
    with any_machine.start("rankcheck", "check", "train.py", "--writable=~/out") as process:
        while process.poll() is None and not sum(p.stat().st_size for p in out.glob("new-0")):
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        output = process.communicate()[0]
    assert process.returncode == 3
    assert_changed_and_listed(out, output)


def test_runs_that_do_not_read_each_others_files_all_really_write(check, out):
    source = "rank or open('../out/log', 'a').write(f'{world} ')\ndist.barrier()"
    code, _, report = check(source, "--cases=2", "--group=sim", "--writable=../out")
    assert (code, (out / "log").read_text(), len(report["notes"])) == (0, "2 3 ", 1)


def test_a_run_that_meets_leftovers_is_repeated_on_the_files_as_they_were(check, out):
    source = """
    if rank == 0:
        assert sorted(os.listdir("../out")) == ["escape", "last.pt", "old", "opened"]
        assert Path("../out/old/1.pt").read_text() == Path("../out/last.pt").read_text() == "mine"
        os.rename("../out/old", "../out/older")
        Path("../out/older/1.pt").write_text("new")
        os.remove("../out/last.pt")
        os.makedirs("../out/last.pt/inside")
    dist.barrier()
    """
    code, output, report = check(source, "--cases=2", "--writable=../out")
    assert code == 0 and "as they were" in " ".join(report["notes"]), output
    assert (out / "older/1.pt").read_text() == "new" and (out / "last.pt/inside").is_dir()


def test_the_flags_are_keys_of_the_configuration_and_arguments_in_python(any_machine, monkeypatch):
    any_machine.write_script("os.makedirs(sys.argv[1], exist_ok=True)\ndist.barrier()")
    words = ["script", "train.py", *ONE_RUN, "--writable=a/b", "--network", "--", "a/b/c"]
    assert any_machine.run("rankcheck", "init", *words)[0] == 0
    assert (
        'writable = ["a/b"]\nnetwork = true' in (any_machine.project / "rankcheck.toml").read_text()
    )
    assert (
        any_machine.run("rankcheck", "check")[0] == 0 and (any_machine.project / "a/b/c").is_dir()
    )

    monkeypatch.chdir(any_machine.project)
    options = {"cases": 1, "group": "sim", "network": True, "writable": Path("d")}
    assert "made" in rankcheck.check("script", "train.py", argv=["d"], **options)["notes"][0]
    with pytest.raises(ValueError, match="--writable is only for a script or a test"):
        rankcheck.check("sampler", "torch.utils.data:DistributedSampler", writable=["d"])


def test_a_write_that_cannot_be_private_is_stopped_and_named(check, any_machine):
    pipe = any_machine.home / "commands"
    os.mkfifo(pipe)
    source = (
        "try: rank or open('../commands', 'w').write('stop')\nexcept OSError: pass\ndist.barrier()"
    )
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        code, output, _ = check(source, *ONE_RUN)
        assert code == 2 and f"--writable {pipe}" in output and reader.read() == ""
        assert check(source, *ONE_RUN, "--writable", pipe)[0] == 0 and "stop" in reader.read()


def test_another_process_is_left_alone_and_none_of_the_runs_is_left(check, any_machine):
    source = """
    subprocess.Popen(["sleep", "600"]).kill()
    Path(f"/proc/{os.getpid()}/comm").write_text("trainer")
    subprocess.run(f"setsid -f sh -c 'echo $$ >../pid-{rank}; exec sleep 600'", shell=True)
    subprocess.run(["sh", "-c", f"kill {sys.argv[1]}"])
    while not os.path.exists(f"../pid-{rank}") or not os.path.getsize(f"../pid-{rank}"): pass
    dist.barrier()
    """
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as other:
        code, output, _ = check(source, *ONE_RUN, "--writable=../pid-0", "--", other.pid)
        assert other.poll() is None
        other.kill()
    assert code == 0 and "a process that it had not started" in " ".join(output.split())
    status = Path("/proc", (any_machine.home / "pid-0").read_text().strip(), "status")
    assert not status.exists() or "zombie" in status.read_text()


def test_a_large_file_is_copied_only_if_it_is_written(check, any_machine):
    (any_machine.home / "data").mkdir()
    (any_machine.home / "data/large").write_bytes(b"x" * (64 << 20))
    source = """
    def copied():  # A mapping shows where a file really is.
        import mmap
        with open("../moved/linked", "rb") as file, mmap.mmap(file.fileno(), 0, prot=1) as mapped:
            assert mapped[-2:] == b"xx"
            return "/data/large" not in open("/proc/self/maps").read()
    os.rename("../data", "../moved")
    os.link("../moved/large", "../moved/linked")
    assert not copied()
    os.write(os.open("../moved/large", os.O_WRONLY), b"y")
    assert copied() and open("../moved/linked").read(2) == "yx"
    dist.barrier()
    """
    code, output, _ = check(source, *ONE_RUN, "--fix=world=1")
    assert code == 0, output


def test_a_long_listing_is_whole_while_its_folder_changes(check, any_machine):
    (any_machine.home / "many").mkdir()
    for number in range(3000):
        (any_machine.home / "many" / f"real-{number}").touch()
    source = """
    real = os.listdir("../many")
    for number in range(3000):
        os.close(os.open(f"../many/new-{number}", os.O_CREAT))
    assert os.listdir("../many")[:3000] == real
    seen = [os.remove(entry) or entry.name for entry in os.scandir("../many")]
    assert len(seen) == len(set(seen)) == 6000
    os.rmdir("../many")
    dist.barrier()
    """
    code, output, _ = check(source, *ONE_RUN, "--fix=world=1")
    assert code == 0, output


def test_signals_and_threads_disturb_no_call(check):
    source = """
    import signal
    from concurrent.futures import ThreadPoolExecutor
    signal.signal(signal.SIGALRM, lambda *_: None)
    signal.setitimer(signal.ITIMER_REAL, 0.0005, 0.0005)
    def work(name):
        for _ in range(200):
            os.mkdir(name), os.stat(name), os.rmdir(name)
    with ThreadPoolExecutor() as pool:
        others = [pool.submit(work, f"{rank}-{number}") for number in range(3)]
        work(str(rank))
        [each.result() for each in others]
    signal.setitimer(signal.ITIMER_REAL, 0)
    dist.barrier()
    """
    code, output, _ = check(source, *ONE_RUN)
    assert code == 0, output


def test_each_node_has_its_own_name_and_temporary_folder(check):
    source = """
    import tempfile
    if os.environ["LOCAL_RANK"] == "0":
        open(os.path.join(tempfile.gettempdir(), "of-a-node"), "x").write(str(rank))
    dist.barrier()
    assert Path(tempfile.gettempdir(), "of-a-node").read_text() == str(rank // 2 * 2)
    names = [None] * 4
    dist.all_gather_object(names, subprocess.check_output(["uname", "-n"], text=True).strip())
    assert names[0] == names[1] != names[2] == names[3] and names[rank] == socket.gethostname()
    assert all(map(socket.gethostbyname, names))
    """
    code, output, _ = check(source, *ONE_RUN, "--fix=world=4", "--fix=nodes=2")
    assert code == 0, output


def test_where_tracing_is_refused_nothing_runs_unless_all_is_allowed(any_machine):
    any_machine.setting = "no tracing"
    any_machine.write_script("Path('made').touch()\ndist.barrier()")
    words = ["rankcheck", "check", "train.py", *ONE_RUN, "--contract=files=unchecked"]
    code, output = any_machine.run(*words)
    assert code == 2 and "--writable / --network" in output
    assert not (any_machine.project / "made").exists()
    code, output = any_machine.run(*words, "--writable=/", "--network")
    assert code == 0 and "not known" in output and (any_machine.project / "made").exists()


def test_a_script_that_misses_a_write_through_a_hard_link_is_not_blamed(check, any_machine):
    (any_machine.home / "log").write_text("old")
    os.link(any_machine.home / "log", any_machine.home / "linked")
    source = """
    rank or open("../log", "r+").write("new")
    dist.barrier()
    assert open("../linked").read() == "new"
    """
    code, output, _ = check(source, *ONE_RUN)
    assert code == 2 and f"--writable {any_machine.home}/log" in output, output
    assert check(source, *ONE_RUN, "--writable=../log")[0] == 0


def test_time_that_goes_on_looking_at_files_is_progress(check):
    source = """
    subprocess.run("for i in $(seq 150000); do [ -e ../$i ]; done", shell=True)
    dist.barrier()
    """
    code, output, _ = check(source, *ONE_RUN, "--timeout=0.5", "--fix=world=1")
    assert code == 0, output


def test_a_loaders_workers_run_under_a_long_temporary_folder(any_machine):
    (long := any_machine.temporary / ("long" * 30)).mkdir()
    any_machine.environment["TMPDIR"] = str(long)
    any_machine.write_script("""
    loader = torch.utils.data.DataLoader(torch.arange(8), batch_size=2, num_workers=1)
    dist.all_reduce(sum(loader))
    """)
    code, output = any_machine.run("rankcheck", "check", "train.py", *ONE_RUN)
    assert code == 0, output
