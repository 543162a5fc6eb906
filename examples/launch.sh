#!/usr/bin/env bash
# Launches a script on two ranks: bash examples/launch.sh SCRIPT [ARGS...]
set -e
export OMP_NUM_THREADS=1
torchrun --standalone --nproc-per-node 2 "$@"
