#!/usr/bin/env bats
# train: what a run costs, in memory and in time.

load train

# megabytes ARGUMENT...: what train says that it needs.
megabytes() {
    train --print-config --device cpu --threads 1 "$@" | sed -nE 's/^# memory: ([0-9]+) MB.*/\1/p'
}

@test "--recompute gives the same run, even if it is added on resuming" {
    for arch in gpt2 llama; do
        flags=(--arch "$arch" --layers 3 --dropout 0.2 --accumulate 2 --steps 4 --force shards)
        tiny "${flags[@]}" -o kept
        tiny "${flags[@]}" --recompute -o again
        same_run kept again
    done
    tiny "${flags[@]}" --stop-after 2 -o changed
    train -q --resume --recompute -o changed
    same_run kept changed
}

@test "--recompute gives the same encoder-decoder" {
    prose 2000 | fold -w 14 | grep '[a-z]' >lines
    tok --pairs lines <(rev lines) | shard -q -o pairs
    tiny --layers 3 --context 32 --dropout 0.2 --steps 3 -o kept pairs
    tiny --layers 3 --context 32 --dropout 0.2 --steps 3 --recompute -o again pairs
    same_run kept again
}

@test "--recompute takes a third of a deep model's memory, or less" {
    flags=(--layers 16 --width 64 --context 128 --batch 64 shards)
    (($(megabytes --recompute "${flags[@]}") * 3 < $(megabytes "${flags[@]}")))
}

# Writes `chat`: short conversations, and five of about 800 tokens.
uneven_chats() {
    for i in {1..15}; do
        conversation "q$i" "a$i"
        ((i % 3)) || conversation "$(printf '%0400d' "$i")" "$(printf '%0400d' "$i")"
    done | tok --chat | shard -q --val 0 -o chat
}

@test "long conversations do not make a batch's memory grow with its size" {
    uneven_chats
    flags=(--layers 4 --width 128 chat)
    small=$(megabytes --batch 4 "${flags[@]}")
    (($(megabytes --batch 64 "${flags[@]}") <= small + 1))
    (($(megabytes --batch 64 --accumulate 1 "${flags[@]}") > 10 * small))
    [[ $(setting accumulate --batch 2 "${flags[@]}") == 1 ]]
}

@test "a batch that is divided as needed has the loss and gradient of the whole, and resumes" {
    uneven_chats
    flags=(--context 896 --batch 20 --steps 2 --dropout 0.2 --precision fp32 --threads 1 chat)
    tiny "${flags[@]}" --accumulate 1 -o whole
    tiny "${flags[@]}" -o divided
    (($(column tokens divided | head -n 1) > 2 * 2048))
    for name in tokens loss grad_norm; do
        near "$(column $name whole | tail -n 1)" "$(column $name divided | tail -n 1)" 1e-4
    done
    tiny "${flags[@]}" --stop-after 1
    fails 2 'has accumulate = 0' train --resume --accumulate 1
    train -q --resume --threads 1
    same_run divided run
}

@test "memory for each token is the same from a context of 256 to 4096" {
    flags=(--arch llama --layers 4 --width 128 --batch-tokens 16384 shards)
    short=$(megabytes --context 256 "${flags[@]}")
    long=$(megabytes --context 4096 "${flags[@]}")
    ((short > 100 && long * 100 <= short * 102))
}

# Two heads' scores at this context would be 134 MB.
@test "a context of 4096 trains in the address space that 256 does" {
    [[ ! $SANITIZE ]] || skip 'the sanitizers need all the address space'
    for context in 256 4096; do
        (
            ulimit -v 100000
            train -q --device cpu --threads 1 --layers 1 --width 16 --heads 2 --context "$context" \
                --batch-tokens 4096 --steps 1 --eval-every 0 -o "$context" shards
        )
    done
}

@test "under any limit on address space, --force either trains or refuses with the old run whole" {
    [[ ! $SANITIZE ]] || skip 'the sanitizers need all the address space'
    flags=(-q --force --device cpu --threads 2 --layers 1 --width 128 --context 64 --batch 48
        --steps 1 --eval-tokens 64 shards)
    train "${flags[@]}"
    cp -r run old
    limit=$(($(megabytes "${flags[@]}") * 1000 + 10000)) refusals=0
    until (ulimit -v "$limit" && train "${flags[@]}" 2>error); do
        grep -qE 'too little memory: this run needs [0-9]+ MB' error
        diff -r old run
        ((++refusals < 50 && (limit += 4000)))
    done
    ((refusals > 0))
}

@test "a run that cannot fit is advised only of what it has not tried" {
    [[ ! $SANITIZE ]] || skip 'the sanitizers need all the address space'
    flags=(--device cpu --threads 1 --layers 2 --width 512 --context 4096 --steps 1 shards)
    ulimit -v 250000
    fails 1 '; add --recompute, or use a smaller --context$' train --batch 1 "${flags[@]}"
    fails 1 '; use a smaller --context or model$' train --batch 1 --recompute "${flags[@]}"
    fails 1 '--accumulate, or use a smaller --batch$' train --batch 2 --recompute "${flags[@]}"
}

@test "a model that is certain of its data has almost no gradient left" {
    printf 'ab%.0s' {1..2000} | tok | shard -q -o repeated
    train -q --device cpu --precision fp32 --threads 1 --layers 1 --width 32 --context 8 --batch 4 \
        --steps 300 --optimizer adamw --lr 0.05 --beta2 0.9 --weight-decay 0 --eval-every 0 repeated
    column grad_norm run | tail -n 20 | awk '$1 > 1e-9 { exit 1 }'
}

@test "--profile counts each operation's calls, and changes no result" {
    flags=(--arch llama --optimizer muon --layers 2 --steps 3 --eval-every 0 shards)
    tiny "${flags[@]}" -o plain
    tiny "${flags[@]}" --profile 2>table
    same_run plain run
    # Each step has two blocks of four linear layers.
    grep -qE '^linear_backward +24 ' table
    grep -qE '^attention +6 ' table
    grep -qE '^muon +3 ' table
    awk 'NR > 1 { sum += $4 } END { exit !(sum > 99 && sum < 101) }' table
}
