#!/usr/bin/env bats
# A tokenizer's special tokens, through training, inference and conversion.

load train

TEMPLATE='{% for m in messages %}{{ m.role[0] }}:{{ m.content }}{{ eos_token }}{% endfor %}'
TEMPLATE+='{% if add_generation_prompt %}a:{% endif %}'

# A model of bytes in the folder `plain`, and in `begins` with <|im_start|>, 257, as its BOS.
setup_file() {
    cd "$BATS_FILE_TMPDIR" || return
    prose 3000 | tok | shard -q
    train -q --arch llama --layers 1 --width 32 --context 16 --batch 4 --steps 2 shards
    ckpt-convert --to hf run/final.safetensors plain
    cp -r plain begins
    local single='[{"SpecialToken": {"id": "<|im_start|>"}}, {"Sequence": {"id": "A"}}]'
    sed -i "/post_processor/s/null/{\"type\": \"TemplateProcessing\", \"single\": $single}/" \
        begins/tokenizer.json
}

setup() {
    cd "$BATS_TEST_TMPDIR" && cp -r "$BATS_FILE_TMPDIR"/{plain,begins,shards} .
}

# The log probability and the text of each token that --per-token prints.
rounded() {
    awk -F'\t' '{ printf "%.3f %s\n", $3, $4 }'
}

loss_of() {
    ckpt-eval --precision fp32 "$@" | sed -n 's/^loss.//p'
}

@test "training gives the model BOS where inference does, though tok writes none" {
    yes 'Zebras run.' | head -n 200 >text
    [[ $(printf Z | tok -v begins --ids) == 90 ]]
    tok -v begins --split line text | shard -q -o zebras
    tiny --steps 150 --lr 0.02 --precision fp32 zebras
    [[ $(sample -t 0 -p '' run/final.safetensors) == 'Zebras run.' ]]
    near "$(printf Z | loss_of run/final.safetensors)" 0 0.05
    near "$(loss_of run/final.safetensors zebras)" "$(column val_loss run | tail -n 1)" 1e-5
}

@test "every document and every window is scored after BOS" {
    ckpt-convert begins model
    ckpt-convert plain without
    by_hand() {
        printf %s "$1" | tok --special | ckpt-eval without --per-token | rounded
    }
    printf 'ab\ncd\n' | tok --split line | ckpt-eval model --per-token | rounded >scores
    diff <(sed 3d scores) <(by_hand '<|im_start|>ab<|im_start|>cd' | sed 3d)
    diff <(sed -n 3p scores) <(by_hand '<|im_start|>ab<|endoftext|>' | sed -n 3p)
    printf abcdefghijklmnopqrst | ckpt-eval model --per-token | rounded >scores
    diff scores <(by_hand '<|im_start|>abcdefghijklmnop' && by_hand '<|im_start|>pqrst' | sed 1d)
}

@test "a run with BOS resumes with it" {
    prose 3000 | tok -v begins | shard -q -o data
    tiny --steps 6 -o whole data
    tiny --steps 6 --stop-after 3 -o parts data
    train -q --resume -o parts data
    same_run whole parts
}

@test "train --init on data cut with the bare tokenizer.json keeps the template and stop tokens" {
    printf '{"eos_token": "<|im_end|>", "chat_template": "%s"}' "$TEMPLATE" >plain/tokenizer_config.json
    echo '{"eos_token_id": [258, 10]}' >plain/generation_config.json
    ckpt-convert plain base
    mkdir bare && cp plain/tokenizer.json bare
    prose 3000 | tok -v bare/tokenizer.json | shard -q -o data
    train -q --init base --steps 1 --batch 2 data
    cmp <(tok -v base </dev/null) <(tok -v run/final.safetensors </dev/null)
    [[ $(echo '{"prompt": "a", "completion": "b"}' | tok -v run/final.safetensors --chat --ids) == \
        '117 58 97 258 97 58 98 258' ]]
}

@test "a model that is fine-tuned with another template takes that one" {
    printf '{"eos_token": "<|im_end|>", "chat_template": "x%s"}' "$TEMPLATE" >plain/tokenizer_config.json
    ckpt-convert plain base
    echo "y$TEMPLATE" >other.jinja
    echo '{"prompt": "a", "completion": "b"}' >chats
    tok -v base --chat --template other.jinja chats | shard -q --val 0 -o data
    train -q --init base --steps 1 --batch 1 data
    [[ $(tok -v run/final.safetensors --chat --ids chats) == '121 117 58 97 258 97 58 98 258' ]]
}

# carried VOCAB: a checksum of the tokenizer that it puts in a stream.
carried() {
    tok -v "$1" </dev/null | cksum
}

# exported FOLDER FILE: that file of the folder's export, without white space.
exported() {
    rm -rf out
    ckpt-convert --to hf "$1" out >/dev/null
    tr -d ' \n' <"out/$2"
}

@test "generation stops at each eos_token_id of either config, and exports keep them all" {
    yes 'ab,cd' | head -n 200 | tok | shard -q -o data
    tiny --arch llama --steps 60 --lr 0.02 data
    for file in config generation_config; do
        ckpt-convert --to hf run/final.safetensors "$file"
        [[ $(ckpt-convert "$file" model >/dev/null && sample -t 0 -n 4 -p a model) == b,cd ]]
        sed -i 's/"eos_token_id": \[/&44, 35, 36, /' "$file/$file.json"
        ckpt-convert "$file" model
        [[ $(sample -t 0 -n 4 -p a model) == b ]]
        [[ $(exported model generation_config.json) == *'[256,258,44,35,36]'* ]]
        ckpt-convert model model.gguf
        [[ $(carried model.gguf) == "$(carried model)" ]]
    done
}

