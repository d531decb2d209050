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
