dataset: pascal
data_root: masks
nclass: 3
crop_size: 8
batch_size: 2
epochs: 3
lr: 0.01
lr_multi: 2.0
criterion: { name: CELoss, kwargs: { ignore_index: 255 } }
