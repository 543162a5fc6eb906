"""The pretended GPUs in one process, which is rank 1 on a node with two."""

import ctypes
import functools
import io
import subprocess

import pytest
import torch

from rankcheck._worker.base import node, patches
from rankcheck._worker.base.loading import Reload
from rankcheck._worker.c10d import calls
from rankcheck._worker.gpus import autocast, limits, mode, pretence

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


def test_a_rank_is_on_its_own_gpu_of_the_node():
    pretend()
    assert str(torch.ones(2, device="cuda").device) == "cuda:1" and patches.lost == {}
    with pytest.raises(node.DeviceError, match="no cuda:2 on a node with 2 GPUs"):
        torch.ones(1, device="cuda:2")


class Wrapper(torch.Tensor):
    """It notes where its inner tensor seems to be, as DTensor does."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, inner, seen):
        wrapper = torch.Tensor._make_wrapper_subclass(cls, inner.shape, device=inner.device)
        wrapper.inner, wrapper.seen = inner, seen
        return wrapper

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        inner = op(args[0].inner, *args[1:]) + torch.zeros(1, device="cuda")
        args[0].seen.append(str(inner.device))
        return cls(inner, args[0].seen)


@pytest.mark.parametrize("can_skip", [True, False], ids=["new torch", "old torch"])
def test_a_subclass_sees_the_gpus_inside_an_operator(can_skip):
    mode._SKIP = mode._SKIP if can_skip else None
    pretend()
    result = torch.nn.functional.relu(Wrapper(torch.ones(2, device="cuda"), seen := []) * 2)
    assert seen == ["cuda:1"] * 2 and str(result.device) == "cuda:1"


def test_autocast_has_a_list_for_every_operator_that_torch_casts():
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    names = (name for name in torch._C._dispatch_get_all_op_names() if name.startswith("aten::"))
    theirs = {name for name in names if has_kernel(name, "AutocastCUDA")}
    assert theirs - {op.name() for op, _ in autocast.overloads()} == {"aten::binary_cross_entropy"}


def test_the_host_cannot_wait_in_a_capture():
    pretend()
    with pytest.raises(RuntimeError, match="capture"), torch.cuda.graph(torch.cuda.CUDAGraph()):
        torch.ones(1, device="cuda").item()


WAITS = {
    "item": lambda x: x.sum().item(),
    "a mask": lambda x: x[x > 0],
    "a move": lambda x: x.cpu(),
    "a save": lambda x: torch.save(x, io.BytesIO()),
    "a print": str,
}
QUEUES = {"a sum": lambda x: x.sum(), "a free move": lambda x: x.to("cpu", non_blocking=True)}


@pytest.mark.parametrize("name", [*WAITS, *QUEUES])
def test_the_host_waits_only_for_a_value(name):
    pretend()
    waits, calls.wait_for_stream = [], lambda: waits.append(True)
    (WAITS | QUEUES)[name](torch.ones(2, device="cuda"))
    assert bool(waits) == (name in WAITS)


def test_a_use_asks_for_a_gpu_and_a_look_does_not():
    node.has_real_gpu, looks = lambda: False, []
    pretence.begin({"device": "", "backend": ""})
    pretence.on_look.append(lambda: looks.append(True))
    with pretence.watching():
        assert not by_user("return torch.cuda.is_available()")() and looks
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
    "no values": lambda: torch.ones(1, device="cuda").copy_(torch.ones(1, device="meta")),
    "a file": lambda: subprocess.run(["./cuda-driver"]),
}
LIMITS = {
    "a name of torch.cuda": lambda: torch.cuda.current_blas_handle(),
    "an attribute": lambda: torch.cuda.Event().ipc_handle(),
    "a driver": lambda: ctypes.CDLL("./absent.so"),
    "a library's words for no driver": in_library(
        "import ctypes\n try: ctypes.CDLL('./absent.so')\n except OSError: raise KeyError(1)"
    ),
    "a compiler": lambda: subprocess.run(["./absent/nvcc"]),
    "a library that looks further": in_library("torch.cuda.is_available(); assert 0, 'no luck'"),
    "compiled code": in_library("torch._C._set_qengine(99)"),
}


@pytest.mark.parametrize("name", [*FAULTS, *LIMITS])
def test_an_error_is_a_limit_of_ours_by_its_origin_alone(name):
    pretend()
    with pytest.raises(Exception) as raised:
        (FAULTS | LIMITS)[name]()
    assert bool(limits.unpretended(raised.value)) == (name in LIMITS), raised.value
