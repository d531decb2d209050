#!/usr/bin/env bats
# train: weights are kept until others replace them, and a job saves whatever ends it.
# shellcheck disable=SC2030,SC2031,SC2034,SC2154 # background.bash shares `running` and `stopped`

load train
load background

ENDLESS=(--steps 1000000 --eval-every 0 --save-every 0 --threads 1)

# ends_with STATUS: waits for the run in the background.
ends_with() {
    local status=0
    wait "$running" || status=$?
    running=
    cat err
    [[ $status == "$1" ]]
}

saved_its_last_step() {
    [[ $(note step "$1/last.safetensors") == "$(column step "$1" | tail -n 1)" ]]
}

@test "a run that has lost its last checkpoint is refused, and nothing is deleted" {
    tiny --steps 3 --save-every 1 --keep 3 shards
    rm run/{last,final}.safetensors
    for _ in with-best with-steps-alone; do
        before=$(snapshot run)
        fails 1 '^train: run/last.safetensors: is missing.* --init .* --force' train --resume
        fails 1 'already holds a checkpoint' tiny shards
        [[ $(snapshot run) == "$before" ]]
        rm -f run/best.safetensors
    done
}

@test "a job writes only to the folder that it locked, and says where that went" {
    start "${ENDLESS[@]}" shards
    await has_rows run 1
    mv run old
    tiny --steps 1 --width 8 shards
    before=$(snapshot run)
    stop TERM
    [[ $stopped == 143 && $(snapshot run) == "$before" ]]
    grep -q "warning: run: was moved during the run, which is now in $(pwd -P)/old" err
    saved_its_last_step old
}

@test "a job whose folder is removed says so, and leaves the next one alone" {
    start "${ENDLESS[@]}" shards
    await has_rows run 1
    rm -r run
    tiny --steps 1 --width 8 shards
    before=$(snapshot run)
    stop TERM
    [[ $stopped == 1 && $(<err) == 'train: run: was removed during the run' ]]
    [[ $(snapshot run) == "$before" ]]
}

@test "--force leaves the old run as it is until the new one has saved" {
    tiny --steps 2 --keep 1 shards
    before=$(snapshot run)
    fails 1 'diverged' tiny --force --lr 1e30 --clip 0 --steps 20 --eval-every 0 --save-every 0 shards
    [[ $(snapshot run) == "$before" ]]
    start --force "${ENDLESS[@]}" shards
    await has_rows run/pending 1
    stop KILL
    [[ $(snapshot run | grep -v ' run/pending/') == "$before" ]]
    tiny --force --steps 1 shards
    [[ ! -e run/pending && ! -e run/step-00000002.safetensors && $(column step run) == 1 ]]
}

@test "damaged validation data ends the job only once its weights are saved" {
    prose 200000 | tok | shard -q --val 0.9 -o long
    options=(--steps 3 --eval-every 3 --eval-tokens 0 --threads 1)
    tiny --steps 1 shards
    cp -r long damaged
    damage damaged/tokens-00000.bin -20000
    fails 1 '^train: damaged/.*; saved at step 3$' tiny --force "${options[@]}" damaged
    tiny "${options[@]}" --eval-every 0 -o whole long
    cmp <(sample -t 0 -n 9 whole/final.safetensors) <(sample -t 0 -n 9 run/last.safetensors)
    [[ $(note step run/best.safetensors) == 3 && ! -e run/final.safetensors ]]
}

@test "data that shard replaces under a job ends it only once it has saved" {
    prose 300000 | tok >stream
    shard -q --size 1000 -o many <stream
    start "${ENDLESS[@]}" --batch 1 many
    await has_rows run 1
    kill -STOP "$running"
    prose 6000 | tok | shard -q -o many
    kill -CONT "$running"
    ends_with 1
    grep -q "^train: many.*; saved at step $(note step run/last.safetensors)$" err
    saved_its_last_step run
    shard -q --size 1000 -o many <stream
    train -q --resume --stop-after $(($(note step run/last.safetensors) + 1))
}

@test "a hang-up, a limit on CPU time and other ending signals save too" {
    for signal in HUP XCPU PIPE USR2 ALRM; do
        env --default-signal train "${TINY[@]}" "${ENDLESS[@]}" -o $signal shards >out 2>err 3>&- &
        running=$!
        await has_rows $signal 1
        stop $signal
        [[ $stopped == $((128 + $(kill -l $signal))) ]]
        saved_its_last_step $signal
    done
}

@test "Ctrl-C is acknowledged, and does not wait for a long step to end" {
    train "${TINY[@]:1}" "${ENDLESS[@]}" --batch 1000000 --accumulate 250000 shards >out 2>err 3>&- &
    running=$!
    await test -f run/log.tsv
    stop INT
    [[ $stopped == 130 && -z $(column step run) ]]
    grep -q '^train: saving and stopping; Ctrl-C again' err
    grep -q '^train: stopped before the first step' err
}

