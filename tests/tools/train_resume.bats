#!/usr/bin/env bats
# train: stopping, resuming, and never losing what a folder holds.
# shellcheck disable=SC2030,SC2031,SC2034,SC2154 # background.bash shares `running` and `stopped`

load train
load background

@test "12 steps are 5 and 7, with dropout, several epochs and either precision" {
    prose 300 | tok | shard -q -o small
    for precision in fp32 bf16; do
        options=(--steps 12 --dropout 0.2 --precision "$precision" --eval-every 4 --save-every 3 --keep 3)
        tiny "${options[@]}" -o "whole-$precision" small
        [[ $(tiny "${options[@]}" --stop-after 5 -o "$precision" small) == "$precision/best.safetensors" ]]
        [[ $(note step "$precision/last.safetensors") == 5 && ! -e $precision/final.safetensors ]]
        train -q --resume --threads 3 -o "$precision"
        same_run "whole-$precision" "$precision"
    done
}

@test "fine-tuning on conversations resumes exactly, even once its model is gone" {
    for i in {1..9}; do conversation "$i" "$((i ** i))"; done | tok --chat | shard -q --val 0.3 -o chat
    tiny --steps 1 --context 48 -o base shards
    options=(-q --init base/best.safetensors --steps 6 --optimizer sgd --batch 3 --accumulate 2)
    train "${options[@]}" -o whole chat
    train "${options[@]}" --stop-after 2 chat
    fails 2 'did not begin from --init whole/final' train --resume --init whole/final.safetensors
    rm -r base
    train "${options[@]}" --resume chat
    same_run whole run
}

@test "SIGINT, SIGTERM and SIGUSR1 save, and exit with 128 plus their number" {
    options=(--steps 1000000 --save-every 0 --eval-every 7 --threads 1)
    rows=0
    for signal in INT TERM USR1; do
        start "${options[@]}" --resume shards
        await has_rows run $((rows + 1))
        stop $signal
        rows=$(column step run | tail -1)
        [[ $stopped == $((128 + $(kill -l $signal))) && ! -s out && ! -s err ]]
        [[ $(note step run/last.safetensors) == "$rows" ]]
    done
    train -q --resume --stop-after $((rows + 1))
    tiny "${options[@]}" --stop-after $((rows + 1)) -o whole shards
    diff <(cut -f 1,2,5- run/log.tsv) <(cut -f 1,2,5- whole/log.tsv)
    cmp run/last.safetensors whole/last.safetensors
}

@test "a signal cuts a validation short, and resuming makes up for it" {
    prose 150000 | tok | shard -q --val 0 -o long
    options=(--steps 2 --eval-every 2 --save-every 1 --val-data long --eval-tokens 0 --threads 1)
    start "${options[@]}" shards
    await test -f run/last.safetensors
    stop TERM
    [[ ! -e run/final.safetensors ]] || skip 'the validation ended before the signal came'
    [[ $stopped == 143 && -z $(validated run) ]]
    train -q --resume
    tiny "${options[@]}" -o whole shards
    same_run whole run
}

@test "kills at any moment end in the undisturbed run" {
    options=(--steps 120 --dropout 0.1 --eval-every 5 --eval-tokens 64 --save-every 7 --keep 2 --threads 1)
    tiny "${options[@]}" -o whole shards
    for ((rows = 0; rows < 120; rows += 6)); do
        start "${options[@]}" --resume shards
        await has_rows run $rows
        stop KILL
    done
    tiny "${options[@]}" --resume shards
    same_run whole run
}

@test "what a kill leaves beyond the last save is dropped" {
    options=(--steps 12 --eval-every 2 --save-every 2 --keep 9)
    tiny "${options[@]}" -o whole shards
    tiny "${options[@]}" --stop-after 4 shards
    cp run/last.safetensors early
    train -q --resume --stop-after 9
    mv early run/last.safetensors
    printf '10\t640\t0.1' >>run/log.tsv
    echo torn >run/last.safetensors.partial
    train -q --resume --stop-after 5
    [[ $(column step run | xargs) == '1 2 3 4 5' && ! -e run/step-00000006.safetensors ]]
    train -q --resume
    same_run whole run
}

