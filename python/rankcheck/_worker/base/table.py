"""All that the worker replaces in torch or in Python, and the private names that it leans on.

patches.py refuses a target that has no row here. `missing()` holds the table to this interpreter's
torch, which ci/try-wheel does for the oldest and the newest.
"""

from __future__ import annotations

import pkgutil
import re
import sys
from dataclasses import dataclass

# What depends on a row. A property names the topics that it needs, and all need the first.
RUN, STEPS, BATCHES, FILES, SAVES, NOTHING = "run", "steps", "batches", "files", "saves", ""


@dataclass(frozen=True)
class Row:
    owner: str  # a module or a class
    names: (
        str  # with spaces between; "*" is for stand-ins that are added whether it has them or not
    )
    topic: str
    since: tuple[int, ...] = ()  # the first torch that has them
    pythons: tuple[tuple[int, int], ...] = ()  # if only some have them
    also: tuple[str, ...] = ()  # modules that have imported them by name
    after: str = ""  # a module that is too slow to import unless the subject does

    def is_for_this_python(self) -> bool:
        return not self.pythons or sys.version_info[:2] in self.pythons

    def is_due(self) -> bool:
        """Whether the versions at hand should have it."""
        import torch

        version = tuple(map(int, re.findall(r"\d+", torch.__version__)[:2]))
        return version >= self.since and self.is_for_this_python()


C10D = "torch.distributed.distributed_c10d"
DDP = "torch.nn.parallel.DistributedDataParallel"
MESH = "torch.distributed.device_mesh"
LOADER_ITERATOR = "torch.utils.data.dataloader._BaseDataLoaderIter"
FETCH = "torch.utils.data._utils.fetch"
EXTENSIONS = "torch.utils.cpp_extension"
PIPELINING = "torch.distributed.pipelining"
FLEX = "torch.nn.attention.flex_attention"
INTERPRETER = "triton.runtime.interpreter"
LIBDEVICES = ("triton.language.extra.libdevice", "triton.language.extra.cuda.libdevice")
_CUDA_PARTS = tuple(f"torch.cuda.{each}" for each in ("graphs", "memory", "random", "streams"))
_REEXPORTS = ("torch.distributed", MESH)

