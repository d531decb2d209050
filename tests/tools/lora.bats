#!/usr/bin/env bats
# LoRA: training an adapter, its checkpoints, and every tool with one.

load train

TUNE=(-q --device cpu --threads 1 --lora 4 --steps 12 --batch 4 --eval-every 6)

setup_file() {
    cd "$BATS_FILE_TMPDIR" || return
    prose 6000 | tr '[:lower:]' '[:upper:]' >text
    tok text | shard -q -o shards >/dev/null
    mkdir models
    prose 6000 | tok | tiny --width 32 --ffn 64 --heads 4 --kv-heads 2 --steps 20 -o lower - >/dev/null
    mv lower/final.safetensors models/base
    train "${TUNE[@]}" --init models/base shards >/dev/null
}

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    cp -r "$BATS_FILE_TMPDIR"/{text,shards,models,run} .
}

loss() {
    ckpt-eval --precision fp32 --threads 1 "$@" text | sed -n 's/^loss\t//p'
}

# pairs ADAPTER: the names of its B matrices, in short, on one line.
pairs() {
    ckpt-convert --info "$1" | sed -nE 's/^tensor\t.*\.([0-9]+\..*)\.lora_B.*/\1/p' | xargs
}

@test "an adapter starts as its base, learns, and is all that its checkpoints hold" {
    [[ $(column val_loss run | head -1) == "$(ckpt-eval models/base shards | sed -n 's/^loss\t//p')" ]]
    awk -v before="$(loss models/base)" -v after="$(loss run/best.safetensors)" \
        'BEGIN { exit !(after < before - 0.2) }'
    [[ $(pairs run/last.safetensors) == "0.self_attn.q_proj 0.self_attn.k_proj 0.self_attn.v_proj \
0.self_attn.o_proj 0.mlp.gate_proj 0.mlp.up_proj 0.mlp.down_proj" ]]
    run ! grep -aq tokens.weight run/last.safetensors
    [[ $(grep '^lora' run/config | xargs) == "lora = 4 lora-alpha = 8 lora-targets = all-linear" ]]
}

@test "a stopped run resumes to the same bytes, with other threads and with --recompute" {
    train "${TUNE[@]}" --init models/base --stop-after 5 -o again shards
    train -q --resume --threads 2 --recompute -o again
    same_run run again
    fails 2 'has lora = 4, and cannot be resumed with lora = 8' train --resume --lora 8 --steps 20
}

@test "each type and format of base trains, and merging keeps the loss" {
    for base in f16.gguf q8_0.gguf q4_0.gguf bf16.safetensors; do
        ckpt-convert -q --dtype "${base%.*}" models/base $base
        train "${TUNE[@]}" --init $base --force shards
        ckpt-convert -q --dtype f32 run/best.safetensors merged
        near "$(loss run/best.safetensors)" "$(loss merged)" 1e-3
        near "$(loss run/best.safetensors)" "$(loss "$BATS_FILE_TMPDIR/run/best.safetensors")" 0.1
    done
}

@test "a quantized base is merged into f16, since rounding again would undo the adapter" {
    ckpt-convert -q --dtype q4_0 models/base q4
    train "${TUNE[@]}" --init q4 --force shards
    ckpt-convert -q run/best.safetensors merged.gguf
    ckpt-convert --info merged.gguf | grep -qx $'dtype\tf16'
    ckpt-convert -q --dtype q4_0 run/best.safetensors merged.gguf 2>&1 | grep 'warning: .*undoes much'
}

@test "gpt2 and quadtrix have GPT-2's names, and targets choose among them" {
    for arch in gpt2 quadtrix; do
        tiny --arch $arch --steps 1 --weight-init unit -o $arch shards
        train "${TUNE[@]}" --init $arch/final.safetensors --lora-targets c_attn,mlp.c_proj --force shards
        [[ $(pairs run/best.safetensors) == "0.attn.c_attn 0.mlp.c_proj" ]]
        ckpt-convert -q run/best.safetensors merged
        near "$(loss run/best.safetensors)" "$(loss merged)" 1e-4
    done
}

@test "sample, chat and tok take an adapter as they take the merged model" {
    ckpt-convert -q run/best.safetensors merged
    for model in run/best.safetensors merged; do
        sample -t 0 -n 20 -p 'THE KING' --precision fp32 $model
        echo HELLO | chat -q -t 0 -n 8 --precision fp32 $model
        tok -v $model --ids <<<'THE KING'
    done >both
    diff <(head -n $(($(wc -l <both) / 2)) both) <(tail -n $(($(wc -l <both) / 2)) both)
}

