#!/usr/bin/env bats
# DPO in several processes.

load ranks
load ../tools/dpo

@test "processes share out the reference, the steps and the validations, and any number resume" {
    make_dpo_files
    set -- -q --device cpu --precision fp32 --threads 1 --init base --batch 5 --steps 8 --lr 0.01 \
        --eval-every 4 liked
    for method in --lora=4 --seed=1; do
        train "$@" $method --force -o alone
        timeout 100 mpirun -n 3 train "$@" $method --force --stop-after 5 --sample 3 -o shared 2>messages
        run ! grep sample messages
        timeout 100 mpirun -n 2 train "$@" $method --resume -o shared
        same_dpo_log alone shared 1e-4
    done
}
