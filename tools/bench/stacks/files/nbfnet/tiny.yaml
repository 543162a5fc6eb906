output_dir: out
dataset: { class: IndWN18RR, version: v1, root: "{{ root }}" }
# Of its message functions, only this one needs no compiled kernel.
model: { class: NBFNet, input_dim: 4, hidden_dims: [4], message_func: rotate, aggregate_func: sum }
task: { num_negative: 2, strict_negative: true, adversarial_temperature: 1, metric: [mr, mrr] }
optimizer: { class: Adam, lr: 0.01 }
train: { gpus: {{ gpus }}, batch_size: 4, num_epoch: 3, log_interval: 100 }
