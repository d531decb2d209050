#!/usr/bin/env bats
# Tools that share a machine, or cannot have the threads that they ask for.

load train

@test "two runs at once on one core give the bytes of one thread" {
    core=$(taskset -pc $$ | grep -oE '[0-9]+$')
    flags=("${TINY[@]}" --width 64 --batch 16 --steps 20 shards)
    train "${flags[@]}" --threads 1 -o alone
    taskset -c "$core" train "${flags[@]}" --threads 2 -o first &
    taskset -c "$core" train "${flags[@]}" --threads 4 -o second
    wait $!
    same_run alone first
    same_run alone second
}

@test "sample piped into ckpt-eval gives the scores of one thread" {
    model=$(tiny --width 64 --context 64 --steps 5 shards)
    prose 400 | fold -w 20 >prompts
    for threads in 1 3; do
        sample -q --lines --seed 1 -n 20 --threads $threads "$model" <prompts |
            ckpt-eval -q --lines --threads $threads "$model" >$threads.scores
    done
    [[ -s 1.scores ]]
    cmp 1.scores 3.scores
}

@test "slots that are sampled in parallel draw the tokens of one thread" {
    model=$(tiny --width 64 --context 64 --steps 5 shards)
    prose 800 | fold -w 20 >prompts
    for threads in 1 2 5; do
        sample -q --lines --seed 1 -n 20 --top-p 0.9 --repeat-penalty 1.2 --threads $threads \
            "$model" <prompts >$threads.text
    done
    [[ $(sort -u 1.text | wc -l) -gt 32 ]]
    cmp 1.text 2.text
    cmp 1.text 5.text
}

@test "under a limit on address space, tools go on with fewer threads" {
    [[ ! $SANITIZE ]] || skip 'the sanitizers need all the address space'
    prose 400000 >text
    tok --threads 1 text >expected
    tiny --steps 2 --weight-init unit --threads 1 -o one shards
    ulimit -v 200000
    tok --threads 32 text | cmp - expected
    tiny --steps 2 --weight-init unit --threads 1024 -o many shards
    same_run one many
}

@test "a closed pipe ends tok quietly, whichever thread writes" {
    prose 1000000 >text
    for bytes in 100000 400000 700000 1000000; do
        { tok --threads 4 --ids text 2>errors || echo $? >status; } | head -c $bytes >/dev/null
        [[ $(<status) == 141 && ! -s errors ]]
        rm status
    done
}
