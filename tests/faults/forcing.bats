#!/usr/bin/env bats
# train --force is killed before each of its changes to a file, and then each of them fails in
# turn. Whatever is left has weights that load, and resumes to the old run or to the new.

load ../tools/train

COMMON=("${TINY[@]}" --threads 1 --keep 2 --eval-tokens 32)
NEW=("${COMMON[@]}" --seed 2 --steps 3 --save-every 2 --eval-every 0 --force -)

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    prose 700 | tok >old-stream
    prose 600 | tok >new-stream
    train "${COMMON[@]}" --steps 4 --save-every 1 - <old-stream
    train -q --resume --steps 5
    mv run old
    train "${NEW[@]}" <new-stream
    mv run new
    outcomes=
}

teardown() {
    [[ ! -e last-run ]] || cat last-run
}

# disturb kill|fail NUMBER: replaces the old run, and sets `status`. Fails if nothing disturbed it.
disturb() {
    rm -rf run disturbed
    cp -r old run
    status=0
    ON_CHANGE=$1 FAIL_AT=$2 FAILED_MARK=disturbed LD_PRELOAD="$BUILD/tests/failing.so" \
        train "${NEW[@]}" <new-stream >/dev/null 2>said || status=$?
    echo "$1 at $2: status $status: $(<said)" >last-run
    [[ -e disturbed ]]
}

# Adds o or n to `outcomes`, for the old run or the new.
judge_remains() {
    ckpt-eval -q --threads 1 run/best.safetensors - <<<'the king' >/dev/null
    train -q --resume --threads 1 >/dev/null 2>&1
    if cmp -s old/last.safetensors run/last.safetensors; then
        outcomes+=o
        same_run old run
        diff -r old/finished run/finished
        diff -r old/spool run/spool
    else
        outcomes+=n
        cmp new/last.safetensors run/last.safetensors
        cmp new/final.safetensors run/final.safetensors
        diff -r new/spool run/spool
        [[ ! -e run/finished/step-00000004.safetensors && ! -e run/step-00000005.safetensors ]]
        [[ ! -e run/pending/best.safetensors ]]
    fi
}

@test "a kill at any change to a file leaves the old run, and from one change on, the new" {
    for ((at = 1; ; at++)); do
        disturb kill "$at" || break
        ((status == 137))
        judge_remains
    done
    ((status == 0))
    [[ $outcomes =~ ^o{10,}n{10,}$ ]]
}

@test "a failed write leaves the old run or the new, and is reported" {
    for ((at = 1; ; at++)); do
        disturb fail "$at" || break
        ((status == 0)) || grep -qi '^train: .*space' said
        ((status <= 1))
        judge_remains
    done
    ((status == 0))
    [[ $outcomes == *o*n* ]]
}
