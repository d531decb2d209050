#!/usr/bin/env bats
# --precision int8, on models that are just wide enough for it.

load train

WIDE=(-q --device cpu --layers 1 --width 128 --heads 2 --context 32 --batch 8 --eval-tokens 64
    --weight-init unit) # so that every matrix counts from the first step

@test "a run in int8 is near one in fp32, and repeats on other threads and across a resume" {
    train "${WIDE[@]}" --steps 4 --precision fp32 --threads 1 -o exact shards
    train "${WIDE[@]}" --steps 4 --precision int8 --threads 1 -o whole shards
    near "$(column loss whole | tail -n 1)" "$(column loss exact | tail -n 1)" 0.02
    near "$(column grad_norm whole | head -n 1)" "$(column grad_norm exact | head -n 1)" 0.02
    train "${WIDE[@]}" --steps 4 --precision int8 --threads 3 --stop-after 2 shards
    train -q --resume --precision auto --threads 2
    same_run whole run
}

@test "keeping a base's packed weights changes no bit of LoRA, whatever the base's type" {
    train "${WIDE[@]}" --layers 2 --steps 1 --threads 1 -o base shards
    for dtype in f32 q8_0; do
        ckpt-convert -q --dtype $dtype base/final.safetensors $dtype
        tune=(-q --force --device cpu --threads 1 --init "$dtype" --lora 4 --steps 4 --batch 2 shards)
        train "${tune[@]}" --precision int8 -o kept
        train "${tune[@]}" --precision int8 --recompute -o repacked
        train "${tune[@]}" --precision fp32 -o exact
        [[ $(column grad_norm kept) == "$(column grad_norm repacked)" ]]
        near "$(column grad_norm kept | tail -n 1)" "$(column grad_norm exact | tail -n 1)" 0.02
    done
}

@test "scoring takes int8 only when asked to, and is then near fp32" {
    train "${WIDE[@]}" --steps 1 --threads 1 shards
    loss() {
        ckpt-eval -q --device cpu --threads 1 "$@" run/final.safetensors shards | sed -n 's/^loss.//p'
    }
    [[ $(loss) == "$(loss --precision bf16)" || $(loss) == "$(loss --precision fp32)" ]]
    [[ $(loss --precision int8) != "$(loss)" ]]
    near "$(loss --precision int8)" "$(loss --precision fp32)" 0.01
}

@test "auto takes int8 for a new large run, and leaves every recipe that it is given" {
    grep -qwE 'avx512_vnni|avx_vnni' /proc/cpuinfo || skip 'this processor has no VNNI'
    large=("${WIDE[@]}" --width 384 --batch 32)
    [[ $(setting precision "${large[@]}" shards) == int8 ]]
    [[ $(setting precision "${large[@]}" --width 256 shards) == auto ]]
    [[ $(setting precision "${large[@]}" --batch 31 shards) == auto ]]
    [[ $(setting precision "${large[@]}" --accumulate 2 shards) == auto ]]
    [[ $(setting precision --device cpu --preset nanogpt-cpu shards) == auto ]]
    echo 'precision = auto' >file
    train "${large[@]}" -c file --steps 2 --threads 1 -o whole shards
    train "${large[@]}" -c file --steps 2 --threads 1 --stop-after 1 shards
    train -q --resume --threads 1
    grep -x 'precision = auto' run/config
    same_run whole run
    [[ $(setting precision --device cpu --init run/final.safetensors --batch 32 -o new shards) == auto ]]
    [[ $(setting precision --device cpu --init run/final.safetensors --batch 32 -o new --lora 4 shards) == int8 ]]
    ckpt-convert -q --dtype q4_0 run/final.safetensors q4_0
    [[ $(setting precision --device cpu --init q4_0 --batch 32 -o new --lora 4 shards) == auto ]]
}
