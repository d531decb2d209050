#!/usr/bin/env bats
# SIGKILL at random moments: while starting, stepping, validating and saving.

load ../tools/train

@test "200 kills, each followed by --resume, end in the undisturbed run" {
    options=("${TINY[@]}" --threads 1 --steps 1500 --dropout 0.1 --eval-every 5 --eval-tokens 64
        --save-every 3 --keep 2 --resume shards)
    train "${options[@]}" -o whole
    RANDOM=1
    local kills status
    for ((kills = 0; kills < 200; )); do
        status=0
        timeout --foreground --preserve-status -s KILL "$((RANDOM % 400 + 10))e-4" \
            train "${options[@]}" >/dev/null || status=$?
        if ((status == 137)); then
            kills=$((kills + 1))
        else # on a fast machine the run ends first, and another begins
            ((status == 0))
            same_run whole run
            rm -r run
        fi
    done
    train "${options[@]}"
    same_run whole run
}
