#!/usr/bin/env bash
# The Makefile's run as a Slurm job. Five minutes before its time is up it saves, and queues again.
# It has not yet run under Slurm; see lmpipe-ranks(7). In this folder, which every host must see:
#
#     make shards CORPUS=/data/fineweb [OUT=folder]
#     [OUT=folder] sbatch [--nodes 8] train.sbatch [train's options]
#
#SBATCH --job-name=gpt2-124m
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=8
#SBATCH --gres=gpu:8
#SBATCH --cpus-per-task=4
#SBATCH --mem=64G
#SBATCH --time=4:00:00
#SBATCH --signal=USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append

PATH=$PWD/../../build/bin:$PATH
out=${OUT:-out}
srun --mpi=pmix --kill-on-bad-exit=1 \
    train --resume -o "$out/run" --preset gpt2-124m --device cuda "$@" "$out/shards"
status=$?
if ((status == 128 + $(kill -l USR1))); then
    exec scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
