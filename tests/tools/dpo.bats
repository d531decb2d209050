#!/usr/bin/env bats
# DPO. The peer checks hold its loss and gradients to the formula.

load train
load dpo

DPO=(-q --device cpu --precision fp32 --threads 1 --init base --batch 4 --lr 0.01 --eval-every 6)

setup_file() {
    cd "$BATS_FILE_TMPDIR" || return
    make_dpo_files
}

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    cp -r "$BATS_FILE_TMPDIR"/{base,liked} .
}

@test "DPO starts at log 2, and comes to prefer the chosen replies, ties apart" {
    for method in --lora=4 --seed=1; do
        train "${DPO[@]}" $method --force --steps 12 liked
        [[ $(head -1 run/log.tsv | cut -f 9- | xargs) == 'train_eval_loss margin accuracy val_margin val_accuracy' ]]
        near "$(column val_loss run | sed -n 1p)" 0.693147 1e-6
        near "$(column loss run | sed -n 2p)" 0.693147 1e-5
        [[ $(column val_accuracy run | xargs) == '0 1 1' ]]
        column val_margin run | awk 'END { exit !($1 > 0.05) }'
    done
    train-plot run >chart
    ckpt-convert -q run/last.safetensors weights.safetensors
}

@test "accumulating and recomputing change nothing but rounding" {
    train "${DPO[@]}" --steps 6 liked
    train "${DPO[@]}" --steps 6 --accumulate 3 --recompute -o parts liked
    same_dpo_log run parts 1e-4
}

@test "a batch of too many tokens is divided between pairs, and changes nothing but rounding" {
    train "${DPO[@]}" --steps 2 --batch 192 liked
    grep -qx 'accumulate = 0' run/config
    (($(column tokens run | sed -n 2p) > 2048))
    train "${DPO[@]}" --steps 2 --batch 192 --accumulate 1 -o whole liked
    same_dpo_log run whole 1e-4
}

@test "a stopped run resumes to the same bytes, without the model that it began from" {
    train "${DPO[@]}" --steps 12 liked
    train "${DPO[@]}" --steps 12 --stop-after 6 -o again liked
    # As if the stop had cut that step's validation short.
    awk -F'\t' -v OFS='\t' '$1 == 6 { $8 = $12 = $13 = "" } 1' again/log.tsv >log
    mv log again/log.tsv
    rm base
    train -q --resume --threads 2 -o again
    same_run run again
}

@test "a run made longer scores its new pairs with the model that it began from" {
    for method in --lora=4 --seed=1; do
        set -- "${DPO[@]}" $method --schedule constant --warmup 0 --force liked
        train "$@" --steps 6 -o long
        train "$@" --steps 2
        train -q --resume --steps 6
        diff <(column margin run) <(column margin long)
    done
    train "$@" --steps 2
    mv base moved
    fails 1 'name the model that it began from with --init' train -q --resume --steps 6
    train -q --resume --steps 6 --init moved
    diff <(column margin run) <(column margin long)
}

@test "a longer LoRA run takes its reference from --base, but not from an adapter that has changed" {
    set -- "${DPO[@]}" --lora 4 --schedule constant --warmup 0 liked
    train "$@" --steps 4 -o long
    train "$@" --steps 2
    cp run/final.safetensors run/start
    train "$@" --init run/start --steps 1 -o second
    cp long/final.safetensors run/start
    fails 1 'has moved or changed; name the model' train -q --resume --steps 3 -o second
    mv base moved
    train -q --resume --steps 4 --base moved
    diff <(column margin run) <(column margin long)
}

@test "a longer LoRA run refuses a base that has changed in one weight" {
    ckpt-convert -q base base.gguf
    train "${DPO[@]}" --init base.gguf --lora 4 --steps 1 liked
    damage base.gguf -200
    fails 1 'has moved or changed' train -q --resume --steps 3
}

@test "a pair whose replies lie past the context teaches nothing, and is counted" {
    run -0 train "${DPO[@]}" --steps 2 --context 2 liked
    [[ $output == *'42 of 60 conversations have no reply'* ]]
    [[ $(column val_accuracy run | xargs) == '' ]]
}

@test "what does not go with DPO is refused" {
    prose 500 | tok | shard -q -o text
    fails 2 'DPO needs --init' train liked
    fails 2 'dpo-beta needs preferences' train --init base --dpo-beta 0.2 text
    fails 2 'does not apply to DPO' train --init base --label-smoothing 0.1 liked
    fails 1 'holds text, but liked holds preferences' train --init base --val-data text liked
    fails 1 'holds preferences' ckpt-eval base liked
    train "${DPO[@]}" --steps 2 --stop-after 1 liked
    fails 2 'has dpo-beta = 0.1' train --resume --dpo-beta 0.2
}
