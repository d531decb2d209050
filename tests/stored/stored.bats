#!/usr/bin/env bats
# Each stored version of each format. The losses are those that the version which wrote the files gave.

load ../tools/helpers

setup() {
    cp -r "$BATS_TEST_DIRNAME"/1/* "$BATS_TEST_TMPDIR"
    cd "$BATS_TEST_TMPDIR" || return
}

loss() {
    ckpt-eval --precision fp32 "$@" | sed -n 's/^loss\t//p'
}

@test "streams decode, with their roles" {
    tok -d <text.tok | cmp - text
    tok -d <pairs.tok | cmp - <(paste source target)
    tok -d <chats.tok | cmp - <(tok --chat chats.jsonl | tok -d)
    [[ $(loss run/best.safetensors text.tok) == "$(loss run/best.safetensors text)" ]]
}

@test "shard directories are sound, and hold what their streams do" {
    for name in text pairs chats; do
        shard --check $name.shards
        shard --cat $name.shards | cmp - <(shard -q -o again <$name.tok | xargs shard --cat)
    done
}

@test "the tokenizer gives the stored ids, from its file and from a checkpoint" {
    for vocabulary in tokenizer.json run/best.safetensors; do
        tok -v $vocabulary --ids text | cmp - ids
    done
}

@test "checkpoints of each type compute what they did" {
    near "$(loss run/best.safetensors text.shards)" 5.674688 1e-4
    near "$(loss gpt2-q8.safetensors text)" 2.952658 1e-3
    near "$(loss encdec-bf16.safetensors pairs.tok)" 4.080610 1e-4
}

resumes_along_curve() {
    train -q --resume
    paste <(cut -f 1,6,8 run/log.tsv) curve.tsv | awk -F'\t' '
        function far(a, b) { return a - b > 1e-3 || b - a > 1e-3 }
        NR > 1 && ($1 != $4 || far($2, $5) || far($3, $6)) { failed = 1 }
        END { exit failed || NR != 9 }'
}

@test "a stopped run goes on along its curve" {
    resumes_along_curve
}

@test "a run that began without its tokenizer's BOS goes on without it" {
    cp -r "$BATS_TEST_DIRNAME"/1-special-tokens . && cd 1-special-tokens
    resumes_along_curve
}

# Picking the rows that have a target, or dividing the batch, would change the rounding.
@test "a stopped run on conversations keeps its whole batches, and classifies every token" {
    cp -r "$BATS_TEST_DIRNAME"/1-chat/run old
    train -q --resume --device cpu --profile -o old 2>table
    grep -qE '^classifier +1 ' table
    [[ $(<table) != *copy_rows* ]]
    grep -qx 'accumulate = 1' old/config
    train -q -c old/config --profile -o new 2>table
    grep -q '^copy_rows' table
}

@test "a run's config is read" {
    train -q -c run/config -o again
    [[ $(cut -f 1 again/log.tsv | tail -1) == 8 ]]
}

@test "an adapter, version 2 of the checkpoint, finds its base and computes what it did" {
    near "$(loss "$BATS_TEST_DIRNAME/2/lora/adapter.safetensors" text)" 2.820153 1e-3
}

@test "preferences, version 2 of the stream and the shards, keep their pairs and roles" {
    local stored=$BATS_TEST_DIRNAME/2/preferences
    tok -d <"$stored/records.tok" | cmp - <(tok --preferences "$stored/records.jsonl" | tok -d)
    shard --check "$stored/shards"
    shard --cat "$stored/shards" | cmp - "$stored/records.tok"
    shard --info "$stored/shards" | grep -x $'val_documents\t2'
}

@test "Muon's state, in version 2 of the checkpoint, goes on along the same curve" {
    cp "$BATS_TEST_DIRNAME"/2/muon/last.safetensors run
    grep -aq '"lmpipe.version": *"2"' run/last.safetensors
    resumes_along_curve
    grep -aq first_moment.blocks.0.qkv.weight run/last.safetensors
    grep -aq second_moment.tokens.weight run/last.safetensors
    run ! grep -aq second_moment.blocks.0.qkv.weight run/last.safetensors
}

@test "a speedrun model finds its n-grams' rows, and computes what it did" {
    near "$(loss "$BATS_TEST_DIRNAME/2/speedrun/model.safetensors" text)" 1.091604 1e-4
}
