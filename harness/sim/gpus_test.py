"""Pretended GPUs: when a subject gets them, what they find, and where they end."""

import pytest


def body(line, at_import=""):
    return f"{at_import}\ndef subject(x):\n    {line}\n    return summed(x)"


ASKING = {
    "a tensor": body("x.cuda()"),
    "a number": body("x.to(dist.get_rank())"),
    "a stream": body("torch.cuda.Stream()"),
    "a generator": body("torch.Generator('cuda')"),
    "a tensor type": body("torch.cuda.FloatTensor(1), torch.cuda.LongTensor(data=[1])"),
    "a context": body("with torch.cuda.device(0): pass"),
    "a count": body("dist.get_rank() % torch.cuda.device_count()"),
    "an assertion": body("pass", "assert torch.cuda.is_available()"),
    "at import": body("dist.all_reduce(ONE.clone())", "ONE = torch.ones(1, device='cuda')"),
}


@pytest.mark.parametrize("name", ASKING)
def test_a_subject_that_asks_for_cuda_gets_it(check, name):
    report = check(ASKING[name])
    assert report["verdict"] == "pass" and "asks for CUDA" in report["text"], report["text"]
    assert report["pretended"] == {"device": "cuda", "backend": "nccl", "asked": True}


def test_its_group_has_no_hooks_to_wait_for(check):
    report = check(body("x.cuda(); assert not dist.group.WORLD._has_hooks()"))
    assert report["verdict"] == "pass", report["text"]


def test_one_that_only_looks_for_it_stays_on_the_cpu(check):
    report = check(body("assert not torch.cuda.is_available(); dist.all_reduce(torch.ones(1))"))
    assert report["verdict"] == "pass" and "pretended" not in report


def test_so_does_one_that_looks_for_it_and_fails_for_another_reason(check):
    report = check(body("torch.cuda.is_available(); x.view(7)"))
    assert report["verdict"] == "fail" and "pretended" not in report


def test_what_nccl_refuses_is_named_without_cuda_too(check):
    report = check(body("dist.broadcast(torch.ones(2, 2).T, 0)"), "--backend=nccl")
    assert "NCCL refuses broadcast" in report["text"], report["text"]


def test_the_flag_for_the_cpu_forbids_it(check):
    assert check(ASKING["a tensor"], "--device=cpu")["verdict"] == "fail"


DDP = "torch.nn.parallel.DistributedDataParallel"
FAULTY = {
    "a GPU that the node lacks": ("x.cuda(dist.get_rank() + 1)", "no cuda:2 on a node with 2 GPUs"),
    "a module on the CPU": (f"{DDP}(torch.nn.Linear(1, 1))", "rule A1"),
    "modules on one GPU": (f"{DDP}(torch.nn.Linear(1, 1).cuda(0), [0])", "rule M6"),
    "objects on one GPU": (
        "torch.cuda.set_device(0); dist.all_gather_object([0, 0], 1)",
        "rule M6",
    ),
    "two GPUs in a sum": ("x.cuda(0) + x", "add got cuda:0 and cuda:1"),
    "an array from NumPy": ("dist.all_reduce(torch.from_numpy(x.cpu().numpy()))", "rule A1"),
}


@pytest.mark.parametrize("name", FAULTY)
def test_a_wrong_device_is_found(check, name):
    line, words = FAULTY[name]
    report = check(body(line), "--device=cuda")
    assert report["verdict"] == "fail" and words in report["text"], report["text"]


def test_the_report_of_a_function_lists_its_stand_ins(check):
    report = check(body("torch.batch_norm_stats(x.new_ones(2, 2).float(), 0.1)"), "--device=cuda")
    assert report["verdict"] == "pass" and report["pretended"]["stand_ins"] == ["batch_norm_stats"]


def test_a_barrier_on_real_gloo_may_name_its_gpu(check):
    barrier = body("dist.barrier(device_ids=[dist.get_rank()])")
    assert check(barrier, "--device=cuda", "--backend=gloo", group="gloo")["verdict"] == "pass"