PATCHED = [
    # The host, and a rank's life.
    Row("torch", "set_num_threads", RUN),
    Row("torch.nn.Module", "to_empty", NOTHING),
    Row(f"{PIPELINING}._utils", "_make_tensor_from_meta", NOTHING, (2, 14), after=PIPELINING),
    Row("os.environ", "__class__", RUN),
    *(Row(f"torch.{device}", "traceback", NOTHING) for device in ("cuda", "xpu", "mtia")),
    Row("torch._utils.ExceptionWrapper", "__init__ reraise", NOTHING),
    # Our groups.
    Row(C10D, "init_process_group destroy_process_group batch_isend_irecv", RUN, also=_REEXPORTS),
    Row(
        C10D,
        "_new_process_group_helper _store_based_barrier new_group",
        RUN,
        also=_REEXPORTS,
    ),
    Row(C10D, "_new_group_with_tag", RUN, since=(2, 1)),
    Row(C10D, "split_group", RUN, since=(2, 5), also=_REEXPORTS),
    Row("torch.distributed.Backend", "_ensure_backend_registered", NOTHING),
    Row(C10D, "_get_split_source", RUN, since=(2, 3)),
    *(Row(owner, "*", RUN) for owner in (C10D, "torch.distributed", "torch._C._distributed_c10d")),
    Row("torch.distributed", "_verify_params_across_processes", FILES),
    Row("torch.distributed.ProcessGroup", "barrier", RUN),
    Row("torch.distributed.Reducer", "_rebuild_buckets", FILES),
    # The pretended GPUs.
    Row("torch.cuda", "_lazy_init set_device is_available device_count", RUN, also=_CUDA_PARTS),
    Row("torch.cuda.Stream", "__new__", RUN),
    Row("torch.cuda.Event", "__new__", RUN),
    Row("torch.cuda.device", "__enter__", RUN),
    Row("torch.cuda", "*", RUN, also=_CUDA_PARTS),
    *(Row(f"torch.cuda.{part}", "*", RUN) for part in ("graphs", "nvtx", "nccl", "sparse")),
    Row("torch.accelerator", "*", RUN, since=(2, 6), also=("torch.accelerator.graphs",)),
    Row("torch._C", "_group_tensors_by_device_and_dtype", RUN, since=(2, 1)),
    Row("torch._C", "_construct_storage_from_data_pointer", RUN, since=(2, 1)),
    Row("torch._C", "*", RUN),
    Row("torch._C._autograd", "_push_saved_tensors_default_hooks", RUN),
    *(Row(f"torch._C.Script{sort}", "__call__", RUN) for sort in ("Function", "Method")),
    Row("torch.version", "cuda", RUN),
    Row("torch.backends.cuda", "is_built", RUN),
    Row("torch.backends.cudnn.m", "is_acceptable", RUN),
    Row("torch", "Generator from_numpy frombuffer get_rng_state set_default_tensor_type", RUN),
    Row("torch", "*", RUN),
    Row("torch.Tensor", "__init__ __getitem__ record_stream _make_wrapper_subclass", RUN),
    Row("torch.UntypedStorage", "__new__ device resize_ copy_", RUN),
    Row("torch.autograd.profiler.profile", "__init__", RUN),
    Row("torch.autograd.Function", "apply", RUN),
    Row("torch._C._nested", "nested_tensor", RUN),
    Row("torch", "compile", RUN),
    Row("torch", "from_dlpack", RUN, also=("torch.utils.dlpack",)),
    Row("torch.futures.Future", "__init__", RUN),
    Row("torch.autograd.Variable", "_execution_engine", RUN),
    Row("threading.Thread", "_bootstrap_inner", RUN),
    Row(DDP, "__init__", RUN),
    # Stand-ins for kernels. Without one of these, a kernel is named as not pretended.
    Row(EXTENSIONS, "load load_inline", NOTHING, after=EXTENSIONS),
    Row(FLEX, "flex_attention_hop", NOTHING, after=FLEX),
    *(
        Row(f"triton.runtime.{owner}", "*", NOTHING, after="triton")
        for owner in ("jit.JITFunction", "autotuner.Autotuner", "driver")
    ),
    Row(f"{INTERPRETER}.InterpreterBuilder", "unary_op binary_op ternary_op cast_impl", NOTHING),
    Row(f"{INTERPRETER}.InterpreterBuilder", "create_dot create_rsqrt", NOTHING),
    Row(f"{INTERPRETER}.ReduceScanOpInterface", "apply", NOTHING),
    *(Row(name, "*", NOTHING) for name in LIBDEVICES),
    Row("torch._dynamo.config", "*", RUN, after="torch._dynamo.config"),
    # The kind `loader`.
    Row(f"{FETCH}._IterableDatasetFetcher", "fetch", RUN),
    Row(f"{FETCH}._MapDatasetFetcher", "fetch", RUN),
    # The watch on a script's libraries.
    Row("builtins", "__import__", RUN),
    Row("importlib._bootstrap", "_find_and_load _load_unlocked", RUN),
    Row("os", "getcwd getpid register_at_fork urandom", RUN),
    Row("sys", "argv", RUN),
    Row("random", "_urandom", RUN),
    Row("tempfile", "gettempdir", RUN),
    Row("socket", "gethostname", RUN),
    Row("platform", "node", RUN),
    # The kind `script`. --steps and the masking of secrets rest on the first two.
    Row("torch.optim.Optimizer", "profile_hook_step", RUN),
    Row("os", "putenv", RUN),
    Row("multiprocessing.process.BaseProcess", "_bootstrap", RUN),
    Row("runpy", "_run_code", RUN),
    Row(DDP, "forward", STEPS),
    Row("torch.optim.Optimizer", "add_param_group", STEPS),
    Row("torch.nn.Module", "load_state_dict", STEPS),
    Row("torch.amp.GradScaler", "step", SAVES, since=(2, 3)),
    Row("torch.cuda.amp.GradScaler", "step", SAVES),
    Row("torch.nn.Module", "__call__", BATCHES),
    Row("torch", "randperm", BATCHES),
    Row("random", "seed", BATCHES),
    Row("random.Random", "seed", RUN),
    Row("numpy.random", "seed default_rng RandomState", NOTHING),
    Row(LOADER_ITERATOR, "__init__ _reset _next_index __next__", BATCHES),
    # Its events, which do not fire without these.
    Row("time", "time monotonic perf_counter time_ns monotonic_ns perf_counter_ns", NOTHING),
    Row("timeit", "default_timer", NOTHING),
    Row("torch.autograd", "backward", NOTHING),
    Row("builtins", "__build_class__", NOTHING),
    # Its probes, which give up without these.
    Row("torch.nn.Module", "__init__ __setstate__ named_parameters", NOTHING),
    Row("torch.nn.functional", "*", NOTHING),
    Row(f"{FETCH}._BaseDatasetFetcher", "__init__", BATCHES),
    Row("io", "open", FILES, also=("builtins",)),
    Row("os", "open stat lstat access listdir scandir rename replace remove unlink", FILES),
    Row("os", "rmdir link symlink mkdir makedirs chdir fchdir", FILES),
    Row("os.path", "realpath", FILES),
    Row("shutil", "rmtree", FILES),
    Row("glob", "glob", FILES),
    Row("fcntl", "flock lockf", FILES),
    Row("pathlib.Path", "mkdir glob rglob", FILES),
    Row(
        "pathlib._NormalAccessor",
        "open stat unlink rmdir rename replace listdir",
        FILES,
        pythons=((3, 10),),
    ),
    Row("torch.serialization._open_zipfile_writer_file", "__init__", FILES),
]

