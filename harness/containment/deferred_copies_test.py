"""A large file is copied only if a run changes it, and then every reader sees the change."""

import contextlib
import os
import sqlite3

import pytest

ONE_RUN = ["--cases=1", "--group=sim", "--seed=1", "--contract=files=unchecked"]
LARGE = 16 << 20


def make_large(path, size=LARGE):
    with path.open("wb") as file:
        file.write(b"old")
        file.truncate(size)
    return path.stat().st_ino


def make_base(path):
    with contextlib.closing(sqlite3.connect(path)) as base, base:
        base.execute(f"create table samples as select 7 as label, zeroblob({LARGE})")


def test_a_data_set_that_is_open_for_writing_and_only_read_is_not_copied(machine):
    inode = make_large(machine.home / "tokens.bin")
    make_base(machine.home / "samples.db")
    machine.write_script(f"""
    import ctypes, numpy, sqlite3
    tokens = numpy.memmap("../tokens.bin")
    base = sqlite3.connect("../samples.db")
    file = open("../tokens.bin", "r+b")
    class Data(torch.utils.data.Dataset):
        def __getitem__(self, index):
            return torch.from_numpy(numpy.memmap("../tokens.bin")[index : index + 1])
    batch = next(iter(torch.utils.data.DataLoader(Data(), 3, sampler=range(3), num_workers=1)))
    torch.save(batch, f"{{rank}}.pt")
    tokens.flush()
    dist.barrier()
    assert bytes(tokens[:3]) == file.read(3) == bytes(batch.flatten()) == b"old"
    assert base.execute("select label from samples").fetchall() == [(7,)]
    assert ctypes.CDLL(None).fdopen(os.dup(file.fileno()), b"r+")
    assert os.stat("../tokens.bin").st_ino == {inode}
    assert os.stat("../samples.db").st_ino == {(machine.home / "samples.db").stat().st_ino}
    """)
    machine.hand_over()
    code, output = machine.run("rankcheck", "check", "train.py", *ONE_RUN)
    assert code == 0, output


WRITES = {
    "write": "os.write(file.fileno(), b'new')",
    "pwrite": "os.pwrite(os.dup(file.fileno()), b'new', 0)",
    "writev": "os.writev(file.fileno(), [b'n', b'ew'])",
    "subprocess": "subprocess.run(['printf', 'new'], stdout=file)",
    "truncate": "file.truncate(0), file.write(b'new')",
    "sendfile": "os.sendfile(file.fileno(), new.fileno(), 0, 3)",
    "lock": "fcntl.lockf(file, fcntl.LOCK_EX), file.write(b'new')",
    "chmod": "os.chmod(path, 0o600), open(path, 'r+b', 0).write(b'new')",
    "mapping": "mapped[:3] = tuple(b'new')",
    "read": "os.lseek(new.fileno(), 0, 0), new.readinto(mapped[:3])",
    "readv": "os.preadv(new.fileno(), [bytearray(0), mapped[:3]], 0)",
    "second open": "open(path, 'wb', 0).write(b'new')",
}


def test_any_write_is_seen_by_all_ranks_and_stays_private(check, any_machine):
    for name in WRITES:  # No two have one extension, or the third would be copied at once.
        make_large(any_machine.home / f"data.{name}")
    untouched = make_large(any_machine.home / "untouched.write")
    (any_machine.home / "new").write_text("new")
    before = any_machine.snapshot()
    source = f"""
    import fcntl, numpy
    new = open("../new", "rb", 0)
    for name, write in {WRITES}.items():
        path = f"../data.{{name}}"
        file, mapped = open(path, "r+b", 0), numpy.memmap(path)
        assert bytes(mapped[:3]) == b"old"
        dist.barrier()
        rank or exec(write)
        dist.barrier()
        assert bytes(mapped[:3]) == os.pread(file.fileno(), 3, 0) == b"new", name
    assert os.fstat(os.open("../untouched.write", os.O_RDWR)).st_ino == {untouched}
    """
    code, output, _ = check(source, *ONE_RUN)
    assert code == 0, output
    after = any_machine.snapshot()
    assert all(after[path] == facts for path, facts in before.items())


