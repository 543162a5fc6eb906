"""Trains a tiny language model with the Trainer, on texts of different lengths."""

import torch
from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments, set_seed

set_seed(0)
config = LlamaConfig(
    vocab_size=16, hidden_size=8, intermediate_size=8, num_hidden_layers=1, num_attention_heads=2
)
texts = torch.randint(16, (24, 8))
lengths = torch.randint(3, 9, (24, 1))
labels = texts.masked_fill(torch.arange(8) >= lengths, -100)
arguments = TrainingArguments(
    "run",
    use_cpu=True,
    ddp_backend="gloo",
    per_device_train_batch_size=2,
    num_train_epochs=2,
    report_to="none",
    disable_tqdm=True,
)
dataset = [{"input_ids": x, "labels": y} for x, y in zip(texts, labels, strict=True)]
Trainer(LlamaForCausalLM(config), arguments, train_dataset=dataset).train()
