"""Trains under accelerate. As in its examples, a restart takes the newest folder step_N."""

from pathlib import Path

import torch
import toy
from accelerate import Accelerator
from accelerate.utils import set_seed
from torch.utils.data import DataLoader

accelerator = Accelerator(cpu=not torch.cuda.is_available())
set_seed(0)
model = toy.network()
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, toy.schedule)
loader = DataLoader(toy.dataset(), toy.BATCH, shuffle=True)
model, optimizer = accelerator.prepare(model, optimizer)
loader = accelerator.prepare(loader)
accelerator.register_for_checkpointing(scheduler)

step = max((int(path.name.removeprefix("step_")) for path in Path().glob("out/step_*")), default=0)
if step:
    accelerator.load_state(f"out/step_{step}")
first_epoch, done = divmod(step, len(loader))
for _ in range(first_epoch, toy.EPOCHS):
    for batch in accelerator.skip_first_batches(loader, done) if done else loader:
        inputs, labels = (each.to(accelerator.device) for each in batch)
        optimizer.zero_grad()
        accelerator.backward(torch.nn.functional.cross_entropy(model(inputs), labels))
        optimizer.step()
        scheduler.step()
        step += 1
        if step % toy.STEPS_A_SAVE == 0:
            accelerator.save_state(f"out/step_{step}")
    done = 0
accelerator.end_training()
