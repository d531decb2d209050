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
