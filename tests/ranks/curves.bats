#!/usr/bin/env bats
# However many processes share a run, it is the same run.

load ranks

# follows_one ARGUMENT...: with 1, 2 and 3 processes, at both stages.
follows_one() {
    job 0 alone --force --steps 20 "$@"
    for processes in 1 2 3; do
        for zero in 0 1; do
            job "$processes" shared --force --steps 20 --zero "$zero" "$@"
            same_curve alone shared
        done
    done
}

# resumes_with_any ARGUMENT...
resumes_with_any() {
    job 0 alone --force --steps 20 "$@"
    job 2 saved --force --steps 20 --stop-after 9 "$@"
    for processes in 0 1 3; do
        cp -r saved "resumed-$processes"
        job "$processes" "resumed-$processes" --resume "$@"
        same_curve alone "resumed-$processes"
    done
}

@test "the comparison of curves notices another seed, and a missing step" {
    job 0 first --steps 20 shards
    job 0 second --steps 20 --seed 2 shards
    job 0 short --steps 20 --stop-after 19 shards
    run ! same_curve first second
    run ! same_curve first short
}

@test "a decoder with a tied head" {
    follows_one --arch gpt2 shards
}

@test "a decoder with value and n-gram embeddings" {
    job 0 alone --steps 20 --arch speedrun shards
    job 3 shared --steps 20 --arch speedrun shards
    same_curve alone shared
}

@test "a decoder with a head of its own, in uneven parts, under SGD" {
    follows_one --arch quadtrix --accumulate 5 --optimizer sgd --lr 0.5 shards
}

@test "conversations, whose targets are counted over all processes" {
    for i in {1..30}; do conversation "q$i" "$(prose $((i % 7 + 1)))"; done | tok --chat | shard -q -o chats
    job 0 alone --steps 20 --arch llama --width 24 --context 32 chats
    job 3 shared --steps 20 --arch llama --width 24 --context 32 chats
    same_curve alone shared
}

@test "a batch and a validation too small to go round" {
    job 0 alone --steps 20 --batch 2 --eval-tokens 16 shards
    for zero in 0 1; do
        run -0 job 3 shared --force --steps 20 --batch 2 --eval-tokens 16 --zero "$zero" shards
        [[ $output == *'a batch of 2 leaves some of the 3 processes idle'* ]]
        same_curve alone shared
    done
}

# At a rate of 0 the model stays the same, so an epoch's mean loss is that of the whole text.
@test "two processes read each window once: 24 of them, or 7 batches of 3" {
    for windows in 24 21; do
        prose $((windows * 16 + 1)) | tok | shard -q --val 0 -o few
        job 2 run --force --epochs 1 --batch 3 --lr 0 --dropout 0 --weight-init unit few
        [[ $(tail -1 run/log.tsv | cut -f 1,2) == $((windows / 3))$'\t'$((windows * 16)) ]]
        near "$(column loss run | awk '{ sum += $1 } END { printf "%.7f", sum / NR }')" \
            "$(ckpt-eval --precision fp32 run/final.safetensors few | sed -n 's/^loss\t//p')" 2e-5
    done
}

@test "a save of two processes goes on with one or three" {
    resumes_with_any shards
}

@test "stopping and resuming with as many processes changes no byte" {
    job 3 straight --steps 20 --save-every 5 --keep 2 shards
    job 3 stopped --steps 20 --save-every 5 --keep 2 --stop-after 7 shards
    job 3 stopped --resume
    same_run straight stopped
    [[ $(job 2 stopped --resume) == stopped/best.safetensors ]]
    same_run straight stopped
}

# Without clipping no norm is used, and a sum of two is the same in either order.
@test "the two stages save the same bytes, in fp32 and in bf16" {
    for precision in fp32 bf16; do
        job 2 common --force --steps 20 --clip 0 --precision "$precision" --zero 0 shards
        job 2 shared --force --steps 20 --clip 0 --precision "$precision" --zero 1 shards
        cmp common/last.safetensors shared/last.safetensors
    done
}

@test "a model of many messages a bucket" {
    local options=(--layers 1 --width 768 --heads 12 --context 2 --batch 2 --steps 3 --lr 1e-4 --eval-every 0 shards)
    job 0 alone "${options[@]}"
    job 2 shared "${options[@]}"
    same_curve alone shared
}

@test "fine-tuning, and a stream on stdin" {
    job 0 base --steps 5 shards
    job 0 alone --steps 20 --init base/final.safetensors shards
    shard --cat shards | job 2 shared --steps 20 --init base/final.safetensors -
    same_curve alone shared
}

# Pairs of unlike lengths, so that batches under a budget of tokens differ in size.
make_pairs() {
    prose 1500 | tr -d '\n' | fold -s -w 14 | sed -E '1~3s/ .*//' >source
    tr '[:lower:]' '[:upper:]' <source >target
    tok --pairs source target | shard -q -o pairs
}

@test "the encoder-decoder" {
    make_pairs
    follows_one --arch encdec pairs
    resumes_with_any --arch encdec pairs
}

@test "the encoder-decoder with one table of tokens, in batches of any size from 2 pairs" {
    make_pairs
    JOB=("${JOB[@]/--batch/--batch-tokens}")
    follows_one --arch encdec --tie --batch-tokens 40 pairs
}

@test "Muon, whose matrices are assigned whole" {
    follows_one --optimizer muon shards
    resumes_with_any --optimizer muon shards
}

@test "blocks that are run again send each gradient once, when it is final" {
    job 0 alone --steps 20 shards
    job 2 shared --steps 20 --recompute --profile shards
    same_curve alone shared
}
