#!/usr/bin/env bats
# train: block settings, model families as architectures, and a config used at another width.

load train

# stored KEY RUN: a setting in the run's checkpoint.
stored() {
    head -c 20000 "$2/best.safetensors" | grep -aoE "\"model\.$1\":\"[^\"]*\"" | cut -d'"' -f4
}

@test "block settings reach the checkpoint, and the config repeats and resumes the run" {
    block=(--activation relu2 --qk-norm --norm layer --head-size 6 --window 4 --global-every 3
        --no-attention-dropout --qkv-bias=true)
    tiny --steps 4 "${block[@]}" shards
    [[ $(for key in activation qk-norm norm head-size window attention-dropout qkv-bias; do
        stored $key run
    done | xargs) == 'relu2 true layer 6 4 false true' ]]
    train -q -c run/config -o again --stop-after 2
    train -q -o again --resume
    same_run run again
    fails 2 'has qk-norm = true, and cannot be resumed with qk-norm = false' \
        train --resume --no-qk-norm
    fails 2 "--post-norm is true, but the checkpoint's model has false" train --resume --post-norm
}

@test "an architecture is its settings, in any order" {
    tiny --steps 2 --arch gpt2 -o named shards
    tiny --steps 2 --norm layer --activation gelu-tanh --positions learned --norm-bias --qkv-bias \
        --linear-bias --embedding-dropout --tie --arch llama -o spelled shards
    diff <(column loss named) <(column loss spelled)
}

@test "each family trains, and is exported as itself" {
    for family in mistral qwen2 qwen3 smollm3 gemma3_text; do
        tiny --arch "${family%_text}" --layers 6 --steps 1 --eval-every 0 -o $family shards
        ckpt-convert -q --to hf -o $family.hf $family/best.safetensors
        grep -q "\"model_type\": \"$family\"" $family.hf/config.json
        [[ $(setting arch --arch $family --init $family.hf shards) == "$family" ]]
    done
    fails 2 "--arch is qwen2, but the checkpoint's model is qwen3" \
        train --arch qwen2 --init qwen3.hf shards
    fails 2 "--activation is relu2, but the checkpoint's model has swiglu" \
        train --activation relu2 --init qwen3.hf shards
}

@test "a mix that no family has is refused on export, by name" {
    tiny --steps 1 --arch qwen3 --activation relu2 shards
    for format in hf gguf; do
        fails 1 'cannot express a qwen3 with activation = relu2' \
            ckpt-convert --to $format -o out run/best.safetensors
    done
    [[ ! -e out ]]
    train -q -c run/config --init run/best.safetensors -o further
}

@test "block settings that contradict each other are refused" {
    fails 2 'swiglu is always gated' tiny --no-gated shards
    fails 2 '--nope-every has no effect without --positions rotary' tiny --arch gpt2 --nope-every 2 shards
    fails 2 '--global-every has no effect without --window' tiny --global-every 2 shards
    fails 2 '--window has no effect: .* all 1 layers' tiny --window 4 --window-from 1 shards
    fails 2 'rotary positions need heads of an even size' tiny --arch llama --head-size 3 shards
    fails 2 '--arch: expected gpt2, .* or gemma3_text' tiny --arch bert shards
    fails 2 "--qk-norm: expected false or true, not 'no'" tiny --qk-norm=no shards
    fails 2 'unknown option --no-window' tiny --no-window shards
    seq 50 >numbers
    tok --pairs numbers numbers | shard -q -o pairs
    fails 1 'pairs: holds pairs, which need an encoder' tiny --no-encoder pairs
}

@test "a config at another width keeps its heads, ffn and rates, and says so, or chooses again" {
    shape() {
        setting '(heads|kv-heads|ffn|lr|embed-lr|muon-lr)' "$@" | xargs
    }
    train --print-config --width 64 shards >config
    [[ $(shape -c config --width 192 2>said) == "$(shape -c config 2>silent)" ]]
    grep -E 'keeping heads 2, kv-heads 2, ffn 192, lr .* width 64; --rechoose .* width 192' said
    [[ $(shape --rechoose -c config --width 192 2>>silent) == "$(shape --width 192 shards)" ]]
    [[ $(shape -c config --width 192 --heads 3 --lr 0.5 --rechoose) == \
        "$(shape --width 192 --heads 3 --lr 0.5 shards)" ]]
    [[ $(setting ffn -c config --activation relu2 2>said) == 192 ]]
    grep 'keeping ffn 192, chosen for a gated MLP' said
    [[ $(setting ffn -c config --activation relu2 --rechoose 2>>silent) == 256 ]]
    [[ $(setting kv-heads -c config --heads 4 2>said) == 2 ]]
    grep 'keeping kv-heads 2, chosen for as many heads' said
    [[ $(setting kv-heads -c config --heads 4 --rechoose 2>>silent) == 4 ]]
    [[ $(setting kv-heads -c config --heads 4 --kv-heads 2 2>>silent) == 2 ]]
    [[ ! -s silent ]]
}

@test "a config that an editor saved on Windows sets the block, in either case" {
    printf '\xef\xbb\xbfqk-norm = True\r\n\r\nactivation = ReLU2\r\narch = Qwen2\r\n' >config
    [[ $(setting '(arch|activation|qk-norm)' -c config shards | xargs) == 'qwen2 relu2 true' ]]
}
