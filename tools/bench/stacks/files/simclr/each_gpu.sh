#!/bin/bash
# Starts SimCLR once for each GPU, which it calls a node.
count=$(nvidia-smi -L | wc -l)
jobs=()
for ((gpu = 0; gpu < count; gpu++)); do
  CUDA_VISIBLE_DEVICES=$gpu python tiny_simclr.py --nodes "$count" --nr "$gpu" "$@" &
  jobs+=($!)
done
for job in "${jobs[@]}"; do
  wait "$job" || exit
done
