#!/usr/bin/env bash
# From the workspace, with the environment active: sbatch examples/slurm-array.sh specs/table4.yaml
# Submit it again after a time-out. Finished work is kept, and a fine-tuning resumes mid-way.
#SBATCH --array=1-8
#SBATCH --gpus=1
#SBATCH --cpus-per-task=8
#SBATCH --mem=64G
#SBATCH --time=12:00:00
set -euo pipefail

awe-spec run "$@" --shard "$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT"
