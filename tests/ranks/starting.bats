#!/usr/bin/env bats
# How a job of several processes starts, or is refused.

load ranks

# state PROCESSES ZERO: the optimizer's megabytes in process 0.
state() {
    mpirun -n "$1" train --device cpu --threads 1 --arch gpt2 --optimizer adamw --layers 4 --width 128 --context 4 --batch 3 \
        --steps 1 --eval-every 0 --force --zero "$2" shards 2>&1 |
        sed -n 's/.* with \([0-9.]*\)MB of optimizer state.*/\1/p'
}

@test "each process holds its share of the optimizer's state" {
    whole=$(state 2 0)
    near "$whole" 6.6 0.2 # two floats for each of 4 * 12 * 128^2 + 261 * 128 parameters
    near "$(state 2 1)" 3.3 0.15
    near "$(state 3 1)" 2.2 0.15
}

@test "only one process speaks, and each takes its share of the cores" {
    run -0 mpirun -n 2 train --device cpu --layers 1 --width 16 --context 8 --steps 2 shards
    [[ -z $(sort <<<"$output" | uniq -d) && $output == *run/best.safetensors* ]]
    threads=$(train --print-config --device cpu shards | grep -oE '[0-9]+ thread')
    [[ $output == *" $((${threads% *} > 1 ? ${threads% *} / 2 : 1)) thread"* ]]
}

@test "--print-config prints once, and leaves nothing" {
    run -0 mpirun -n 2 train --print-config shards
    [[ $(grep -c '^layers' <<<"$output") == 1 && ! -e run ]]
}

@test "bad usage is one message, with its status" {
    refused 2 '.*--zero' -n 2 train --zero 2 shards
}

@test "a setting that differs is refused by name" {
    for flag in --seed --save-every --stop-after; do
        refused 1 "process 1 on .*: its $flag is 3, but process 0's is 2" \
            -n 1 train "${JOB[@]}" "$flag" 2 shards : -n 1 train "${JOB[@]}" "$flag" 3 shards
    done
    refused 1 "process 1 on .*: its --zero is 0" \
        -n 1 train "${JOB[@]}" shards : -n 1 train "${JOB[@]}" --zero 0 shards
    [[ ! -e run ]]
}

@test "paths and threads may differ" {
    cp -r shards copy
    mpirun -n 1 train "${JOB[@]}" --steps 2 shards : \
        -n 1 train "${JOB[@]}" --steps 2 --threads 2 -o unseen copy
    [[ -e run/final.safetensors && ! -e unseen ]]
}

@test "another model to fine-tune, or a save that only one process sees, is refused" {
    job 0 first --steps 4 --stop-after 2 shards
    job 0 second --steps 4 --stop-after 3 shards
    refused 1 "process 1 on .*: its --init's fingerprint" \
        -n 1 train -q --init first/best.safetensors shards : \
        -n 1 train -q --init second/best.safetensors shards
    refused 1 "process 1 on .*: its saved step is 0, but process 0's is 2" \
        -n 1 train -q --resume -o first shards : -n 1 train -q --resume -o unseen shards
}

@test "data that one process cannot find is refused, and so is a process with nothing to do" {
    refused 1 'process 1 on .*: missing' -n 1 train -q shards : -n 1 train -q missing
    refused 1 'processes 0 and 1 are not doing the same thing' \
        -n 1 train -q shards : -n 1 train --print-config shards
}

@test "without the plug-in a lone process works, and a launched one says what is missing" {
    mkdir -p bare/bin bare/lib
    cp "$BUILD/bin/train" bare/bin
    cp "$BUILD"/lib/libtensor.so.* bare/lib
    bare/bin/train "${JOB[@]}" --steps 2 shards
    run -1 mpirun -n 1 bare/bin/train "${JOB[@]}" --force shards
    [[ $output == *"cannot load the MPI plug-in"*"mpicc"* ]]
}

@test "the plug-in is installed, and works wherever the installation is moved" {
    local repository=$BATS_TEST_DIRNAME/../..
    env -u MAKEFLAGS -u SANITIZE make -s -C "$repository" -o all NVCC= PREFIX="$PWD/prefix" \
        BUILD="$(realpath --relative-to "$repository" "$BUILD")" install
    mv prefix moved
    env -u LD_LIBRARY_PATH mpirun -n 2 moved/bin/train "${JOB[@]}" --steps 2 shards
    [[ -e run/final.safetensors && -e moved/share/man/man7/lmpipe-ranks.7 ]]
}

@test "mpirun starts separate runs if they are not told of each other" {
    local command=(env -u OMPI_COMM_WORLD_SIZE train "${JOB[@]}" --steps 2 shards)
    mpirun -n 1 "${command[@]}" -o first : -n 1 "${command[@]}" -o second --seed 2
    [[ -e first/final.safetensors && -e second/final.safetensors ]]
}

@test "processors on which auto means different precisions are told to choose one" {
    grep -qwE 'avx512_vnni|avx_vnni' /proc/cpuinfo || skip 'this processor has no VNNI'
    set -- train "${JOB[@]}" --precision auto --width 384 --batch 128 --steps 1 shards
    refused 1 "process 1 on .*: its precision is fp32, but process 0's is int8; give --precision" \
        -n 1 "$@" : -n 1 env LMPIPE_ISA=avx2 "$@"
}
