#!/usr/bin/env bats
# What can be said about the CUDA plug-in without a GPU.

load ../tools/helpers

setup() {
    plugin=$BUILD/lib/lmpipe/cuda.so
    [[ -f $plugin ]] || skip "the CUDA plug-in was not built: there is no nvcc"
}

# Prints the kernels in ptxas's reports that use local memory, or that there are no kernels.
kernels_with_local_memory() {
    awk '/Compiling entry function/ { kernel = $7 " for " $9 }
        /bytes stack frame/ { seen++; if ($1 + $5 + $9 > 0) print kernel ":" $0 }
        END { if (!seen) print "no kernels" }' "$@"
}

@test "no kernel spills a register or has a stack" {
    local source reports=()
    for source in "$BATS_TEST_DIRNAME"/../../cuda/*.cu; do
        reports+=("${BUILD%/sanitize}/obj/cuda/$(basename "$source" .cu).ptxas")
    done
    run -0 kernels_with_local_memory "${reports[@]}"
    [[ -z $output ]]
}

@test "a spill in a report is noticed" {
    sed 's/0 bytes spill stores/8 bytes spill stores/' "${BUILD%/sanitize}/obj/cuda/norm.ptxas" \
        >"$BATS_TEST_TMPDIR/report"
    run -0 kernels_with_local_memory "$BATS_TEST_TMPDIR/report"
    [[ $output == *normalize*'8 bytes spill stores'* ]]
}

@test "the names that keep cuBLASLt's kernels from the sanitizer match none of ours" {
    grep -h 'Compiling entry function' "${BUILD%/sanitize}"/obj/cuda/*.ptxas >"$BATS_TEST_TMPDIR/ours"
    run -1 grep -F -f <(grep -v '^#' "$BATS_TEST_DIRNAME/library-kernels") "$BATS_TEST_TMPDIR/ours"
}

@test "the plug-in exports its table alone" {
    run -0 nm -D --defined-only --format=just-symbols "$plugin"
    [[ $output == tn_plugin_backend ]]
}

@test "the plug-in finds its libraries by itself, and needs neither libtensor nor the driver" {
    run -0 env -u LD_LIBRARY_PATH ldd "$plugin"
    [[ $output == *libcublasLt* ]]
    [[ $output != *'not found'* && $output != *libtensor* && $output != *libcuda.so* ]]
}

@test "the NCCL plug-in exports its table alone, and finds its library" {
    local nccl=$BUILD/lib/lmpipe/nccl.so
    [[ -f $nccl ]] || skip "the NCCL plug-in was not built: there is no nccl.h"
    run -0 nm -D --defined-only --format=just-symbols "$nccl"
    [[ $output == tn_plugin_collectives ]]
    run -0 env -u LD_LIBRARY_PATH ldd "$nccl"
    [[ $output == *libnccl* && $output != *'not found'* && $output != *libtensor* ]]
}

@test "with no GPU to be seen, the plug-in loads and says what is missing" {
    CUDA_VISIBLE_DEVICES=-1 run ! "$BUILD/tests/ops" --plugin "$plugin" --quick
    [[ $output =~ 'no NVIDIA driver was found'|'driver shows no GPU'|'driver is for CUDA' ]]
}

@test "once there is a driver, tools load the plug-in beside libtensor; auto then takes the CPU" {
    cd "$BATS_TEST_TMPDIR"
    mkdir driver
    cc -shared -x c /dev/null -o driver/libcuda.so.1
    prose 500 | tok -q | shard -q >/dev/null
    local options=(--layers 1 --heads 1 --width 8 --context 4 --batch 1 --steps 1 shards)
    export LD_LIBRARY_PATH=$PWD/driver
    fails 1 'no NVIDIA driver was found|driver is for CUDA' train -q --device cuda "${options[@]}"
    train -q --device auto "${options[@]}"
}

@test "replays, uploads and refusals work on the emulator" {
    "$BUILD/tests/gpu-device" --plugin "$BUILD/tests/cuda-emulated.so" --precision bf16
}