@test "a run killed before its first save starts afresh, as the same run" {
    options=(--steps 1000000 --eval-every 0 --save-every 0 --threads 1)
    tiny "${options[@]}" --stop-after 3 -o whole shards
    start "${options[@]}" shards
    await has_rows run 4
    stop KILL
    train -q --resume --stop-after 3
    same_run whole run
    rm run/*.safetensors
    train -q --resume --width 8 --steps 1 shards
    grep -qx 'layers = 2' run/config
}

@test "a full disk during a save exits 1, and the previous checkpoint resumes" {
    tiny --steps 9 -o whole shards
    tiny --steps 9 --stop-after 3 shards
    fails 1 '^train: run/last.safetensors: cannot write' with_file_limit 100 train -q --resume
    [[ $(note step run/last.safetensors) == 3 && ! -e run/final.safetensors ]]
    [[ -z $(find run -name '*.partial') ]]
    train -q --resume
    same_run whole run
}

@test "resuming a finished run only prints the path, and a greater length reopens it" {
    options=(--schedule constant --warmup 2 --eval-every 4)
    tiny "${options[@]}" --steps 4 --resume shards
    before=$(snapshot run)
    [[ $(train --resume 2>&1) == run/best.safetensors && $(snapshot run) == "$before" ]]
    fails 2 'already at step 4' train --resume --steps 3

    train -q --resume --steps 12 --stop-after 6
    [[ ! -e run/final.safetensors ]]
    train -q --resume
    tiny "${options[@]}" --steps 12 -o whole shards
    same_run whole run
    rm run/final.safetensors
    train -q --resume
    same_run whole run
}

@test "resuming refuses any other difference by name, and changes nothing" {
    tiny --steps 9 --stop-after 2 shards
    before=$(snapshot run)
    for change in lr=0.5 width=32 seed=2 batch-tokens=64 dropout=0.5 schedule=linear precision=bf16; do
        fails 2 "cannot be resumed with ${change/=/ = }; leave out --${change%=*}" train --resume "--$change"
    done
    prose 7000 | tok | shard -q -o other
    fails 1 '^train: other: not the data that run/last.safetensors was trained on' train --resume other
    fails 1 'validated on other data' train --resume --val-data other
    fails 2 'did not begin from --init' train --resume --init run/best.safetensors
    [[ $(snapshot run) == "$before" ]]
    sed -i 's/^clip = .*/clip = 2/' run/config
    fails 2 'has clip = 1, and cannot be resumed with clip = 2' train --resume
}

@test "last.safetensors and the data are enough to resume, wherever they are" {
    tiny --steps 9 -o whole shards
    tiny --steps 9 --stop-after 2 shards
    mkdir moved
    mv run/last.safetensors shards moved
    train -q --resume -o moved --eval-every 3 --save-every 1 moved/shards 2>err
    grep -q 'warning: moved/log.tsv: the rows up to step 2' err
    cmp whole/last.safetensors moved/last.safetensors
}

@test "a spooled run resumes with its stream or without, but not with another" {
    tiny --steps 9 -o whole shards
    prose 6000 | tok >stream
    tiny --steps 9 --stop-after 2 - <stream
    before=$(snapshot run)
    prose 5000 | tok >other
    fails 1 '^train: stdin: not the data' train --resume - <other
    [[ $(snapshot run) == "$before" ]]
    train -q --resume --stop-after 5 - <stream
    train -q --resume
    same_run whole run
    [[ ! -e run/spool.new ]]
}

@test "a damaged or missing last checkpoint is refused, not replaced" {
    tiny --steps 2 shards
    damage run/last.safetensors 60000
    before=$(snapshot run)
    fails 1 '^train: run/last.safetensors: damaged' train --resume --steps 4
    [[ $(snapshot run) == "$before" ]]
    cp run/best.safetensors run/last.safetensors
    fails 1 'no run to resume; use --init' train --resume
    rm run/last.safetensors
    fails 1 'run/last.safetensors: is missing' train --resume
}