@test "an adapter finds its base from any folder, through a link, and when both move" {
    expected=$(loss run/best.safetensors)
    mkdir both
    mv run models both
    ln -s both/run/best.safetensors link
    [[ $(loss link) == "$expected" && $(loss both/run/best.safetensors) == "$expected" ]]
}

@test "the final adapter that a longer run sets aside still finds its base" {
    expected=$(loss run/final.safetensors)
    train -q --resume --steps 13
    [[ $(loss run/finished/step-00000012.safetensors) == "$expected" ]]
}

@test "a base that has moved gives a message, and --base names it again" {
    expected=$(loss run/best.safetensors)
    train "${TUNE[@]}" --init models/base --stop-after 5 -o stopped shards
    mv models/base moved
    message='base, ../models/base from its folder, is not there.*--base'
    fails 1 "$message" sample -p A run/best.safetensors
    fails 1 "$message" ckpt-convert run/best.safetensors merged
    fails 1 "$message" train -q --resume -o stopped
    [[ $(loss --base moved run/best.safetensors) == "$expected" ]]
    sample -n 1 -p A --base moved run/best.safetensors
    ckpt-convert -q --base moved run/best.safetensors merged
    train -q --resume --base moved -o stopped
    [[ $(loss stopped/final.safetensors) == "$(loss --base moved run/final.safetensors)" ]]
}

@test "a base that has changed, or is another, is refused" {
    ckpt-convert -q --dtype f16 models/base other
    fails 1 'for other weights than other has' sample -p A --base other run/best.safetensors
    fails 1 'is itself a LoRA adapter' sample -p A --base run/last.safetensors run/best.safetensors
    fails 2 'is no LoRA adapter' sample -p A --base other models/base
    fails 1 'is the base of the adapter' ckpt-convert run/best.safetensors models/base
    ckpt-convert -q models/base base.gguf
    train "${TUNE[@]}" --init base.gguf --force shards
    damage base.gguf -200
    fails 1 'that model has changed' ckpt-eval run/best.safetensors text
}

@test "a PEFT folder keeps the adapter, and takes it to a base in another format" {
    ckpt-convert -q --to peft run/best.safetensors peft
    [[ $(loss peft) == "$(loss run/best.safetensors)" ]]
    ckpt-convert -q models/base base.gguf
    near "$(loss --base base.gguf peft)" "$(loss peft)" 1e-4
    fails 1 'is no LoRA adapter' ckpt-convert --to peft models/base none
    sed -i 's/"bias": "none"/"use_dora": true/' peft/adapter_config.json
    fails 1 "'use_dora' is not implemented" sample -p A peft
    sed -i 's/"use_dora": true/"use_dora": false/; s/"r": 4/"r": 5/' peft/adapter_config.json
    fails 1 'q_proj.lora_A' sample -p A peft
}

@test "--init goes on with an adapter, whose shape cannot change" {
    train -q --init run/final.safetensors --steps 2 -o more shards
    [[ $(column val_loss more | head -1) == "$(column val_loss run | tail -1)" ]]
    grep -aq '"base.path":"../models/base"' more/final.safetensors
    for option in '--lora 2' '--lora-alpha 1' '--lora-targets q_proj'; do
        # shellcheck disable=SC2086
        fails 2 "${option% *} .*but the adapter" train --init run/final.safetensors $option -o no shards
    done
}

@test "settings that make no adapter are refused" {
    fails 2 '--lora needs --init' train --lora 4 -o no shards
    fails 2 '--lora needs --init' train --lora 4 --base models/base -o no shards
    fails 2 '--lora-alpha needs --lora' train --init models/base --lora-alpha 4 -o no shards
    fails 2 "no projection 'proj'; it has q_proj,k_proj,.*down_proj" \
        train --init models/base --lora 4 --lora-targets q_proj,proj -o no shards
    [[ ! -e no ]]
}

@test "in bf16, where saved activations are rounded, --recompute gives the same bytes too" {
    tiny --layers 3 --arch gpt2 --steps 1 --weight-init unit -o deep shards
    for method in --lora=2 --lr=0.01; do
        options=(-q --init deep/final.safetensors "$method" --precision bf16 --steps 3 --force)
        train "${options[@]}" -o plain shards
        train "${options[@]}" --recompute --stop-after 1 -o again shards
        train -q --resume -o again
        cmp plain/last.safetensors again/last.safetensors
    done
}
