#!/usr/bin/env bats
# Stored tokenizers. 1-special-tokens is what the first release made of a folder whose tokenizer
# adds BOS and names tokens that it did not read. 2/tokenizer has version 2; its ids are those of
# Hugging Face's tokenizers.

load ../tools/helpers

copy() {
    cp -r "$BATS_TEST_DIRNAME/$1"/* .
}

@test "old shards match their model when it is imported again, from a folder or from GGUF" {
    copy 1-special-tokens
    shard --cat shards | tok -d | tok -v folder | shard -q -o new
    train -q --arch llama --layers 1 --width 8 --heads 2 --context 8 --batch 2 --steps 1 -o base new
    ckpt-convert --to hf base/final.safetensors hub
    cp folder/* hub
    ckpt-convert hub model
    ckpt-convert hub model.gguf
    [[ $(printf '<pad>' | tok -v model --special --ids | wc -w) == 1 ]]
    for copy in hub model model.gguf; do
        ckpt-eval $copy shards | grep '^loss'
    done
    train -q --init model --steps 1 --batch 2 -o tuned shards
    cmp <(tok -v tuned/final.safetensors </dev/null) <(tok -v model </dev/null)
    cmp <(tok -v model.gguf </dev/null) <(tok -v model </dev/null)
}

@test "version 2 gives the stored ids, text and loss" {
    copy 2/tokenizer
    tok -v model.safetensors --special --ids text | cmp - ids
    [[ $(tok -d text.tok) == $'the caf\xc3\xa9 there<end>the \xe6\x97\xa5' ]]
    near "$(ckpt-eval --precision fp32 model.safetensors text.tok | sed -n 's/^loss\t//p')" 5.723655 1e-4
}

@test "version 2 keeps its names and stop tokens" {
    copy 2/tokenizer
    ckpt-convert --to hf model.safetensors hub
    [[ $(tr -d ' \n' <hub/generation_config.json) == *'"bos_token_id":1,"eos_token_id":[2,3],"pad_token_id":0}' ]]
    grep -q '"model_max_length": 99' hub/tokenizer_config.json
    cmp <(tok -v hub </dev/null) <(tok -v model.safetensors </dev/null)
}
