#!/bin/bash
#SBATCH --nodes 1
#SBATCH --ntasks-per-node 2
#SBATCH --gpus-per-node 2
# As the tutorial's own job, but outside its container.
MASTER_ADDR=$(hostname)
export MASTER_ADDR
srun bash -c "source export_DDP_vars.sh; python without_plots.py $*"