@test "a second Ctrl-C exits at once, and the last save stands" {
    tiny "${ENDLESS[@]}" --stop-after 1 shards
    before=$(cksum <run/last.safetensors)
    mkfifo run/last.safetensors.partial # opening it waits for a reader, so the save never ends
    train --resume >out 2>err 3>&- &
    running=$!
    await has_rows run 2
    kill -INT "$running"
    await grep -q 'Ctrl-C again' err
    sleep 0.1
    stop INT
    [[ $stopped == 130 && $(cksum <run/last.safetensors) == "$before" ]]
}

@test "a pause does not count towards --time" {
    start --time 0.6 --schedule linear --warmup 0 --lr 0.01 --min-lr 0 --eval-every 0 --threads 1 shards
    await has_rows run 0
    kill -STOP "$running"
    sleep 1
    kill -CONT "$running"
    ends_with 0
    column seconds run | awk '$1 - last >= 1 { exit 1 } { last = $1 }'
    near "$(column lr run | tail -n 1)" 0 0.005
}

@test "a config that was written by hand is kept, and the run still resumes" {
    mkdir run
    printf '# mine\nsteps = 4  # few\n' | tee mine >run/config
    train "${TINY[@]:1}" -c run/config --stop-after 2 shards 2>err
    grep -q 'config was written by hand, and is kept' err
    train -q --resume
    tiny --steps 4 -o whole shards
    same_run whole run
    tiny --force --steps 1 shards
    cmp mine run/config
    grep -qx 'steps = 1' run/config.full
}

@test "a longer run keeps the weights that it had finished with" {
    tiny --steps 2 shards
    cp run/final.safetensors earlier
    train -q --resume --steps 9 --stop-after 3
    cmp earlier run/finished/step-00000002.safetensors
}

@test "equal checkpoints are one file, and replacing one leaves the others" {
    tiny --steps 2 --keep 1 --eval-every 0 shards
    [[ run/final.safetensors -ef run/best.safetensors ]]
    [[ run/final.safetensors -ef run/step-00000002.safetensors ]]
    cp run/final.safetensors earlier
    train -q --resume --steps 4
    cmp earlier run/finished/step-00000002.safetensors
    [[ $(note step run/best.safetensors) == 4 ]]
}

@test "a fine-tune that ends at its best keeps one copy, and has the same bytes if resumed" {
    options=(-q --init "$(tiny --steps 2 -o base shards)" --steps 4 --eval-every 2 --keep 1 shards)
    train "${options[@]}" -o whole
    [[ whole/final.safetensors -ef whole/best.safetensors ]]
    [[ ! base/final.safetensors -ef base/best.safetensors ]]
    train "${options[@]}" --stop-after 3
    train -q --resume
    same_run whole run
    rm run/final.safetensors
    train -q --resume
    same_run whole run
}

@test "a longer run is not complete, even if its final weights were set aside before" {
    tiny --steps 2 shards
    mkdir run/finished
    ln run/final.safetensors run/finished/step-00000002.safetensors
    train -q --resume --steps 9 --stop-after 3
    [[ ! -e run/final.safetensors && -e run/finished/step-00000002.safetensors ]]
}

@test "weights that a dead run left pending are not replaced by their own adapter" {
    mkdir -p run/pending
    cp "$(tiny --steps 1 -o base shards)" run/pending
    fails 2 'would be removed with the run' train --init run/pending/best.safetensors --lora 2 --steps 1 shards
    cmp base/best.safetensors run/pending/best.safetensors
}

@test "a base that changes under a LoRA run ends it only once the adapter is saved" {
    base=$(tiny --steps 1 -o base shards)
    train -q --device cpu --init "$base" --lora 2 "${ENDLESS[@]}" shards >out 2>err 3>&- &
    running=$!
    await has_rows run 1
    touch "$base"
    await test -e run/last.safetensors
    ends_with 1
    grep -q 'changed while in use.*; saved at step' err
    saved_its_last_step run
    train -q --resume --stop-after $(($(note step run/last.safetensors) + 1))
}

@test "the printed path comes with a warning when it is a stale model" {
    warns() {
        fails 0 "^train: warning: $1/best.safetensors: is from step $2" "${@:3}"
    }
    warns run '2, and the latest step was not validated; .* step 3 are in run/last' \
        tiny --steps 9 --eval-every 2 --stop-after 3 shards
    [[ -z $(train -q --resume 2>&1 >/dev/null) ]]
    warns tuned '0, since training never improved' \
        train -q --init run/best.safetensors --lr 10 --steps 2 -o tuned shards
    warns tuned '0, since training never improved' train -q --resume -o tuned
}
