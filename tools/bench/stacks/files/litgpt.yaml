model_name: pythia-14m
model_config: {name: tiny, block_size: 16, vocab_size: 256, padded_vocab_size: 256, n_layer: 1, n_head: 2, n_embd: 16}
out_dir: out
precision: 32-true
resume: auto
logger_name: csv
data:
  class_path: litgpt.data.LitData
  init_args: {data_path: chunks, num_workers: 0}
train: {save_interval: 3, log_interval: 1, global_batch_size: 4, micro_batch_size: 2, max_tokens: 512, max_norm: 1.0, min_lr: 4.0e-5, lr_warmup_steps: 2, tie_embeddings: false}
eval: {interval: 4, max_iters: 2}
