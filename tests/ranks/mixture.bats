#!/usr/bin/env bats
# A mixture in several processes.

load ranks
load ../tools/mixture
load ../tools/dpo

@test "a 3:1 mixture draws 3:1 on any number of processes, and across resumes" {
    make_mixture_files
    set -- --steps 21 --weights 3,1 --also-val long-copy short long
    cp -r long long-copy
    job 0 one "$@"
    for processes in 2 3 4; do
        job $processes many --force "$@"
        near "$(share_of_short many $((21 * 7)))" 0.75 0.0075
        same_curve one many
    done
    job 3 many --force --stop-after 5 "$@"
    job 2 many --resume --stop-after 14
    job 0 many --resume
    near "$(share_of_short many $((21 * 7)))" 0.75 0.0075
    same_curve one many
}

@test "processes with other weights or another order are refused at the start" {
    make_mixture_files
    set -- -n 1 train "${JOB[@]}" --weights 3,1 short long : -n 1 train "${JOB[@]}"
    refused 1 "process 1 on .*: its --weights is 1,3, but process 0's is 3,1" "$@" --weights 1,3 short long
    refused 1 "process 1 on .*: its training data's fingerprint is" "$@" --weights 3,1 long short
}

@test "processes share out a mixture of preferences" {
    make_dpo_files
    preferences 60 | sed 1,40d | tok --preferences --template none | shard -q --val 0.25 -o more
    set -- -q --device cpu --precision fp32 --threads 1 --init base --batch 5 --steps 8 --lr 0.01 \
        --eval-every 4 --weights 1,2 liked more
    train "$@" -o alone
    timeout 100 mpirun -n 3 train "$@" --stop-after 5 -o shared
    timeout 100 mpirun -n 2 train "$@" --resume -o shared
    same_dpo_log alone shared 1e-4
}