# These are only read or called. An error for lack of one is ours, as where.is_own_lack tells.
USED = [
    Row(C10D, "_world", RUN),
    Row(f"{C10D}._world", "pg_map pg_backend_config group_count", RUN),
    Row(C10D, "_get_default_group", RUN),
    Row(C10D, "_create_nccl2_process_group _register_builtin_nccl_backend", RUN, since=(2, 14)),
    Row(C10D, "_nccl2_device _NCCL_LEGACY_AVAILABLE", RUN, since=(2, 16)),
    Row("torch.distributed.ProcessGroup", "_get_sequence_number_for_group _register_backend", RUN),
    Row("torch.distributed.Backend", "_plugins", RUN),
    Row("torch._C", "DisableTorchFunction _nn", RUN),
    Row("torch._C", "_DisableFuncTorch _DisableTorchDispatch _current_graph_task_id", STEPS),
    Row("torch._C._functorch", "is_functorch_wrapped_tensor get_unwrapped", STEPS),
    Row("torch.Tensor", "_backward_hooks", STEPS),
    Row("torch._C._nn", "_parse_to", RUN),
    Row("torch._C._distributed_c10d", "Backend PrefixStore Store TCPStore", RUN),
    Row("torch._C", "_push_on_torch_function_stack _is_any_autocast_enabled", RUN),
    Row("torch._C", "_current_autograd_node _is_torch_function_mode_enabled", RUN),
    Row("torch.library", "_impls", RUN),
    Row("torch.overrides", "_get_current_function_mode_stack", RUN),
    Row("torch.utils._device", "_device_constructors", RUN),
    Row("torch.utils._device", "CURRENT_DEVICE", RUN, since=(2, 1)),
    Row("threading", "_shutdown", RUN),
    Row("runpy", "_run_module_as_main", RUN),
    Row("atexit", "_run_exitfuncs", RUN),
]


_ROWS = {(row.owner, name): row for row in PATCHED for name in row.names.split()}


def row_of(owner: str, name: str) -> Row:
    return _ROWS.get((owner, name)) or _ROWS[owner, "*"]


def find(owner: str) -> object:
    """None if there is no such thing."""
    module, _, name = owner.rpartition(".")
    try:
        # resolve_name would first search the disk for a module with a class's name.
        known = sys.modules.get(owner) or getattr(sys.modules.get(module), name, None)
        return known or pkgutil.resolve_name(owner)
    except (ImportError, AttributeError):
        return None


def missing() -> list[str]:
    """The targets that something depends on, and that these versions should have and lack."""
    return [
        f"{row.owner}.{name}"
        for row in (*PATCHED, *USED)
        if row.topic and row.is_due()
        for name in row.names.split()
        if (owner := find(row.owner)) is None or not (name == "*" or hasattr(owner, name))
    ]
