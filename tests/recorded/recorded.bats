#!/usr/bin/env bats
# Against the PyTorch reference's recorded results. `make record` writes them again.

load ../tools/helpers

HERE=$BATS_TEST_DIRNAME

agrees_in_logits_and_gradients() {
    "$BUILD/tests/compare" "$HERE/$1.safetensors" "$HERE/$1-answers.safetensors"
}

agrees_in_training() {
    tok -v "$HERE/$1.safetensors" <"$HERE/text" | shard -q --val 0
    train -q -c "$HERE/config" --init "$HERE/$1.safetensors" shards
    tail -n +2 run/log.tsv | cut -f 6 | paste - "$HERE/$1-losses" >losses
    [[ $(wc -l <losses) == 20 ]]
    while read -r ours theirs; do
        near "$ours" "$theirs" 1e-3
    done <losses
}

@test "gpt2 has the reference's logits, gradients, and losses over 20 steps of AdamW" {
    agrees_in_logits_and_gradients gpt2
    agrees_in_training gpt2
}

@test "quadtrix has the reference's logits, gradients, and losses over 20 steps of AdamW" {
    agrees_in_logits_and_gradients quadtrix
    agrees_in_training quadtrix
}

@test "llama has the reference's logits, gradients, and losses over 20 steps of AdamW" {
    agrees_in_logits_and_gradients llama
    agrees_in_training llama
}

@test "encdec has the logits and gradients of PyTorch's own encoder and decoder layers" {
    agrees_in_logits_and_gradients encdec
}

@test "the comparison notices weights that a step has moved" {
    tok -v "$HERE/llama.safetensors" <"$HERE/text" | shard -q --val 0
    train -q -c "$HERE/config" --stop-after 1 --init "$HERE/llama.safetensors" shards
    run -1 "$BUILD/tests/compare" run/last.safetensors "$HERE/llama-answers.safetensors"
    [[ $output == *"logits: off by"*"gradient.blocks.1.qkv.weight: off by"* ]]
}
