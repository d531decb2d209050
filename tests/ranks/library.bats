#!/usr/bin/env bats
# A C program that trains through tn_trainer makes the run folder that train does.

load ranks

setup() {
    cd "$BATS_TEST_TMPDIR" || return
}

SETTINGS=("${JOB[@]:1}" --steps 6)
user=$BUILD/tests/library-user

made_what_train_did() {
    [[ $(<out) == $'step 3\nstep 6' ]]
    same_run run expected
    cmp run/config expected/config
}

@test "a program stops and resumes a run, and has the files that train has" {
    "$user" "$BATS_FILE_TMPDIR/shards" "${SETTINGS[@]}" >out
    train -q "${SETTINGS[@]}" -o expected "$BATS_FILE_TMPDIR/shards"
    made_what_train_did
}

@test "the same in a locale with a decimal comma" {
    localedef -i de_DE -f ISO-8859-1 ./de_DE 2>/dev/null || skip "the de_DE locale cannot be made"
    [[ $(LOCPATH=$PWD LC_ALL=de_DE locale decimal_point) == , ]]
    env LOCPATH="$PWD" LC_ALL=de_DE "$user" "$BATS_FILE_TMPDIR/shards" "${SETTINGS[@]}" >out
    train -q "${SETTINGS[@]}" -o expected "$BATS_FILE_TMPDIR/shards"
    made_what_train_did
}

@test "the same under mpirun, where one process stops both" {
    prepare
    timeout 100 mpirun -n 2 "$user" shards "${SETTINGS[@]}" >out
    job 2 expected --steps 6 shards
    made_what_train_did
}

@test "under mpirun, a bad setting in one process fails in both" {
    prepare
    run -1 timeout 100 mpirun -n 1 "$user" shards : -n 1 "$user" shards --zero 2
    [[ $(grep -c '^library-user: process 1 on .*zero.*from 0 to 1' <<<"$output") == 2 && ! -e run ]]
}
