"""What the hub proves, and what it leaves open."""

import pytest

HANGING = {
    "drops its send": ("dist.isend(x, peer); dist.recv(x.clone(), peer)", "Work is dropped"),
    "waits twice": (
        "work = (dist.isend if peer else dist.irecv)(x.clone(), peer); work.wait(); work.wait()",
        "a second wait",
    ),
    "mixes barriers": (
        "dist.barrier() if peer else dist.monitored_barrier()",
        "monitored_barrier()",
    ),
    "sends to itself": ("dist.isend(x, 1 - peer).wait()", "cannot send to itself"),
    "waits for a key": ("dist.distributed_c10d._get_default_store().get('never')", "for 'never'"),
    "waits on a thread": (
        "other = threading.Thread(target=dist.send, args=(x, peer)); other.start(); other.join()",
        "waits in send(",
    ),
    "waits in C++": (
        "peer or torch.futures.wait_all([dist.barrier(async_op=True).get_future()]); return x",
        "waits in barrier()    mine.py:",
    ),
}


@pytest.mark.parametrize("name", HANGING)
def test_it_needs_no_time_out(check, name):
    body, words = HANGING[name]
    report = check(f"def subject(x):\n    peer = 1 - dist.get_rank(); {body}\n    return summed(x)")
    assert report["verdict"] == "fail" and words in report["text"], report["text"]
    assert report["cases"]["gloo"] == 0 and "stopped" not in report


def test_a_send_is_never_seen_to_end_by_polling(check):
    source = """
    def subject(x):
        work = dist.irecv(x.clone(), 0) if dist.get_rank() else dist.isend(x, 1)
        while not work.is_completed():
            pass
    """
    assert "still calling collectives" in check(source, "--timeout=1")["text"]


def test_a_rank_or_a_tag_may_be_one_of_numpys_integers(check):
    source = """
    import numpy

    def subject(x):
        ranks, other = numpy.arange(2), torch.empty_like(x)
        group, peer = dist.new_group(ranks), ranks[1 - dist.get_rank()]
        dist.broadcast(x.clone(), ranks[1], group)
        for work in dist.isend(x, peer, tag=ranks[1]), dist.irecv(other, peer, tag=ranks[1]):
            work.wait()
        return x + other
    """
    report = check(source, group="both")
    assert report["verdict"] == "pass" and report["cases"]["sim"] > 0, report["text"]


def test_a_group_that_is_called_directly_fills_its_outputs_only_in_the_wait(check):
    source = """
    def subject(x):
        total, options = x.clone(), dist.AllreduceOptions()
        options.asyncOp = False
        work = dist.group.WORLD.allreduce([total], options)
        return WAIT and work.result()[0] + 0
    """
    assert check(source.replace("WAIT", "work.wait()"))["verdict"] == "pass"
    assert check(source.replace("WAIT", "work"))["verdict"] == "fail"


def test_a_thread_that_sleeps_may_still_call(check):
    source = """
    def subject(x):
        peer, other = 1 - dist.get_rank(), torch.empty_like(x)
        late = threading.Timer(0.3, dist.send, (x, peer))
        late.start()
        dist.recv(other, peer)
        late.join()
        return x + other
    """
    report = check(source)
    assert report["verdict"] == "pass" and report["cases"]["gloo"] == 0, report["text"]


def test_a_read_before_a_wait_in_cpp_shows(check):
    source = """
    def subject(x):
        total = x.clone()
        future = dist.all_reduce(total, async_op=True).get_future()
        early = total.clone()
        torch.futures.wait_all([future])
        return early
    """
    assert "read before its wait" in check(source)["text"]


def test_a_report_has_the_last_calls(check):
    source = """
    def subject(x):
        for size in range(1, 301 + dist.get_rank()):
            dist.all_reduce(torch.ones(size))
    """
    (failure,) = (each for each in check(source)["properties"] if each["verdict"] == "fail")
    *met, last = failure["ranks"][1]["calls"]
    assert len(met) == 199 and all(call["met"] for call in met)
    assert last["call"] == "all_reduce(float32[301], sum)" and not last["met"]


def test_memory_stays_flat(check):
    source = """
    import resource

    def subject(x):
        for round in range(2):
            before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            for _ in range(1500):
                dist.all_reduce(torch.ones(4096))
            for _ in range(1500):
                dist.all_reduce(torch.ones(4096), async_op=True)
            dist.barrier()
        grown = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
        assert grown < 8 << 10, f"{grown} KiB more, after calls with 48,000 KiB"
        return summed(x)
    """
    report = check(source)
    assert report["verdict"] == "pass", report["text"]
