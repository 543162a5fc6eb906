"""Where tensors are, which calls may mix devices, and what torch.cuda says."""

import copy
import io
import os
import subprocess
import sys
import threading
from typing import Any

import torch
import torch.nn.functional as F
from torch import nn

from . import claim, on_gpu


def places(*tensors: Any) -> str:
    return " ".join(str(each.device) for each in tensors)


@claim("cuda:0 cuda:0 cpu cpu cuda:0 cuda:0")
def results_are_where_their_arguments_are() -> str:
    own, host = on_gpu(2), torch.ones(2)
    return places(own * 2, own[:1], host + 1, own.cpu(), host.to(own), own.new_zeros(1))


@claim((0.0, True, True))
def only_a_move_copies() -> Any:
    host = torch.zeros(1)
    own = host.cuda().add_(1)
    return host.item(), own.cuda() is own, host.cpu() is host


@claim(RuntimeError, gpus=2)
def two_gpus_in_one_operation() -> Any:
    return on_gpu(2) + on_gpu(2).cuda(1)


@claim(RuntimeError)
def a_gpu_and_the_cpu_in_one_operation() -> Any:
    return F.mse_loss(on_gpu(2), torch.ones(2))


@claim(RuntimeError)
def a_gpu_and_the_cpu_in_one_list() -> Any:
    return torch.cat([on_gpu(2), torch.ones(2)])


@claim(RuntimeError)
def a_module_left_on_the_cpu() -> Any:
    return nn.Embedding(2, 2)(torch.zeros(1, dtype=torch.long, device="cuda"))


@claim("cuda:0 cuda:0 cuda:0 cpu cpu cpu")
def numbers_indices_sizes_and_copies_may_mix() -> str:
    own, host, two = on_gpu(3), torch.ones(3), torch.tensor(2, device="cuda")
    own[torch.tensor([True, False, True])] = 0
    picked = own[torch.tensor([0, 1])]
    return places(
        own, picked, own * torch.tensor(2.0), host[:two], torch.zeros(two), host.copy_(own)
    )


@claim(RuntimeError, since="2.1")
def indices_on_a_gpu_into_the_cpu() -> Any:
    return torch.ones(3)[torch.tensor([0, 1], device="cuda")]


@claim(RuntimeError)
def adding_to_a_number_on_the_cpu() -> Any:
    return torch.tensor(0.0).add_(on_gpu())


@claim(RuntimeError)
def an_optimizers_state_left_on_the_cpu() -> Any:
    model = nn.Linear(2, 2)
    optimizer = torch.optim.Adam(model.parameters())
    for device in ("cpu", "cuda"):
        model.to(device)(torch.ones(2, device=device)).sum().backward()
        optimizer.step()


@claim(TypeError)
def numpy_takes_no_gpu_tensor() -> Any:
    return on_gpu(1).numpy()


@claim(RuntimeError)
def a_gpu_that_is_not_there() -> Any:
    return torch.ones(1, device=torch.cuda.device_count())


@claim("cuda:0 cpu cpu")
def a_gradient_is_where_its_tensor_is() -> str:
    seen: list[torch.Tensor] = []
    host = (weight := torch.ones(2, requires_grad=True)) * 2
    for tensor in host, (own := host.cuda() * 2):
        tensor.register_hook(lambda gradient: seen.append(gradient + 0))
    own.sum().backward()
    return places(*seen, weight.grad)


@claim("cuda:0 cpu cpu cuda:0 cpu")
def files_and_copies_keep_the_device() -> str:
    torch.save([on_gpu(1), torch.ones(1)], file := io.BytesIO())
    loads = [torch.load(io.BytesIO(file.getvalue()), map_location=to) for to in (None, "cpu")]
    return places(*loads[0], loads[1][0], copy.deepcopy(on_gpu(1)), torch.get_rng_state())


@claim(("cpu", True, False))
def a_loaders_batch_is_on_the_cpu_and_pinned_if_asked() -> Any:
    data: Any = range(2)
    (batch,) = torch.utils.data.DataLoader(data, 2, num_workers=1, pin_memory=True)
    return places(batch), batch.is_pinned(), torch.ones(1).is_pinned()


@claim("cuda:0 cuda:0 cuda:0 meta", since="2.1")
def default_devices_and_empty_modules() -> str:
    with torch.device("meta"):
        empty, left = nn.Linear(1, 1), torch.ones(1)
    with torch.device("cuda"):
        made = nn.Linear(1, 1).weight, torch.tensor([1])
    return places(empty.to_empty(device="cuda").weight, *made, left)


@claim("cuda:0 cpu")
def the_lengths_of_packed_sequences_stay_on_the_cpu() -> str:
    packed = nn.utils.rnn.pack_padded_sequence(on_gpu(3, 2, 2), torch.tensor([3, 2]))
    return places(*nn.utils.rnn.pad_packed_sequence(nn.GRU(2, 2).cuda()(packed)[0]))


@claim(RuntimeError)
def lengths_on_a_gpu_are_refused() -> Any:
    return nn.utils.rnn.pack_padded_sequence(on_gpu(3, 2), torch.tensor([3, 2]).cuda())


