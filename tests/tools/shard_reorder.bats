#!/usr/bin/env bats
# shard --shuffle and --dedup. tests/unit/reorder_test.c has the finer points.

load helpers
load dpo

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    mkdir scratch
    export TMPDIR=$PWD/scratch
}

documents() {
    tok -q --split line
}

# lines ARGUMENT...: the documents that shard --cat gives.
lines() {
    shard -q --cat "$@" | tok -d | grep .
}

@test "a shuffle depends on the seed alone, and is the same when writing and with --cat" {
    seq 500 | documents >stream
    shard -q -o plain <stream
    shard -q --shuffle -o first <stream
    shard -q --shuffle --seed 2 -o second <stream
    lines first | sort -n | cmp - <(seq 500)
    [[ $(lines first) != "$(seq 500)" && $(lines first) != "$(lines second)" ]]
    cmp <(shard --cat --shuffle plain) <(shard --cat first)
    cmp <(shard --cat --shuffle --seed 2 plain) <(shard --cat second)
}

@test "duplicates are counted, and none is on both sides of the split" {
    { seq 100 399 && seq 100 449; } | documents >stream
    shard --dedup --shuffle --val 0.5 <stream 2>messages
    grep -x 'shard: dropped 300 of 650 documents as duplicates' messages
    lines shards | sort | cmp - <(seq 100 449)

    shard -q --val 0.5 -o leaky <stream
    lines --dedup leaky | cmp - <(seq 100 449)
    lines --dedup --part val leaky | cmp - <(seq 400 449)
}

@test "a preference moves whole, and is a duplicate only if both sides are" {
    { preferences 30 && preferences 10 && preferences 5 | sed 's/"no /"never /'; } >records
    tok --preferences records | shard --dedup --shuffle 2>messages
    grep -x 'shard: dropped 10 of 45 preferences as duplicates' messages
    sides() { tok -d | grep . | paste - - - - - - - - | sort; }
    cmp <(shard --cat shards | sides) <(tok --preferences records | sides | uniq)
}

@test "options that would have no effect are named" {
    fails 0 'one document, so --shuffle has no effect; tok --split' shard -q --shuffle < <(seq 99 | tok)
    fails 2 '--seed goes only with --shuffle' shard --cat --seed 1 shards
    fails 2 '--dedup does not go with --to' shard --to llmc --dedup shards
}

@test "a failure leaves no file" {
    seq 30000 | documents >stream
    shard -q <stream
    fails 1 'cut short|end marker' shard --shuffle --dedup -o new < <(head -c -30 stream)
    fails 1 '^shard: new: cannot write' with_file_limit 100 shard --dedup -o new <stream
    fails 1 'TMPDIR: .*/scratch: cannot write' with_file_limit 100 shard --cat --shuffle shards >out
    TMPDIR=absent fails 1 'TMPDIR: absent: cannot create a scratch file' shard --cat --dedup shards >out
    [[ $(echo * scratch/*) == 'out scratch shards stream scratch/*' ]]
}

# interrupt SIGNAL PID: sends it once the process has a scratch file, and expects it to end so.
interrupt() {
    local tries status=0
    for ((tries = 0; tries < 6000; tries++)); do
        [[ $(readlink "/proc/$2"/fd/*) != *"$PWD/"*'(deleted)'* ]] || break
        sleep 0.01
    done
    kill -"$1" "$2"
    wait "$2" || status=$?
    ((tries < 6000 && status == 128 + $(kill -l "$1")))
}

@test "a signal leaves no file" {
    seq 60000 | documents >stream
    shard -q <stream
    mkfifo pipe
    exec 7<>pipe
    shard -q --shuffle --dedup -o new <pipe 3>&- &
    head -c -30 stream >&7
    interrupt TERM $!
    for signal in TERM KILL; do
        shard -q --cat --shuffle shards >pipe 3>&- &
        interrupt $signal $!
    done
    [[ $(echo * scratch/*) == 'pipe scratch shards stream scratch/*' ]]
}
