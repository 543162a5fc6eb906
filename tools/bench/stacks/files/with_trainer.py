"""Trains the tiny Llama with transformers' Trainer or trl's, and resumes from the last save."""

import argparse
import json
from pathlib import Path

import torch
import transformers
from transformers.trainer_utils import get_last_checkpoint

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--fsdp2", action="store_true")
parser.add_argument("--trl", action="store_true", help="use SFTTrainer")
parser.add_argument("--accumulate", type=int, default=1)
options = parser.parse_args()

settings = {
    "output_dir": "out",
    "num_train_epochs": 2,
    "per_device_train_batch_size": 4 // options.accumulate,
    "gradient_accumulation_steps": options.accumulate,
    "learning_rate": 1e-2,
    "warmup_steps": 2,
    "save_steps": 3,
    "save_total_limit": 2,
    "logging_steps": 1,
    "disable_tqdm": True,
    "report_to": "none",
    "ddp_find_unused_parameters": False,
    "use_cpu": not torch.cuda.is_available(),
}
if options.fsdp2:
    settings |= {"fsdp": True, "fsdp_config": {"version": 2}}
last = get_last_checkpoint("out") if Path("out").is_dir() else None
records = [json.loads(line) for line in Path("train.json").read_text().splitlines()]
if options.trl:
    import datasets
    import trl

    arguments = trl.SFTConfig(**settings, bf16=False)
    trainer = trl.SFTTrainer("llama", arguments, train_dataset=datasets.Dataset.from_list(records))
else:
    arguments = transformers.TrainingArguments(**settings)
    model = transformers.AutoModelForCausalLM.from_pretrained("llama")
    tokenizer = transformers.AutoTokenizer.from_pretrained("llama")
    rows = [tokenizer.encode(record["text"]) for record in records]
    data = [{"input_ids": row, "labels": row} for row in rows]
    trainer = transformers.Trainer(model, arguments, train_dataset=data)
trainer.train(resume_from_checkpoint=last)
trainer.save_model()
trainer.accelerator.end_training()
