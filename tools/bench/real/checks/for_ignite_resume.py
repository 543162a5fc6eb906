"""Trains under ignite with a warm-up and then a decay, and goes on from its last checkpoint."""

from pathlib import Path

import ignite.distributed as idist
import torch
from ignite.engine import Events, create_supervised_trainer
from ignite.handlers import Checkpoint, DiskSaver, create_lr_scheduler_with_warmup
from torch.utils.data import TensorDataset

idist.initialize("gloo")
torch.manual_seed(0)
dataset = TensorDataset(torch.randn(32, 4), torch.randn(32, 1))
loader = idist.auto_dataloader(dataset, batch_size=8, shuffle=True)
model = idist.auto_model(torch.nn.Linear(4, 1))
optimizer = torch.optim.AdamW(model.parameters(), lr=0.1)
decay = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.8)
schedule = create_lr_scheduler_with_warmup(decay, warmup_start_value=0.01, warmup_duration=10)
trainer = create_supervised_trainer(model, optimizer, torch.nn.functional.mse_loss)
trainer.add_event_handler(Events.ITERATION_STARTED, schedule)
if idist.get_world_size() > 1:
    trainer.add_event_handler(
        Events.EPOCH_STARTED, lambda: loader.sampler.set_epoch(trainer.state.epoch)
    )

state = {"trainer": trainer, "model": model, "optimizer": optimizer, "schedule": schedule}
saver = DiskSaver("run", require_empty=False)
checkpoint = Checkpoint(state, saver, global_step_transform=lambda *_: trainer.state.epoch)
trainer.add_event_handler(Events.EPOCH_COMPLETED, checkpoint)
if saved := sorted(Path("run").glob("checkpoint_*.pt")):
    Checkpoint.load_objects(state, torch.load(saved[-1], weights_only=False))
trainer.run(loader, max_epochs=4)
idist.finalize()
