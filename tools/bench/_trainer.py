"""The script of `rankcheck bench scripts` that has heavy imports: a small Llama under Trainer."""

import os
import sys
import time
from typing import Any

import torch
import transformers

NOTES = sys.argv[1].removeprefix("--notes=")


def note(moment: str) -> None:
    if os.environ["RANK"] == "0":
        with open(f"{NOTES}/moments", "a") as moments:
            print(moment, time.monotonic(), file=moments)


class Noting(transformers.TrainerCallback):  # type: ignore[misc]
    def on_step_end(self, args: Any, state: Any, *_: Any, **__: Any) -> None:
        if state.global_step == 1:
            note("step")


transformers.set_seed(0)
config = transformers.LlamaConfig(
    vocab_size=128, hidden_size=32, intermediate_size=64, num_hidden_layers=2, num_attention_heads=4
)
arguments = transformers.TrainingArguments(
    "out",
    per_device_train_batch_size=4,
    num_train_epochs=2,
    save_strategy="epoch",
    use_cpu=True,
    ddp_backend="gloo",
    report_to=[],
)
data = [{"input_ids": row, "labels": row} for row in torch.randint(0, 128, (96, 16))]
model = transformers.LlamaForCausalLM(config)
transformers.Trainer(model, arguments, train_dataset=data, callbacks=[Noting()]).train()
note("end")
