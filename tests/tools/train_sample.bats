#!/usr/bin/env bats
# train --sample.

load train

# samples ARGUMENT...: of a tiny run in `run`, a line each.
samples() {
    train "${TINY[@]:1}" --threads 1 --precision fp32 "$@" 2>&1 | sed -n 's/^train: step .*: sample: //p'
}

@test "a sample is the greedy continuation, and changes nothing in the run" {
    set -- --steps 30 --eval-every 10 --dropout 0.1 shards
    samples --sample 'the king' "$@" >shown
    (($(wc -l <shown) == 3))
    [[ $(sample -q run/final.safetensors --precision fp32 -t 0 -n 64 -p 'the king') == "$(printf %b "$(tail -1 shown)")" ]]
    samples -o plain "$@"
    same_run run plain
    cmp {run,plain}/config
}

@test "a run that never validates shows one sample, at its end" {
    [[ $(samples --steps 3 --eval-every 0 --sample the shards | wc -l) == 1 ]]
}

@test "on conversations it is a reply, from step 0 of a fine-tune on" {
    for _ in {1..10}; do conversation Hi Hello.; done | tok --chat | shard -q -o chats
    tiny --context 48 --steps 1 -o base shards
    samples --context 48 --init base/final.safetensors --lr 0.03 --steps 80 --eval-every 40 --sample Hi chats >shown
    [[ $(wc -l <shown) == 3 && $(tail -1 shown) == Hello. ]]
}

@test "a prompt that cannot be encoded gives a warning, and the run finishes" {
    prose 2000 >text
    tok --train chars text >vocab.json
    tok -v vocab.json text | tiny --steps 2 --sample '#' - 2>&1 | grep 'warning: --sample: '
    [[ -f run/final.safetensors ]]
}
