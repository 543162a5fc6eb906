output_dir: out
device: cuda
dtype: fp32
seed: 0
shuffle: true
epochs: 3
batch_size: 4
max_steps_per_epoch: null
gradient_accumulation_steps: 1
clip_grad_norm: 1.0
resume_from_checkpoint: false
enable_activation_checkpointing: false
tokenizer: {_component_: word_tokenizer.Tokenizer, path: llama/tokenizer.json}
dataset: {_component_: torchtune.datasets.text_completion_dataset, source: json, data_files: train.json, column: text, split: train}
model: {_component_: torchtune.models.llama2.llama2, vocab_size: 32, num_layers: 1, num_heads: 2, num_kv_heads: 2, embed_dim: 16, intermediate_dim: 32, max_seq_len: 32}
checkpointer: {_component_: torchtune.training.FullModelHFCheckpointer, checkpoint_dir: llama, checkpoint_files: [model.safetensors], output_dir: out, model_type: LLAMA2}
optimizer: {_component_: torch.optim.AdamW, lr: 1e-2, fused: true}
loss: {_component_: torchtune.modules.loss.CEWithChunkedOutputLoss, num_output_chunks: 2}
metric_logger: {_component_: torchtune.training.metric_logging.DiskLogger, log_dir: out/logs}
