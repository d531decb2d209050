#!/usr/bin/env bats
# Saves that go on while training does: on a slow disk, and with each change to a file failing.
# shellcheck disable=SC2154 # `start` sets `running`
# shellcheck disable=SC2030,SC2031,SC2034,SC2154 # background.bash shares `running` and `stopped`

load ../tools/train
load ../tools/background

OPTIONS=("${TINY[@]}" --threads 1 --eval-tokens 32 --keep 2 --resume shards)

@test "steps go on while the last checkpoint is synced, and a kill leaves the one before" {
    options=("${OPTIONS[@]}" --steps 30 --save-every 20 --eval-every 0)
    train "${options[@]}" -o whole
    train "${options[@]}" --stop-after 1
    HELD_SYNC=run/last.safetensors.partial LD_PRELOAD=$BUILD/tests/failing.so start "${options[@]}"
    await has_rows run 30
    stop KILL
    [[ $(note step run/last.safetensors) == 1 && ! -e run/final.safetensors ]]
    train "${options[@]}"
    same_run whole run
}

@test "the next update waits for a slow save, which so holds the weights of its own step" {
    options=("${OPTIONS[@]}" --steps 6 --save-every 3 --eval-every 3)
    train "${options[@]}" -o whole
    train "${options[@]}" --stop-after 1
    HELD_SYNC=run/best.safetensors.partial LD_PRELOAD=$BUILD/tests/failing.so start "${options[@]}"
    await test -e run/best.safetensors.partial
    sleep 0.2
    [[ $(column step run | xargs) == '1 2' ]]
    touch released
    wait "$running"
    same_run whole run
}

@test "a failure in any of those saves is reported, and the run resumes to the undisturbed one" {
    options=("${OPTIONS[@]}" --steps 4 --save-every 3 --eval-every 2 --keep 0 --optimizer sgd)
    train "${options[@]}" -o whole
    train "${options[@]}" --stop-after 1 -o begun
    for ((at = 1; ; at++)); do
        rm -rf run && cp -r begun run
        status=0
        ON_CHANGE=fail FAIL_AT=$at FAILED_MARK=failed-$at LD_PRELOAD=$BUILD/tests/failing.so \
            train "${options[@]}" >/dev/null 2>said || status=$?
        [[ -e failed-$at ]] || break
        echo "call $at: status $status: $(<said)"
        ((status == 0)) || grep -qi '^train: .*space' said
        [[ $(note step run/last.safetensors) == "$(column step run | tail -n 1)" ]]
        train "${options[@]}" >/dev/null
        for name in best last final; do
            cmp {whole,run}/$name.safetensors
        done
        diff <(cut -f 1,2,5- whole/log.tsv) <(cut -f 1,2,5- run/log.tsv)
    done
    ((status == 0 && at > 30))
}
