#!/usr/bin/env bats
# Several processes under mpirun, in brief. `make check-ranks` has the rest.

load ranks

@test "three processes follow one's curve, and two go on from their save" {
    job 0 one --steps 20 shards
    [[ $(job 3 many --steps 20 --stop-after 12 shards) == many/best.safetensors ]]
    job 2 many --resume --zero 0
    same_curve one many
}

@test "a process with other data is refused at the start" {
    prose 5000 | tok | shard -q -o other
    refused 1 "process 1 on .*: its training data's fingerprint is" \
        -n 1 train "${JOB[@]}" shards : -n 1 train "${JOB[@]}" other
    [[ ! -e run ]]
}

@test "an adapter trains and resumes along one process's curve" {
    job 0 base --steps 1 shards
    job 0 one --init base/final.safetensors --lora 3 --steps 12 shards
    job 2 many --init base/final.safetensors --lora 3 --steps 12 --stop-after 5 shards
    job 3 many --resume
    same_curve one many
}
