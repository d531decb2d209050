#!/usr/bin/env bats
# GGUF files as vocabularies. Published ones are tried by `make check-peers`.

load helpers

# These print GGUF's keys as escapes for printf %b, a key a line.
export LC_ALL=C

u32() {
    printf '\\x%02x' $(($1 & 255)) $(($1 >> 8 & 255)) $(($1 >> 16 & 255)) $(($1 >> 24 & 255))
}

string() {
    u32 ${#1} && u32 0 && printf %s "$1"
}

key() {
    string "tokenizer.$1" && u32 "$2"
}

text() {
    key "$1" 8 && string "$2" && echo
}

number() {
    key "$1" 5 && u32 "$2" && echo
}

# array NAME string|u32 VALUE...
array() {
    local name=$1 kind=$2 type=5 value
    shift 2
    [[ $kind == u32 ]] || type=8
    key "$name" 9 && u32 $type && u32 $# && u32 0
    for value; do
        "$kind" "$value"
    done
    echo
}

# gguf FILE <KEYS: a file with no tensors.
gguf() {
    local keys
    mapfile -t keys
    printf %b GGUF "$(u32 3 && u32 0 && u32 0 && u32 ${#keys[@]} && u32 0)" "${keys[@]}" >"$1"
}

# The keys that the tests share are made once, since that is slow under bats.
setup_file() {
    cd "$BATS_FILE_TMPDIR" || return
    trap - DEBUG
    {
        text ggml.model llama
        array ggml.tokens string '<unk>' '<s>' '</s>' '<0x21>' ▁ a b ab ▁a ba '<x>' '<end_of_turn>' '[PAD12]'
        array ggml.token_type u32 2 3 3 6 1 1 1 1 1 1 4 3 5
        array ggml.scores u32 0 0 0 0 -9 -9 -9 -2 -3 -1 0 0 0
    } >scored
    {
        text ggml.model gpt2
        array ggml.tokens string 1 2 12 e Ì Ã © a Ġ ea '<s>'
        array ggml.token_type u32 1 1 1 1 1 1 1 1 1 1 3
        array ggml.merges string '1 2'
    } >merged
}

setup() {
    cd "$BATS_TEST_TMPDIR" && cp "$BATS_FILE_TMPDIR"/{scored,merged} .
}

ids() {
    printf %b "$1" | tok -v v.gguf --ids "${@:2}"
}

@test "SentencePiece's kind merges by score, marks spaces and falls back on bytes" {
    gguf v.gguf <scored
    [[ $(ids 'aba ab!??') == '8 9 4 7 3 0' ]]
    [[ $(ids '<s>a<x>b' --special) == '1 8 10 4 6' ]]
    [[ $(echo '8 9 4 7 3' | tok -v v.gguf -d --ids) == 'aba ab!' ]]
    fails 1 "past the vocabulary's last, 11" tok -v v.gguf -d --ids <<<12
    (cat scored && number ggml.add_space_prefix 0) | gguf v.gguf
    [[ $(ids 'a a') == '5 8' ]]
}

@test "the byte-level kind cuts words as its pre-tokenizer's name says" {
    with() {
        (cat merged && text ggml.pre "$1") | gguf v.gguf
        ids "$2"
    }
    [[ $(with gpt-2 1112ea) == '0 0 2 3 7' ]]
    [[ $(with smollm 1112ea) == '0 0 0 1 3 7' ]]
    [[ $(with smaug-bpe 1112ea12) == '0 0 0 1 3 7 2' ]]
    [[ $(with llama-bpe 1112ea12) == '0 0 0 1 9 2' ]]
    [[ $(with tekken 12ea) == '0 1 9' ]]
    [[ $(with qwen2 '12e\xcc\x81') == '0 1 5 6' ]]
}

@test "special tokens and the template come along, and chats get the BOS that llama.cpp adds" {
    (cat scored && text chat_template '  {% for m in messages %}{{ m.content }}<end_of_turn>{% endfor %}') |
        gguf v.gguf
    echo '{"prompt": "a", "completion": "b"}' >chats
    [[ $(tok -v v.gguf --chat --ids chats) == '1 8 11 4 6 11' ]]
    yes 'ab ba' | head -n 40 | tr '\n' ' ' | tok -v v.gguf | shard -q --val 0
    train -q --arch llama --layers 1 --width 8 --heads 2 --context 8 --batch 2 --steps 1 shards
    ckpt-convert --to hf run/final.safetensors hub
    [[ $(tr -d ' \n' <hub/generation_config.json) == *'"bos_token_id":1,"eos_token_id":[2,11]'* ]]
    fails 1 'GGUF cannot express this tokenizer: .*byte fallback' ckpt-convert hub out.gguf
}

@test "tokens still match an exported model where <unk> is a control token, as Gemma's is" {
    (sed 3d scored && array ggml.token_type u32 3 3 3 6 1 1 1 1 1 1 4 3 5) | gguf v.gguf
    yes 'ab ba' | head -n 40 | tr '\n' ' ' | tok -v v.gguf | shard -q --val 0
    train -q --arch llama --layers 1 --width 8 --heads 2 --context 8 --batch 2 --steps 1 shards
    ckpt-convert --to hf run/final.safetensors hub
    train -q --init hub --batch 2 --steps 1 -o tuned shards
}

@test "SentencePiece's kind goes out and comes back, unless llama.cpp would give other ids" {
    ckpt-convert --to hf "$BATS_TEST_DIRNAME/../stored/2/tokenizer/model.safetensors" hub
    fails 1 'GGUF cannot express this tokenizer: .*mark its spaces' ckpt-convert hub out.gguf
    sed -i 's/"type": "NFC"/"type": "Sequence", "normalizers": []/' hub/tokenizer.json
    fails 1 'GGUF cannot express this tokenizer: .*rstrip' ckpt-convert hub out.gguf
    sed -i 's/"rstrip": true/"rstrip": false/' hub/tokenizer.json
    ckpt-convert hub out.gguf
    cmp <(tok -v out.gguf </dev/null) <(tok -v hub </dev/null)
    sed -i '/"t he",/d' hub/tokenizer.json
    fails 1 'GGUF cannot express this tokenizer: its merges' ckpt-convert hub out.gguf
}

@test "a GGUF file whose tokenizer cannot be used is named, with the cause" {
    refused() {
        gguf v.gguf
        fails 1 "^tok: v.gguf: .*$1" tok -v v.gguf /dev/null
    }
    refused 'has no tokenizer' </dev/null
    (sed 1d merged && text ggml.model bert) | refused "kind 'bert' is not implemented"
    (cat merged && text ggml.pre falcon) | refused "pre-tokenizer 'falcon' .* not implemented"
    (sed '$d' merged && text ggml.pre gpt-2) | refused "merges' is missing"
    (sed '$d' scored && array ggml.scores u32 0) | refused "scores' has 1 numbers, but there are 13"
    (cat scored && number ggml.add_eos_token 1) | refused "add_eos_token' is not implemented"
    gguf whole <scored
    head -c 200 whole >v.gguf
    fails 1 '^tok: v.gguf: truncated' tok -v v.gguf /dev/null
}