@pytest.mark.parametrize(("size", "mode"), [(LARGE, "r+"), (3, "r")])
def test_a_script_that_changes_many_is_started_only_thrice(check, any_machine, size, mode):
    for number in range(12):
        make_large(any_machine.home / f"shard.{number}", size)
    larger = make_large(any_machine.home / "data.0", 3 * LARGE)
    source = f"""
    import numpy
    open("../starts", "a").write(".")
    shards = [numpy.memmap(f"../shard.{{number}}", mode="{mode}") for number in range(12)]
    for number, shard in enumerate(shards):
        open(f"../shard.{{number}}", "r+b").write(b"new")
        assert bytes(shard[:3]) == b"new"
    assert os.fstat(os.open("../data.0", os.O_RDWR)).st_ino == {larger}
    dist.barrier()
    """
    code, output, _ = check(source, *ONE_RUN, "--fix=world=1", "--writable=../starts")
    assert code == 0 and (any_machine.home / "starts").read_text() == "...", output
    assert "private copy" not in output


def test_rows_are_added_to_a_large_database(check, any_machine):
    make_base(any_machine.home / "runs.db")
    before = (any_machine.home / "runs.db").read_bytes()
    source = """
    import sqlite3
    with sqlite3.connect("../runs.db") as base:
        rank or base.execute("insert into samples values (8, 0)")
    dist.barrier()
    assert base.execute("select label from samples").fetchall() == [(7,), (8,)]
    """
    code, output, _ = check(source, *ONE_RUN)
    assert code == 0 and (any_machine.home / "runs.db").read_bytes() == before, output


def test_a_crash_of_the_scripts_own_is_still_its_fault(check, any_machine):
    make_large(any_machine.home / "tokens.bin")
    source = """
    import ctypes, numpy
    tokens = numpy.memmap("../tokens.bin")
    dist.barrier()
    rank and ctypes.memset(8, 0, 1)
    dist.barrier()
    """
    code, output, _ = check(source, *ONE_RUN)
    assert code == 1 and "SIGSEGV" in output, output


def test_a_reader_sees_a_later_write_to_a_small_file_too(check, any_machine):
    (any_machine.home / "log").write_text("old")
    source = """
    subprocess.run(["cp", "../log", f"copy-{rank}"], check=True)
    reader = open("../log")
    dist.barrier()
    rank or open("../log", "r+").write("new")
    dist.barrier()
    assert reader.read() == "new"
    """
    code, output, _ = check(source, *ONE_RUN)
    assert code == 0 and (any_machine.home / "log").read_text() == "old", output


def test_a_tests_runs_share_what_its_import_wrote_until_they_change_it(any_machine):
    (any_machine.project / "test_cache.py").write_text(f"""
import os, numpy, rankcheck as rc, torch.distributed as dist

for name in ("cache", "weights"):
    if not os.path.exists(name):
        with open(name, "wb") as file:
            file.truncate({LARGE})
inode = os.stat("weights").st_ino

@rc.given(x=rc.rows())
def test_cache(x):
    assert not numpy.memmap("weights")[0] and os.stat("weights").st_ino == inode
    dist.barrier()
    cache = numpy.memmap("cache")
    cache[dist.get_rank()] += 1
    dist.barrier()
    assert cache[:8].sum() == dist.get_world_size()
    rc.same_as_one_process(x, joined=0)
""")
    words = ["test", "test_cache.py:test_cache", "--cases=10", "--max-world=3", "--seed=1"]
    code, output = any_machine.run("rankcheck", "check", *words)
    assert code == 0 and not os.path.exists(any_machine.project / "cache"), output
