#!/usr/bin/env bats
# How a job of several processes ends: by the clock, a signal, a kill or a failure.

load ranks

# Starts three processes, or PROCESSES, on a long run. Sets `launcher`, and leaves each one's id in
# pid.RANK.
start_long_run() {
    # shellcheck disable=SC2016 # for the processes to expand
    mpirun -n "${PROCESSES:-3}" sh -c 'echo $$ >"pid.$OMPI_COMM_WORLD_RANK" && exec "$@"' sh \
        train "${JOB[@]}" --steps 1000000 --schedule constant "$@" shards >out 2>messages 3>&- &
    launcher=$!
    await has_rows run 12
}

teardown() {
    [[ -z ${launcher:-} ]] || kill "$launcher"
}

use_poll_clock() {
    export OMPI_MCA_mca_base_env_list=LD_PRELOAD=$BUILD/tests/poll-clock.so
    ASAN_OPTIONS+=:verify_asan_link_order=0
}

# ends_with STATUS
ends_with() {
    local status=0
    wait "$launcher" || status=$?
    launcher=
    cat messages
    [[ $status == "$1" && ! -s out ]]
}

is_gone() {
    [[ ! -e /proc/$1 ]] || grep -q '^State:.Z' "/proc/$1/status"
}

# Two processes take the saved run a little further, and it is the run of a lone one.
resumes_on_its_curve() {
    local end=$(($(note step run/last.safetensors) + 3))
    mpirun -n 2 train -q --resume --stop-after "$end"
    train -q -o alone -c run/config --stop-after "$end"
    same_curve alone run 0.01
}

saved_its_last_step() {
    [[ $(note step run/last.safetensors) == "$(column step run | tail -n 1)" ]]
}

@test "SIGUSR1 to mpirun makes all save at one step" {
    start_long_run --save-every 0 --eval-every 0 --lr 1e-4
    kill -USR1 "$launcher"
    ends_with 138
    saved_its_last_step
    resumes_on_its_curve
}

@test "SIGTERM to one process makes all save at one step, even amid validations" {
    start_long_run --save-every 0 --eval-every 1 --lr 1e-4
    kill -TERM "$(<pid.2)"
    ends_with 143
    saved_its_last_step
    resumes_on_its_curve
}

@test "killing one process ends them all, and the last save resumes" {
    start_long_run --save-every 5 --eval-every 0 --lr 1e-4
    kill -KILL "$(<pid.1)"
    ends_with 137
    await is_gone "$(<pid.0)"
    await is_gone "$(<pid.2)"
    resumes_on_its_curve
}

@test "a process that hangs is named at the time limit, and the job ends" {
    use_poll_clock
    for rank in 1 0; do
        rm -rf run ticking
        PROCESSES=2 start_long_run --save-every 0 --eval-every 0 --lr 1e-4 --rank-timeout 2
        kill -STOP "$(<pid.$rank)"
        await grep -q '^State:.T' "/proc/$(<pid.$rank)/status"
        touch ticking
        ends_with 1
        [[ $(grep -m 1 '^train:' messages) == "train: process $rank has not answered for 2 seconds;"* ]]
        await is_gone "$(<pid.$rank)"
    done
}

@test "a save may take longer than the time limit" {
    use_poll_clock
    touch slow-fsync
    job 2 run --steps 4 --save-every 2 --eval-every 0 --rank-timeout 2 shards
    [[ ! -e slow-fsync && -e run/final.safetensors ]]
}

@test "a run by the clock ends at one step, with the same weights in every process" {
    job 3 run --time 0.5 --eval-every 1000000 --eval-tokens 0 shards
    saved_its_last_step
    alone=$(ckpt-eval -q --precision fp32 run/final.safetensors shards | awk '$1 == "loss" { print $2 }')
    near "$alone" "$(column val_loss run | tail -n 1)" 1e-4
}

@test "a run by the clock resumes with another number of processes, and spends the rest of its time" {
    job 2 run --time 1 --stop-after 1 shards
    job 3 run --resume
    [[ -e run/final.safetensors ]]
    column seconds run | awk '$1 < last { exit 1 } { last = $1 } END { if (last < 1) exit 1 }'
}

@test "a save that the leader cannot write fails in all, with one message" {
    job 2 run --steps 20 --stop-after 10 --eval-every 0 shards
    before=$(cksum <run/last.safetensors)
    limit=$(($(wc -c <run/last.safetensors) / 2))
    # shellcheck disable=SC2016 # for the process to expand
    start=(sh -c 'echo $$ >pid && exec "$@"' sh)
    mpirun -n 1 "${start[@]}" train -q --resume --steps 1000000 --save-every 0 : \
        -n 1 train -q --resume --steps 1000000 --save-every 0 >out 2>messages 3>&- &
    launcher=$!
    await has_rows run 12
    prlimit --pid "$(<pid)" --fsize="$limit"
    kill -TERM "$(<pid)"
    ends_with 1
    [[ $(grep '^train:' messages) == 'train: run/last.safetensors: '*'too large' ]]
    [[ $(cksum <run/last.safetensors) == "$before" ]]
}

# mpirun reports the first status other than 0, and a script takes 138 to mean that the run is saved.
@test "after SIGUSR1 only the leader has a status, since only it knows whether the save held" {
    # shellcheck disable=SC2016 # for the processes to expand
    mpirun -n 2 sh -c 'trap : USR1; "$@"; echo $? >"status.$OMPI_COMM_WORLD_RANK"' sh \
        train "${JOB[@]}" --steps 1000000 --save-every 0 --eval-every 0 shards >out 2>messages 3>&- &
    launcher=$!
    await has_rows run 2
    mkdir -p run/last.safetensors/obstacle
    kill -USR1 "$launcher"
    ends_with 0
    [[ $(<status.0) == 1 && $(<status.1) == 0 ]]
}

@test "a process that loses its data ends the job, and says which it is" {
    prose 3000000 | tok | shard -q -o shards
    cp -r shards copy
    local command=(train "${JOB[@]}" --steps 1000000 --eval-every 0)
    mpirun -n 1 "${command[@]}" shards : -n 1 "${command[@]}" copy >out 2>messages 3>&- &
    launcher=$!
    await has_rows run 2
    truncate -s 0 copy/*
    ends_with 1
    grep -q '^train: process 1 on .*: copy/' messages
}

@test "divergence is one failure" {
    refused 1 'training diverged at step' -n 3 train "${JOB[@]}" --lr 1e30 --clip 0 --steps 20 shards
}
