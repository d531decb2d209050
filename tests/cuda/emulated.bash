# What the tests on the emulated GPU share. emulator/emulator.h lists its settings.

load ../tools/helpers

export LMPIPE_CUDA_PLUGIN=$BUILD/tests/cuda-emulated.so EMULATED_CUDA_REPORT=counts

setup() {
    [[ -e $LMPIPE_CUDA_PLUGIN ]] || skip "the emulator needs the CUDA Toolkit's headers"
    cd "$BATS_TEST_TMPDIR" || return
}

# counted NAME: how many of those the emulator has counted in this test.
counted() {
    awk -v name="$1" '$1 == name { total += $2 } END { print total + 0 }' counts
}
