#!/usr/bin/env bats
# Each allocation and write of a tool fails in turn, and then the address space runs out.
# shellcheck disable=SC2317 # the sweeps call the functions that look unreachable

load ../tools/train

# judge STATUS UNHARMED: the tool gave its usual output, or exited 1 and said why.
judge() {
    if (($1 == 0)); then
        cmp expected output
    else
        (($1 == 1))
        grep -qiE '^[a-z-]+: .*(memory|space)' said
    fi
    "$2"
}

# each_failure PREPARE UNHARMED COMMAND...: runs it, on the file `input`, once for each call that can
# fail. PREPARE comes before each run, and UNHARMED checks the files after it.
each_failure() {
    local prepare=$1 unharmed=$2 at status
    shift 2
    touch input
    "$prepare"
    "$@" <input >expected
    for ((at = 1; ; at++)); do
        "$prepare"
        status=0
        FAIL_AT=$at FAILED_MARK=failed-$at LD_PRELOAD=$BUILD/tests/failing.so \
            "$@" <input >output 2>said || status=$?
        [[ -e failed-$at ]] || break
        echo "$1, call $at: status $status: $(<said)" >last-run
        judge $status "$unharmed"
    done
    ((status == 0 && at > 10))
}

teardown() {
    [[ ! -e last-run ]] || cat last-run
}

@test "tok says why it failed" {
    prose 2000 >input
    each_failure true true tok --threads 1 --train 270
    mv expected tokenizer.json
    rm failed-*
    each_failure true true tok --threads 1 -v tokenizer.json
}

@test "shard leaves the old directory or the new, whole" {
    prose 2000 | tok >input
    is_whole() { shard -q --check shards; }
    each_failure true is_whole shard -q --size 1000
}

@test "train resumes to the undisturbed run" {
    options=("${TINY[@]}" --threads 1 --steps 3 --save-every 1 --eval-every 3 --eval-tokens 32 --resume shards)
    train "${options[@]}" -o whole
    train "${options[@]}" -o begun --stop-after 1
    begin() { rm -rf run && cp -r begun run; }
    resumes() {
        train "${options[@]}" >/dev/null
        cmp whole/last.safetensors run/last.safetensors
        cmp whole/best.safetensors run/best.safetensors
        [[ $(cut -f 1 run/log.tsv) == $'step\n1\n2\n3' ]]
    }
    each_failure begin resumes train "${options[@]}"
}

@test "with too few threads to be had, the tools give the same results" {
    # limited THREADS COMMAND...: it must have been refused one.
    limited() {
        THREAD_LIMIT=$1 FAILED_MARK=refused LD_PRELOAD=$BUILD/tests/failing.so "${@:2}" 2>said
        rm refused
        [[ ! -s said ]]
    }
    options=("${TINY[@]}" --steps 6 --save-every 2 --eval-every 3 --force shards)
    prose 400000 >text
    tok --threads 1 text >ids
    model=$(train "${options[@]}" --threads 1 -o whole)
    sample -q --threads 1 --seed 1 -n 20 "$model" >sampled
    for threads in 0 2; do
        limited $threads tok --threads 4 text >output
        cmp ids output
        limited $threads sample -q --threads 4 --seed 1 -n 20 "$model" >output
        cmp sampled output
        limited $threads train "${options[@]}" --threads 4
        same_run whole run
    done
    limited 0 train "${TINY[@]}" --threads 1 --time 0.05 -o timed shards
    [[ -e timed/final.safetensors ]]
}

@test "sample, chat and ckpt-eval say why they failed" {
    tiny --steps 1 shards
    printf 'the king\nof\n' >input
    each_failure true true sample run/best.safetensors --threads 1 --lines -n 20 --seed 1
    rm failed-*
    each_failure true true chat -q run/best.safetensors --threads 1 -n 20 --seed 1
    rm failed-*
    each_failure true true ckpt-eval -q run/best.safetensors --threads 1
}

@test "ckpt-convert leaves the old file or the new, whole" {
    tiny --steps 1 shards
    ckpt-convert --dtype f16 run/best.safetensors new
    make_old() { echo old >model; }
    is_whole() { [[ ! -e model.partial ]] && { cmp -s new model || [[ $(<model) == old ]]; }; }
    each_failure make_old is_whole ckpt-convert -q --dtype f16 run/best.safetensors model
}

@test "train-plot leaves the old picture or the new, whole" {
    command -v gnuplot >/dev/null || skip "gnuplot is not installed"
    tiny --steps 3 shards
    train-plot --charts lr run -o new.svg
    make_old() { echo old >run.svg; }
    is_whole() { cmp -s new.svg run.svg || [[ $(<run.svg) == old ]]; }
    each_failure make_old is_whole train-plot -q --charts lr run -o run.svg
}

@test "under a limit on address space, train finishes or names the lack of memory" {
    local kib status outcomes=
    echo run/best.safetensors >expected
    for precision in fp32 bf16; do
        for kib in 16000 24000 32000 48000 64000 96000 150000 250000 400000 800000; do
            status=0
            (ulimit -v $kib && exec timeout 60 train -q --force --precision $precision --threads 1 \
                --layers 2 --width 256 --context 64 --batch 8 --steps 1 --eval-every 0 shards) \
                >output 2>said || status=$?
            echo "$precision in $kib KiB: status $status: $(<said)" >last-run
            judge $status true
            outcomes+=$status
        done
    done
    [[ $outcomes == 1*0 ]]
}
