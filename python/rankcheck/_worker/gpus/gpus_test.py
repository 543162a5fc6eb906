"""The pretended GPUs in one process, which is rank 1 on a node with two."""

import ctypes
import functools
import io
import subprocess
import threading

import pytest
import torch

from rankcheck._worker.base import node, patches
from rankcheck._worker.base.loading import Reload
from rankcheck._worker.gpus import limits, pretence

pytestmark = pytest.mark.forked


def pretend():
    pretence.begin({"device": "cuda", "backend": ""})
    node.settle(1, 2)


def written_in(path, body):
    """A function of a user's or a library's. This file itself counts as the worker's."""
    names = {"__name__": path.split("/")[-2], "torch": torch}
    exec(compile(f"def call(*given):\n {body}", path, "exec"), names)
    return names["call"]


by_user = functools.partial(written_in, "/project/train.py")
in_library = functools.partial(written_in, "/site-packages/library/kernels.py")


def test_a_result_is_where_its_arguments_are():
    pretend()
    own, first, host = torch.ones(2, device="cuda"), torch.ones(2).cuda(0), torch.ones(2)
    places = [str(each.device) for each in (own * 2, first[:1], host + 1, own.cpu(), host.to(own))]
    assert places == ["cuda:1", "cuda:0", "cpu", "cpu", "cuda:1"]
    assert patches.lost == {}


def test_only_a_move_to_another_device_copies():
    pretend()
    host = torch.zeros(1)
    own = host.cuda()
    own += 1
    assert host.item() == 0 and own.cuda() is own and own.cuda(0) is not own


def test_a_gpu_that_the_node_lacks_is_refused():
    pretend()
    with pytest.raises(node.DeviceError, match="no cuda:2 on a node with 2 GPUs"):
        torch.ones(1, device="cuda:2")


def test_the_gpu_has_a_generator_of_its_own():
    pretend()
    torch.manual_seed(1)
    on_gpu, on_host = torch.rand(4, device="cuda"), torch.rand(4)
    torch.manual_seed(1)
    assert torch.equal(torch.rand(4), on_host) and on_gpu.tolist() != on_host.tolist()
    assert torch.equal(torch.rand(4, device="cuda"), on_gpu)


def test_threads_backward_and_files_keep_the_device():
    pretend()
    seen, file = [], io.BytesIO()
    thread = threading.Thread(target=lambda: seen.append(torch.ones(1).cuda(0).device.index))
    thread.start()
    thread.join()
    weight = torch.ones(1, device="cuda", requires_grad=True)
    note = by_user("given[0].append(torch.ones(1, device='cuda').device.index)")
    weight.register_hook(functools.partial(note, seen))
    weight.sum().backward()
    torch.save(torch.ones(1).cuda(0), file)
    seen.append(torch.load(io.BytesIO(file.getvalue())).device.index)
    assert seen == [0, 1, 0]


def test_a_use_asks_for_a_gpu_and_a_look_does_not():
    node.has_real_gpu = lambda: False
    pretence.begin({"device": "", "backend": ""})
    with pretence.watching():
        assert not torch.cuda.is_available() and pretence.looks
        with pytest.raises(Reload) as asked:
            torch.ones(1).cuda()
    assert asked.value.args[0]["device"] == "cuda"


FAULTS = {
    "words of a GPU": by_user("int('cuda:1')"),
    "a shape": lambda: torch.ones(2, device="cuda") @ torch.ones(3, device="cuda"),
    "the user's own check": by_user("assert not torch.cuda.is_available(), 'no CUDA driver'"),
    "a library's other error": in_library(
        "torch.cuda.is_available(); torch.ones(1); assert 0, 'GPU'"
    ),
    "a file": lambda: subprocess.run(["./cuda-driver"]),
}
LIMITS = {
    "a graph": lambda: torch.cuda.CUDAGraph(),
    "a driver": lambda: ctypes.CDLL("./absent.so"),
    "a compiler": lambda: subprocess.run(["./absent/nvcc"]),
    "a library that looks further": in_library("torch.cuda.is_available(); assert 0, 'no luck'"),
    "compiled code": in_library("torch.UntypedStorage(4, device='cuda')"),
}


@pytest.mark.parametrize("name", [*FAULTS, *LIMITS])
def test_an_error_is_a_limit_of_ours_by_its_origin_alone(name):
    pretend()
    with pytest.raises(Exception) as raised:
        (FAULTS | LIMITS)[name]()
    assert bool(limits.unpretended(raised.value)) == (name in LIMITS), raised.value
