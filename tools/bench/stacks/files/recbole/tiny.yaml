data_path: ratings
gpu_id: "0,1"
embedding_size: 4
epochs: 3
learning_rate: 0.1
train_batch_size: 32
eval_batch_size: 160
show_progress: false
# Without validation the last epoch always saves. With it, only an epoch that is the best so far does.
eval_step: 0
