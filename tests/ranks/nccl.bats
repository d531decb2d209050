#!/usr/bin/env bats
# Several emulated GPUs, joined by the NCCL plug-in and the stand-in in tests/cuda/nccl.

load ranks

export LMPIPE_CUDA_PLUGIN=$BUILD/tests/nccl-emulated.so LMPIPE_NCCL_PLUGIN=$BUILD/tests/nccl-emulated.so
export EMULATED_CUDA_COUNT=3

# The second step's first part is recorded as a graph, and its last never is.
SHORT=(--steps 4 --context 8 --eval-tokens 32 --accumulate 4 shards)

setup() {
    [[ -e $LMPIPE_NCCL_PLUGIN ]] || skip "the stand-in needs the CUDA Toolkit's headers and nccl.h"
    prepare
}

@test "two and three GPUs follow one's curve, at both stages, whenever the transfers run" {
    job 0 one --device cuda "${SHORT[@]}"
    for zero in 0 1; do
        EMULATED_NCCL_PACE=early job 2 "early-$zero" --device cuda --zero "$zero" "${SHORT[@]}"
        EMULATED_NCCL_PACE=late job 3 "late-$zero" --device cuda --zero "$zero" "${SHORT[@]}"
        same_curve one "early-$zero"
        same_curve one "late-$zero"
    done
}

@test "in bf16 only the owners have master weights, yet saves are whole and resume to the bit" {
    local options=(--device cuda --precision bf16 --clip 0 "${SHORT[@]}")
    job 2 common --zero 0 "${options[@]}"
    job 2 shared --stop-after 2 "${options[@]}"
    job 2 shared --resume "${options[@]}"
    cmp common/best.safetensors shared/best.safetensors
    cmp common/last.safetensors shared/last.safetensors
}

# The first step's transfers end with the first all-gather, and its weights' with the next reduction.
@test "buckets leave during the backward pass; 4 bytes a parameter go out, and 2 come back" {
    local options=(--device cuda --precision bf16 --layers 4 --width 64 --context 8 --batch 2 --steps 2
        --eval-every 0 shards)
    EMULATED_NCCL_PACE=early EMULATED_NCCL_TRACE=$PWD/trace job 2 run "${options[@]}"
    parameters=$(train "${JOB[@]}" --print-config "${options[@]}" | sed -n 's/^# parameters: //p')
    read -r moments out back < <(awk '
        /Reduce/ && back { exit }
        /Reduce/ { out += $2; moments += !seen[$3]++ }
        /Gather/ { back += $2 }
        END { print moments, out, back }' trace)
    ((moments >= 5))
    near "$out" $((4 * parameters)) $((parameters / 10))
    near "$back" $((2 * parameters)) $((parameters / 10))
}

@test "Muon's whole matrices go to their owners and back" {
    local options=(--device cuda --precision bf16 --clip 0 --optimizer muon --arch llama --width 24 "${SHORT[@]}")
    job 2 common --zero 0 "${options[@]}"
    for pace in early late; do
        EMULATED_NCCL_PACE=$pace job 2 "$pace" "${options[@]}"
        cmp common/last.safetensors "$pace/last.safetensors"
    done
}

@test "more processes than GPUs are refused, and so are two on one GPU" {
    EMULATED_CUDA_COUNT=1 refused 1 'process 1 on .*: there is no cuda:1' \
        -n 2 train "${JOB[@]}" --device cuda shards
    refused 1 'cuda:0: NCCL: invalid usage' -n 2 train "${JOB[@]}" --device cuda:0 shards
}

@test "a CPU among GPUs is refused" {
    refused 1 "process 1 on .*: its device is a CPU, but process 0's is a GPU" \
        -n 1 train "${JOB[@]}" --device cuda shards : -n 1 train "${JOB[@]}" shards
}

@test "an asynchronous error aborts the communicator and ends the job, with no wait for the limit" {
    for transfer in 0 3; do
        EMULATED_NCCL_FAULT=error:$transfer refused 1 'process 1 on .*: cuda:1: NCCL: remote process' \
            -n 2 train "${JOB[@]}" --device cuda --force "${SHORT[@]}"
        grep -q 'rank 1 aborts its communicator' messages
    done
}

# With one process, the outcome is the same however slowly it runs.
@test "a connection or a transfer that hangs is aborted at the time limit" {
    for transfer in 0 1; do
        EMULATED_NCCL_FAULT=hang:$transfer refused 1 'a transfer has taken over 0.5 seconds, .* --rank-timeout' \
            -n 1 train "${JOB[@]}" --device cuda --force --rank-timeout 0.5 "${SHORT[@]}"
        grep -q 'rank 0 aborts its communicator' messages
    done
}
