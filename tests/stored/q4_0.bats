#!/usr/bin/env bats
# A stored checkpoint of q4_0 matrices. Its loss is that of the same numbers in f32.

load ../tools/helpers

@test "a q4_0 checkpoint gives the stored loss" {
    cd "$BATS_TEST_DIRNAME/2/q4_0"
    ckpt-convert --info model.safetensors | grep -qx $'dtype\tq4_0'
    near "$(ckpt-eval --precision fp32 model.safetensors text | sed -n 's/^loss\t//p')" 1.062682 1e-4
}
