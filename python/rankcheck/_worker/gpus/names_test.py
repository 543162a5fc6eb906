"""Each public name of torch.cuda and torch.accelerator works, or is inconclusive by its name."""

import contextlib
import importlib
import inspect
import pkgutil
import warnings

import pytest
import torch

from rankcheck._worker.base import node
from rankcheck._worker.gpus import limits, pretence

# They reach the driver, a compiler or another tool. docs/gpus.md names them.
MAY_BE_INCONCLUSIVE = """gds sparse green_contexts jiterator nccl tunable graph_annotations
CUDAPluggableAllocator change_current_allocator caching_allocator_alloc caching_allocator_delete
current_blas_handle current_solver_handle CudaError export_dot export_graph_data HostMemPool
use_host_mem_pool LocalizedAllocator"""


def arguments():
    """By the parameter's name."""
    one = torch.ones(1, device="cuda")
    return {
        **dict.fromkeys(["device", "peer_device", "seed", "debug_mode", "res", "code"], 0),
        **dict.fromkeys(["data_ptr", "stream_ptr", "range_id", "mem_ptr", "size", "uid"], 0),
        **dict.fromkeys(["num_ranks", "rank", "dim", "num_outputs", "locality_domain_id"], 0),
        **dict.fromkeys(["obj", "tensor"], one),
        **{name: [one] for name in ("tensors", "inputs", "outputs")},
        **dict.fromkeys(["fn", "fwd", "bwd", "hook", "callables"], torch.nn.Linear(1, 1).cuda()),
        "sample_args": (one,),
        "devices": [0],
        "fraction": 0.5,
        "stream": torch.cuda.Stream(),
        "streams": [torch.cuda.Stream()],
        "cuda_graph": torch.cuda.CUDAGraph(),
        "new_state": torch.cuda.get_rng_state(),
        "new_states": torch.cuda.get_rng_state_all(),
    }


def public_names():
    for package in torch.cuda, torch.accelerator:
        found = pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
        modules = [each.name for each in found if "._" not in each.name]
        for module in package, *map(importlib.import_module, modules):
            own = (name for name in vars(module) if not name.startswith("_"))
            for name in getattr(module, "__all__", own):
                value = getattr(module, name)
                is_foreign = str(getattr(value, "__module__", "")).startswith(("typing", "coll"))
                if callable(value) and not is_foreign:
                    yield f"{module.__name__}.{name}", value


def use(function):
    known, given = arguments(), []
    with contextlib.suppress(ValueError):  # It has no signature.
        for each in inspect.signature(function).parameters.values():
            is_needed = each.default is each.empty or each.name == "devices"
            if is_needed and each.kind <= each.POSITIONAL_OR_KEYWORD:
                given.append(known.get(each.name, each.name))
            elif each.name == "inputs":
                given.append(known["inputs"])
    result = function(*given)
    if hasattr(result, "__enter__"):
        with result:
            pass


@pytest.mark.forked
def test_each_name_works_or_is_named(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    warnings.simplefilter("ignore")
    pretence.begin({"device": "cuda", "backend": ""})
    node.settle(0, 2)
    worked, wrong, news = [], [], []
    limits.tell_of_news(news.append)
    for name, function in public_names():
        try:
            use(function)
            worked.append(name)
        except Exception as error:
            words = {*name.split("."), *getattr(function, "__module__", "").split(".")}
            gap = limits.unpretended(error) or (news.pop().get("obstacle", "") if news else "")
            if not gap.startswith("torch.") or words.isdisjoint(MAY_BE_INCONCLUSIVE.split()):
                wrong.append(f"{name}: {error!r:.150} ({gap})")
    assert not wrong, "\n".join(wrong)
    assert len(worked) > 180
