"""Configurations of torchtitan's debug models, made smaller still, with checkpoints."""

import dataclasses
from typing import Any

from torchtitan.components.checkpointer import CheckpointManager
from torchtitan.config.parallelism import ParallelismConfig
from torchtitan.config.transform import ContextParallelTransform, apply_transforms
from torchtitan.models.common.attention import VarlenInnerAttention
from torchtitan.models.common.attention.cp_attention import UlyssesVarlenInnerAttention
from torchtitan_recipes.tests.models.deepseek_v3 import deepseek_v3_debugmodel
from torchtitan_recipes.tests.models.llama3 import llama3_debugmodel


def narrow(config: Any) -> None:
    """Divides the widths and the number of heads by 8. A head keeps its size."""
    if isinstance(config, list):
        for each in config:
            narrow(each)
    elif dataclasses.is_dataclass(config):
        for name in (field.name for field in dataclasses.fields(config)):
            narrow(value := getattr(config, name))
            is_width = isinstance(value, int) and value >= 256 and "head_dim" not in name
            if is_width or (value and name.endswith("heads")):
                setattr(config, name, value // 8)


def tiny(recipe: Any = llama3_debugmodel, layers: int = 1, **degrees: int) -> Any:
    config = recipe(seq_len=16, parallelism=ParallelismConfig(**degrees))
    config.model.layers = config.model.layers[:layers]
    narrow([config.model, config.loss])
    for attention in (layer.attention for layer in config.model.layers):
        if recipe is llama3_debugmodel:
            # Its own initializer has kept the number of heads.
            attention.qkv_linear.wqkv.param_init = attention.wo.param_init
        else:
            attention.wkv_a.out_features = attention.kv_lora_rank + attention.qk_rope_head_dim
    config.loss.num_chunks = 1
    config.hf_assets_path = "llama"
    config.training.steps = 8
    config.training.num_tokens_per_microbatch_per_dp_rank = 32
    config.dataloader.shuffle = True
    config.checkpointer = CheckpointManager.Config(interval=2, keep_latest_k=2)
    return config


def eager(**options: Any) -> Any:
    config = tiny(**options)
    config.training.disable_cuda_graphs = True
    return config


def tensor() -> Any:
    return eager(tensor_parallel_degree=2)


def context() -> Any:
    config = eager()
    config.parallelism.context_parallel_degree = 2
    config.parallelism.context_parallel_load_balancer = None
    attention = {VarlenInnerAttention: UlyssesVarlenInnerAttention}
    return apply_transforms(config, [ContextParallelTransform(inner_attention_map=attention)])


def pipeline() -> Any:
    return eager(layers=2, pipeline_parallel_degree=2, num_pp_microbatches=2)


def one_stage() -> Any:
    return eager(layers=2)


def all_experts(**degrees: int) -> Any:
    return eager(recipe=deepseek_v3_debugmodel, layers=2, **degrees)


def experts() -> Any:
    return all_experts(data_parallel_shard_degree=2, expert_parallel_degree=2)
