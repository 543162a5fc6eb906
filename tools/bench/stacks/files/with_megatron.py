"""Trains a tiny GPT with Megatron-Core's distributed optimizer, which shards Adam's state."""

import os
from collections.abc import Callable, Iterator

import torch
from megatron.core import distributed, optimizer, parallel_state, tensor_parallel
from megatron.core.models.gpt import GPTModel, gpt_layer_specs
from megatron.core.pipeline_parallel import get_forward_backward_func
from megatron.core.transformer import TransformerConfig
from torch import Tensor, nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

BATCH, LENGTH, VOCABULARY = 4, 8, 32
Loss = Callable[[Tensor], tuple[Tensor, dict[str, Tensor]]]


def forward(batches: Iterator[list[Tensor]], model: nn.Module) -> tuple[Tensor, Loss]:
    tokens = next(batches)[0].cuda()
    positions = torch.arange(LENGTH, device="cuda").expand(len(tokens), -1)
    future = torch.ones(1, 1, LENGTH, LENGTH, dtype=torch.bool, device="cuda").triu(1)
    losses = model(tokens[:, :-1], positions, future, labels=tokens[:, 1:])
    return losses, lambda each: (each.mean(), {})


torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
torch.distributed.init_process_group("nccl")
parallel_state.initialize_model_parallel()
torch.manual_seed(0)
tensor_parallel.model_parallel_cuda_manual_seed(0)
config = TransformerConfig(
    num_layers=1,
    hidden_size=16,
    num_attention_heads=2,
    use_cpu_initialization=True,
    finalize_model_grads_func=distributed.finalize_model_grads,
)
gpt = GPTModel(config, gpt_layer_specs.get_gpt_layer_local_spec(), VOCABULARY, LENGTH).cuda()
sharding = distributed.DistributedDataParallelConfig(use_distributed_optimizer=True)
model = distributed.DistributedDataParallel(config, sharding, gpt)
adam = optimizer.get_megatron_optimizer(
    optimizer.OptimizerConfig(lr=1e-2, use_distributed_optimizer=True), [model]
)
data = TensorDataset(torch.randint(VOCABULARY, (24, LENGTH + 1)))
sampler: DistributedSampler[int] = DistributedSampler(data)
loader = DataLoader(data, BATCH, sampler=sampler)
for epoch in range(2):
    sampler.set_epoch(epoch)
    for batch in loader:
        model.zero_grad_buffer()
        adam.zero_grad()
        get_forward_backward_func()(
            forward_step_func=forward,
            data_iterator=iter([batch]),
            model=model,
            num_microbatches=1,
            seq_length=LENGTH,
            micro_batch_size=BATCH,
            forward_only=False,
        )
        adam.step()
torch.distributed.destroy_process_group()