@test "a checkpoint is replaced only with --force, and only by a run that can start" {
    prose 6000 | tok | tiny --steps 4 --keep 2 --save-every 1 -
    before=$(snapshot run)
    fails 1 '^train: run: already holds a checkpoint; use --resume .* --force' tiny shards
    fails 2 'cannot be shared' tiny --force --heads 3 shards
    fails 1 'No such file' tiny --force absent
    fails 1 'too little memory' train --force --device cpu --layers 1000 --width 65536 shards
    prose 10 | tok >few
    fails 1 'too few' tiny --force - <few
    cp -r shards damaged
    damage "$(find damaged -name '*tokens*' | sort | head -1)" 5000
    fails 1 'damaged' tiny --force damaged
    [[ $(snapshot run) == "$before" ]]

    tiny --force --steps 9 --stop-after 1 shards
    [[ $(cd run && echo ./*.safetensors) == './best.safetensors ./last.safetensors' ]]
    [[ $(column step run) == 1 && $(note step run/best.safetensors) == 1 ]]
}

@test "a second train on one folder is refused" {
    start --steps 1000000 --threads 1 shards
    await has_rows run 0
    fails 1 '^train: run: in use by another train' tiny --force shards
    stop TERM
    [[ $stopped == 143 ]]
}

@test "files that only have the names of a run's are left alone" {
    mkdir -p run/spool.new
    for name in config log.tsv spool.new/notes; do echo mine >"run/$name"; done
    for name in config log.tsv; do
        fails 1 "^train: run/$name: is not a run's" tiny --steps 1 shards
        [[ $(<"run/$name") == mine ]]
        rm "run/$name"
    done
    tiny --steps 1 shards
    [[ $(<run/spool.new/notes) == mine ]]
}

@test "a spool that is a link is replaced, and its target is left alone" {
    mkdir run
    ln -s ../shards run/spool
    prose 500 | tok | tiny --steps 1 -
    shard --check shards
    [[ ! -L run/spool && ! -L run/spool.new ]]
}

@test "--force does not remove the model that it is to fine-tune" {
    tiny --steps 1 --keep 1 shards
    ln -s run/final.safetensors link
    before=$(snapshot run)
    for model in run/best.safetensors "$PWD/run/step-00000001.safetensors" link; do
        fails 2 'would be removed .* another -o' train --force --init "$model" --steps 1 shards
    done
    [[ $(snapshot run) == "$before" ]]
    cp link run/base.safetensors
    train -q --force --init run/base.safetensors --steps 1 shards
}

@test "a moved run finds its spool, says which other data it lacks, and needs none once finished" {
    prose 6000 | tok | tiny --steps 4 --stop-after 2 -o spooled -
    mv spooled moved
    train -q --resume -o moved
    tiny --steps 4 --stop-after 2 shards
    mv shards elsewhere
    fails 1 '^train: run: was trained on shards, which is not there; name' train --resume
    train -q --resume elsewhere
    same_run moved run
    rm -r elsewhere
    [[ $(train --resume) == run/best.safetensors ]]
    fails 1 'was trained on elsewhere' train --resume --steps 5
}

@test "a signal while a stream is spooled leaves nothing behind" {
    mkfifo pipe
    mkdir temporary
    prose 6000 | tok >stream
    has_begun() {
        [[ -n $(find . -name '*.partial') ]]
    }
    for option in --force --print-config; do
        TMPDIR=temporary train "$option" - <pipe >out 2>err 3>&- &
        running=$!
        exec 7>pipe
        head -c -1 stream >&7
        await has_begun
        stop TERM
        exec 7>&-
        [[ $stopped == 143 && ! -s out && ! -s err && ! -e run && -z $(ls -A temporary) ]]
    done
}

@test "Ctrl-C saves, and also ends the shell's loop" {
    command -v script >/dev/null || skip "script(1) is not installed"
    echo "for run in first second; do train ${TINY[*]} --threads 1 --time 20 -o \$run shards; done" >loop
    { await has_rows first 0 && printf '\3' && await test -f first/last.safetensors; } |
        script -qec 'exec env --default-signal=INT bash loop' /dev/null || ended=$?
    [[ $ended == 130 && ! -e first/final.safetensors && ! -e second ]]
}

@test "a signal that also ends the reader of stderr is still only that signal" {
    mkfifo err
    train "${TINY[@]:1}" --threads 1 --steps 1000000 --eval-every 0 --save-every 0 shards 2>err 3>&- &
    running=$!
    grep -q '^train: device' <err
    await has_rows run 0
    stop TERM
    [[ $stopped == 143 && -f run/last.safetensors ]]
}

@test "a run that is shortened to where it stopped ends as any other does" {
    tiny --steps 9 --eval-every 9 --save-every 2 --keep 2 --stop-after 5 shards
    train -q --resume --steps 5
    [[ $(cd run && echo step-*) == 'step-00000004.safetensors step-00000005.safetensors' ]]
    [[ $(validated run) == 5 ]]
    cmp run/step-00000005.safetensors run/final.safetensors
}
