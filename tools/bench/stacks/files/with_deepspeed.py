"""Trains under one of DeepSpeed's layouts, and resumes from its latest checkpoint."""

import argparse
from itertools import islice

import deepspeed
import torch
import toy
from torch.utils.data import DataLoader, DistributedSampler

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--zero", type=int, default=0, help="ZeRO's stage")
parser.add_argument("--fused", action="store_true", help="use FusedAdam")
parser.add_argument("--stages", type=int, default=0, help="of a pipeline")
options = parser.parse_args()

deepspeed.init_distributed()
torch.manual_seed(0)
model, criterion = toy.network(), torch.nn.CrossEntropyLoss()
if options.stages:
    model = deepspeed.PipelineModule(
        list(model), options.stages, loss_fn=criterion, partition_method="uniform"
    )
micro_batches = 2 if options.stages else 1
adam = deepspeed.ops.adam.FusedAdam if options.fused else torch.optim.AdamW
buckets = {"reduce_bucket_size": 1000, "allgather_bucket_size": 1000}
engine, *_ = deepspeed.initialize(
    model=model,
    optimizer=adam(model.parameters(), lr=1e-2),
    lr_scheduler=lambda optimizer: torch.optim.lr_scheduler.LambdaLR(optimizer, toy.schedule),
    config={
        "train_micro_batch_size_per_gpu": toy.BATCH,
        "gradient_accumulation_steps": micro_batches,
        "gradient_clipping": 1.0,
        "zero_optimization": {"stage": options.zero, **buckets},
    },
)
data = toy.dataset()
replica = torch.distributed.get_rank(engine.data_parallel_group)
sampler: DistributedSampler[int] = DistributedSampler(data, engine.dp_world_size, replica)
loader = DataLoader(data, toy.BATCH, sampler=sampler, drop_last=True)

engine.load_checkpoint("out")
steps_an_epoch = len(loader) // micro_batches
first_epoch, done = divmod(engine.global_steps, steps_an_epoch)
for epoch in range(first_epoch, toy.EPOCHS):
    sampler.set_epoch(epoch)
    batches = islice(loader, done * micro_batches, None)
    for _ in range(done, steps_an_epoch):
        if options.stages:
            engine.train_batch(batches)
        else:
            inputs, labels = (each.to(engine.device) for each in next(batches))
            engine.backward(criterion(engine(inputs), labels))
            engine.step()
        if engine.global_steps % toy.STEPS_A_SAVE == 0:
            engine.save_checkpoint("out")
    done = 0
