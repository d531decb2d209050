#!/usr/bin/env bats
# A step whose sizes do not fit in 31 bits.

load ../tools/train

@test "a batch of 48 x 1024 x 50,257 logits has the loss and the gradient of its parts" {
    seq 2 50255 | sed 's/.*/{"id": &, "content": "<&>"}/' | paste -sd , >added
    echo '{"pre_tokenizer": {"type": "ByteLevel"}, "model": {"merges": [], "vocab": {"a": 0, "b": 1}},' \
        '"added_tokens": ['"$(<added)"', {"id": 50256, "content": "<|endoftext|>"}]}' >tokenizer.json
    seq 50255 -1 1000 | sed 's/.*/<&>/' | tr -d '\n' | tok -v tokenizer.json | shard -q --val 0 -o wide
    for parts in 1 2; do
        train -o $parts --device cpu --precision fp32 --layers 1 --width 4 --heads 1 --context 1024 \
            --batch 48 --accumulate $parts --steps 1 wide 2>said
        grep -q 'vocabulary 50257' said
    done
    for name in loss grad_norm; do
        near "$(column $name 1)" "$(column $name 2)" 2e-5
    done
}