@test "a stop token may be written as 44.0, and is refused as text" {
    echo '{"eos_token_id": [256, 44.0]}' >plain/generation_config.json
    [[ $(exported plain generation_config.json) == *'[256,258,44]'* ]]
    echo '{"eos_token_id": "44"}' >plain/generation_config.json
    fails 1 "'eos_token_id' .* is not a number" tok -v plain /dev/null
}

@test "a named token is special, whether it is plain or only in added_tokens_decoder" {
    rm plain/{config,generation_config}.json
    echo '{"eos_token": "<eos>", "bos_token": "~", "added_tokens_decoder":
        {"259": {"content": "<eos>", "special": false}, "260": {"content": "<x>"}}}' \
        >plain/tokenizer_config.json
    [[ $(printf '<eos><x>~' | tok -v plain --special --ids) == '259 260 126' ]]
    [[ $(printf '<eos><x>' | tok -v plain --ids) == '60 101 111 115 62 260' ]]
    prose 3000 | tok -v plain | shard -q -o data
    tiny --arch llama --steps 1 data
    [[ $(exported run/final.safetensors tokenizer_config.json) == *'"bos_token":"~","eos_token":"<eos>"'* ]]
}

@test "pad_token, bos_token and model_max_length survive each conversion and fine-tuning" {
    echo '{"bos_token": "<|im_start|>", "eos_token": "<|im_end|>", "pad_token": "<|im_end|>",
        "unk_token": "<|endoftext|>", "model_max_length": 8192}' >plain/tokenizer_config.json
    local names='"bos_token":"<|im_start|>","eos_token":"<|im_end|>","pad_token":"<|im_end|>",'
    [[ $(exported plain tokenizer_config.json) == *"$names"*'"model_max_length":8192'* ]]
    grep -q '"bos_token_id": 257' out/generation_config.json
    ckpt-convert out model
    ckpt-convert model model.gguf
    train -q --init model --steps 1 --batch 2 shards
    for copy in out model model.gguf run/final.safetensors; do
        [[ $(carried $copy) == "$(carried plain)" ]]
    done
}

@test "the built-in chat formats begin with BOS where texts do" {
    echo '{"prompt": "a", "completion": "b"}' >chats
    for format in chatml transcript; do
        [[ $(tok -v begins --chat --template $format --ids chats) == \
            "257 $(tok -v plain --chat --template $format --ids chats)" ]]
    done
}

@test "a template without BOS is left so, and its GGUF file tells llama.cpp to add none" {
    adds_bos() {
        ckpt-convert begins model.gguf >/dev/null
        [[ $(carried model.gguf) == "$(carried begins)" ]]
        LC_ALL=C grep -qaP 'ggml\.add_bos_token\x07\0\0\0\x01' model.gguf
    }
    adds_bos
    printf '{"chat_template": "%s"}' "{{ bos_token }}$TEMPLATE" >begins/tokenizer_config.json
    adds_bos
    printf '{"chat_template": "%s"}' "$TEMPLATE" >begins/tokenizer_config.json
    run -1 adds_bos
    [[ $(carried model.gguf) == "$(carried begins)" ]]
    [[ $(echo '{"prompt": "a", "completion": "b"}' | tok -v model.gguf --chat --ids) == 117\ * ]]
}

@test "add_bos_token counts for nothing beside a tokenizer.json, as in transformers" {
    echo '{"bos_token": "<|im_start|>", "add_bos_token": true}' >plain/tokenizer_config.json
    [[ $(exported plain tokenizer.json) == *'"post_processor":null'* ]]
    echo '{"bos_token": "<|im_start|>", "add_bos_token": false}' >begins/tokenizer_config.json
    [[ $(exported begins tokenizer.json) == *'"post_processor":{"type":"TemplateProcessing"'* ]]
}

@test "an added token that is spelled as a byte leaves that byte its token" {
    sed -i 's/"added_tokens": \[/&{"id": 228, "content": "ä", "normalized": true},/' plain/tokenizer.json
    [[ $(printf '中ä' | tok -v plain --unknown error --ids) == '228 184 173 228' ]]
}

@test "a Llama config's sliding_window, is_causal and auto_map are refused by name" {
    for setting in '"sliding_window": 4' '"is_causal": false' '"auto_map": {"AutoModel": "m.M"}'; do
        sed "1a $setting," "$BATS_FILE_TMPDIR/plain/config.json" >plain/config.json
        fails 1 "$(cut -d'"' -f2 <<<"$setting")" ckpt-convert plain model
    done
}

@test "a tokenizer is stored as version 1 unless it needs more" {
    version_of() {
        tok -v "$1" </dev/null | LC_ALL=C grep -aoP 'lmpVOCAB\K.' | od -An -tu1 -N1 | tr -d ' '
    }
    ckpt-convert begins model.gguf
    [[ $(version_of plain)$(version_of begins)$(version_of model.gguf) == 111 ]]
    echo '{"pad_token": "<|im_end|>"}' >plain/tokenizer_config.json
    [[ $(version_of plain) == 2 ]]
}
