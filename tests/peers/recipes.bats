#!/usr/bin/env bats
# The part of the recipes that needs PyTorch.

load ../examples/recipes

@test "tinystories runs the PyTorch reference beside train" {
    made tinystories beside-pytorch PYTHON="$PEER_PYTHON" \
        TRAIN="$TINY --steps 5 --dropout 0 --precision fp32"
    near "$(sed -n 's/^loss\t//p' out/cpu-score.tsv)" \
        "$(sed -n 's/^loss\t//p' out/cpu-pytorch-score.tsv)" 1e-3
    [[ -s out/cpu-both.png ]]
}