class Offload(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: torch.Tensor, moves_back: bool) -> torch.Tensor:
        context.moves_back = moves_back
        return x.cpu()

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> Any:
        return gradient.cuda() if context.moves_back else gradient + 0, None


@claim("cuda:0")
def a_function_moves_its_gradient_back() -> str:
    weight = on_gpu(2, requires_grad=True)
    (own := weight * 2).register_hook(lambda gradient: gradient * weight.detach())
    Offload.apply(own * 2, True).sum().backward()
    return places(weight.grad)


@claim(RuntimeError)
def a_function_leaves_its_gradient_on_the_cpu() -> None:
    Offload.apply(on_gpu(2, requires_grad=True), False).sum().backward()


@claim("cuda:0 cuda:0", since="2.5")
def a_backward_may_start_from_an_edge() -> str:
    seen: list[torch.Tensor] = []
    torch.ones(1, requires_grad=True).sum().backward()
    weight = on_gpu(2, requires_grad=True)
    (own := weight * 2).register_hook(lambda gradient: seen.append(gradient * weight.detach()))
    torch.autograd.backward([torch.autograd.graph.get_gradient_edge(own * 2)], [on_gpu(2)])
    return places(*seen, weight.grad)


@claim("cuda:0 cuda:0 cpu", since="2.1")
def a_subclass_is_told_where_to_move() -> str:
    class Box(torch.Tensor):
        __torch_function__ = torch._C._disabled_torch_function_impl

        def __new__(cls, inner: torch.Tensor) -> Any:
            box = torch.Tensor._make_wrapper_subclass(cls, inner.shape, device=inner.device)
            box.inner = inner
            return box

        @classmethod
        def __torch_dispatch__(cls, op: Any, types: Any, args: Any, kwargs: Any) -> Any:
            assert op is torch.ops.aten._to_copy.default
            return cls(args[0].inner.to(kwargs["device"]))

    moved = (box := Box(torch.ones(1))).cuda()
    return places(moved, moved.inner, box.inner)


@claim("cuda:0 cuda:0", since="2.1")
def nested_tensors_and_dlpack() -> str:
    nested = torch.nested.nested_tensor([torch.ones(1), torch.ones(2)], device="cuda")
    return places(nested, torch.from_dlpack(on_gpu(1)))


@claim("cuda:0 cuda:0 torch.cuda.FloatTensor")
def storages_and_tensor_types() -> str:
    storage = torch.UntypedStorage(4, device="cuda")
    return f"{places(storage, torch.cuda.FloatTensor([1]))} {on_gpu(1).type()}"


@claim([0, 1], gpus=2)
def a_thread_starts_on_gpu_0_and_a_backward_runs_on_its_own() -> Any:
    seen: list[int] = []
    torch.cuda.set_device(1)
    thread = threading.Thread(target=lambda: seen.append(torch.cuda.current_device()))
    thread.start()
    thread.join()
    weight = on_gpu(1, requires_grad=True)
    weight.register_hook(lambda _: seen.append(torch.cuda.current_device()))
    torch.cuda.set_device(0)
    weight.sum().backward()
    return seen


@claim((True, "cuda:0"), gpus=2)
def one_process_on_two_gpus() -> Any:
    model, x = nn.Linear(2, 1, bias=False).cuda(), on_gpu(4, 2)
    output = nn.DataParallel(model, [0, 1])(x)
    output.sum().backward()
    return model.weight.grad is not None and model.weight.grad.allclose(x.sum(0)), places(output)


_HIDES_TOO_LATE = """
torch.ones(1, device="cuda")
os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
print(torch.ones(1, device="cuda").device)
"""
_HIDES_IN_TIME = """
os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
print(torch.cuda.is_available())
"""


@claim(["cuda:0", "False"])
def visible_devices_are_read_once() -> Any:
    start = "import os, torch\n"
    if "rankcheck._worker.gpus.mode" in sys.modules:
        start += "from claims.__main__ import pretend; pretend(1)\n"
    runs = ([sys.executable, "-c", start + each] for each in (_HIDES_TOO_LATE, _HIDES_IN_TIME))
    return [subprocess.check_output(run, env=os.environ, text=True).strip() for run in runs]


@claim(True)
def memory_figures_are_positive() -> bool:
    kept = on_gpu(1024)
    free, total = torch.cuda.mem_get_info(kept.device)
    return 0 < torch.cuda.memory_allocated() <= torch.cuda.memory_reserved() < free < total


@claim((True, True, 0, True), since="2.5")
def streams_and_properties() -> Any:
    with torch.cuda.stream(side := torch.cuda.Stream()):
        is_current = torch.cuda.current_stream() == side
    has_id = len(str(torch.cuda.get_device_properties(0).uuid)) == 36
    return is_current, side.cuda_stream != 0, torch.cuda.current_stream().cuda_stream, has_id


@claim("cuda 0 cuda:0", since="2.6")
def the_accelerator_is_cuda() -> str:
    found = torch.accelerator.current_accelerator()
    return f"{found} {torch.accelerator.current_device_index()} {torch.device(0)}"
