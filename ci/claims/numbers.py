"""Generators and autocast."""

from typing import Any

import torch
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint

from . import claim, on_gpu


@claim((True, True, False))
def a_gpu_has_a_generator_of_its_own() -> Any:
    own, host = on_gpu(4), torch.randn(4)
    torch.manual_seed(0)
    return torch.randn(4).equal(host), on_gpu(4).equal(own), own.cpu().equal(host)


@claim((True, True), gpus=2)
def each_gpu_has_one() -> Any:
    first = on_gpu(4)
    other = torch.randn(4, device=1)
    return other.cpu().equal(first.cpu()), torch.cuda.get_rng_state(1).equal(
        torch.cuda.get_rng_state()
    )


@claim(([7, 4], True), since="2.1")
def its_state_is_a_seed_and_an_offset() -> Any:
    torch.cuda.manual_seed(7)
    F.dropout(on_gpu(4), training=False)
    state, drawn = torch.cuda.get_rng_state(), on_gpu(4)
    torch.cuda.default_generators[0].set_state(state)
    return state.view(torch.int64).tolist(), on_gpu(4).equal(drawn)


@claim(RuntimeError)
def a_generator_is_for_one_sort_of_device() -> Any:
    return on_gpu(1, generator=torch.Generator())


@claim([True, True])
def checkpointing_repeats_dropout() -> Any:
    def agrees(is_reentrant: bool) -> bool:
        x = on_gpu(64, requires_grad=True)
        y = checkpoint(lambda x: F.dropout(x.exp()), x, use_reentrant=is_reentrant)
        y.sum().backward()
        return x.grad is not None and y.allclose(x.grad)

    return [agrees(False), agrees(True)]


def _dtypes(*tensors: torch.Tensor) -> str:
    return " ".join(str(each.dtype)[6:] for each in tensors)


@claim("bfloat16 bfloat16 float32 float32 float32 float32 float32 bfloat16", since="2.2")
def autocast_has_cudas_lists() -> str:
    x, labels = on_gpu(4, 4), torch.zeros(4, dtype=torch.long, device="cuda")
    with torch.autocast("cuda", torch.bfloat16):
        low = x @ x
        widened = low.softmax(0), low.sum(), F.layer_norm(low, [4]), F.cross_entropy(low, labels)
        return _dtypes(low, low.relu(), *widened, low.square(), low.sum(dtype=torch.bfloat16))


@claim("float32 float32 float16", since="2.2")
def autocast_is_for_one_sort_of_device() -> str:
    own, host = on_gpu(2, 2), torch.ones(2, 2)
    with torch.autocast("cpu"):
        under_cpus = own @ own
    with torch.autocast("cuda"):
        return _dtypes(under_cpus, host @ host, own @ own)


@claim("float32", since="2.4")
def custom_fwd_casts_its_inputs() -> str:
    class Product(torch.autograd.Function):
        @staticmethod
        @torch.amp.custom_fwd(device_type="cuda", cast_inputs=torch.float32)
        def forward(context: Any, x: torch.Tensor) -> torch.Tensor:
            return x @ x

    with torch.autocast("cuda"):
        return _dtypes(Product.apply(on_gpu(2, 2).half()))


@claim((32768.0, True))
def a_scaler_skips_a_step_that_overflows() -> Any:
    weight = torch.ones(1, device="cuda", requires_grad=True)
    optimizer, scaler = torch.optim.SGD([weight], 1), torch.cuda.amp.GradScaler()
    scaler.scale((weight * torch.inf).sum()).backward()
    scaler.step(optimizer)
    scaler.update()
    return scaler.get_scale(), weight.item() == 1
