#!/usr/bin/env bats
# A tiny model of each family as transformers saved it, against what transformers computed with it.
# Each has three more rows than its tokenizer has tokens, and a text longer than its window.

load ../tools/helpers

HERE=$BATS_TEST_DIRNAME
FAMILIES=(llama mistral qwen2 qwen3 smollm3 gemma3_text)

# import FAMILY [SED-SCRIPT]: into ./model, after that change to its config.json.
import() {
    rm -rf folder
    cp -r "$HERE/families/$1" folder
    sed -i "${2-}" folder/config.json
    ckpt-convert -q -v "$HERE/llama.safetensors" folder model
}

# agrees FAMILY [DEVICE]
agrees() {
    "$BUILD/tests/compare" model "$HERE/families/$1-answers.safetensors" "${@:2}"
}

@test "each family has transformers' logits and gradients, also after being written back" {
    for family in "${FAMILIES[@]}"; do
        import "$family"
        agrees "$family"
        ckpt-convert -q --to hf model "$family"
        grep -q "\"model_type\": \"$family\"" "$family/config.json"
        ckpt-convert -q "$family" model
        agrees "$family"
    done
}

@test "each family has transformers' logits and gradients on the emulated GPU" {
    export LMPIPE_CUDA_PLUGIN=$BUILD/tests/cuda-emulated.so
    [[ -e $LMPIPE_CUDA_PLUGIN ]] || skip "the emulator needs the CUDA Toolkit's headers"
    for family in "${FAMILIES[@]}"; do
        import "$family"
        agrees "$family" cuda
    done
}

@test "each key that is honoured changes the logits" {
    matters() {
        import "$1" "$2"
        run -1 agrees "$1"
        [[ $output == 'logits: off by'* ]]
    }
    for key in factor low_freq_factor high_freq_factor original_max_position_embeddings rope_theta; do
        matters llama "s/\"$key\": [0-9.]*/\"$key\": 4/"
    done
    matters llama 's/1e-06/0.1/'
    matters mistral 's/"sliding_window": 4/"sliding_window": 5/'
    matters mistral 's/"factor": 2.5/"factor": 2/'
    matters qwen2 's/full_attention/sliding_attention/'
    matters smollm3 's/^    0$/    1/'
    for key in query_pre_attn_scalar sliding_window factor; do
        matters gemma3_text "s/\"$key\": [0-9.]*/\"$key\": 4/"
    done
    matters gemma3_text 's/60\.0/700/'
    matters gemma3_text 's/700\.0/60/'
}

@test "a key that is not honoured is refused by name" {
    fails 1 "rope scaling 'dynamic'" import llama 's/"llama3"/"dynamic"/'
    fails 1 "rope scaling 'longrope'" import qwen3 's/"default"/"longrope"/'
    fails 1 "sliding_attention, the rope scaling 'linear'" import gemma3_text 's/"default"/"linear"/'
    fails 1 partial_rotary_factor import qwen3 '/rope_theta/i "partial_rotary_factor": 0.5,'
    fails 1 "'chunked_attention' in 'layer_types'" import qwen2 's/full_attention/chunked_attention/'
    fails 1 "'sliding_window' of 4 .* for llama" import llama '1a "sliding_window": 4,'
    fails 1 sliding_window import smollm3 's/window": false/window": true/; s/window": null/window": 4/'
    fails 1 no_rope_layers import smollm3 's/^    0$/    1/; s/^    1,$/    0,/'
    fails 1 hidden_activation import gemma3_text 's/gelu_pytorch_tanh/gelu/'
    for key in attn_logit_softcapping final_logit_softcapping use_bidirectional_attention; do
        fails 1 "'$key' is not implemented" import gemma3_text "s/\"$key\": [a-z]*/\"$key\": 1/"
    done
    for type in gemma2 gemma3 qwen3_moe; do
        fails 1 "model type is '$type'; only gpt2, llama, " import qwen3 "s/\"qwen3\"/\"$type\"/"
    done
}

@test "a row that the tokenizer has no token for is never sampled" {
    import mistral
    tokens=$(ckpt-convert --info model | awk '$1 == "tokenizer" { print $2 }')
    sample model -t 100 -n 400 --ignore-eot --logprobs --seed 1 --threads 1 |
        cut -f 1 | sort -nu >ids
    [[ $(tail -n 1 ids) == $((tokens - 1)) ]]
}
