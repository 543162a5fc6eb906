"""Trains a tiny language model with the Trainer, which goes on from its last checkpoint."""

import argparse
from pathlib import Path

import torch
from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments, set_seed

parser = argparse.ArgumentParser()
parser.add_argument("--adapters", action="store_true", help="train one of two LoRA adapters")
options = parser.parse_args()

set_seed(0)
config = LlamaConfig(
    vocab_size=16, hidden_size=8, intermediate_size=8, num_hidden_layers=1, num_attention_heads=2
)
dataset = [{"input_ids": text, "labels": text} for text in torch.randint(16, (32, 8))]
model = LlamaForCausalLM(config)
if options.adapters:
    from peft import LoraConfig, get_peft_model

    model = get_peft_model(model, LoraConfig(r=2, target_modules=["q_proj", "v_proj"]))
    model.add_adapter("reference", LoraConfig(r=2, target_modules=["q_proj", "v_proj"]))
    model.set_adapter("default")

arguments = TrainingArguments(
    "run",
    use_cpu=True,
    ddp_backend="gloo",
    per_device_train_batch_size=2,
    num_train_epochs=2,
    optim="adamw_torch",
    learning_rate=0.01,
    lr_scheduler_type="linear",
    save_steps=4,
    report_to="none",
    disable_tqdm=True,
)
has_saved = any(Path("run").glob("checkpoint-*"))
Trainer(model, arguments, train_dataset=dataset).train(resume_from_checkpoint=has_saved)
