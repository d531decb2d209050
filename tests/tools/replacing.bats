#!/usr/bin/env bats
# Every tool: the files that it replaces, a model that changes under it, and closed descriptors.

load helpers

TINY=(-q --layers 1 --width 16 --heads 2 --context 16 --batch 4 --steps 2 --threads 1)

setup_file() {
    cd "$BATS_FILE_TMPDIR" || return
    prose 3000 | tok >stream
    shard -q <stream
    train "${TINY[@]}" shards
    train "${TINY[@]}" --seed 2 -o other shards
    cp run/best.safetensors model
}

setup() {
    cp -r "$BATS_FILE_TMPDIR"/{stream,shards,run,other,model} "$BATS_TEST_TMPDIR"
    cd "$BATS_TEST_TMPDIR" || return
    umask 022
}

# keeps_link_and_mode FILE COMMAND...: it writes FILE, which is a link to a private file.
keeps_link_and_mode() {
    local file=$1
    shift
    mkdir -p "$(dirname "$file")"
    echo old >target
    chmod 600 target
    ln -sfr target "$file"
    "$@"
    [[ -L $file && $(stat -c %a target) == 600 && $(head -c 3 target | tr -d '\0') != old ]]
    [[ -z $(find . -name '*.partial') ]]
}

@test "ckpt-convert follows a link and keeps the mode, in every format" {
    keeps_link_and_mode link ckpt-convert -q model link
    keeps_link_and_mode link.gguf ckpt-convert -q model link.gguf
    for name in model.safetensors config.json tokenizer.json; do
        rm -rf hf
        keeps_link_and_mode "hf/$name" ckpt-convert -q --to hf model hf
    done
    for mode in 600 444; do
        chmod $mode model
        ckpt-convert -q --dtype f16 model model
        [[ $(stat -c %a model) == "$mode" ]]
    done
}

@test "a link to a file that is not there yet is followed, and a loop of links is refused" {
    ln -s ../made shards/link
    ckpt-convert -q model shards/link
    [[ -L shards/link && -f made ]]
    ln -s loop loop
    fails 1 '^ckpt-convert: loop: .*symbolic links' ckpt-convert model loop
}

@test "train follows links and keeps modes, when it resumes and when it starts again" {
    for name in best.safetensors last.safetensors config log.tsv; do
        rm -r run
        train "${TINY[@]}" shards
        chmod 600 "run/$name"
        mv "run/$name" target
        ln -s ../target "run/$name"
        before=$(cksum <target)
        train "${TINY[@]}" --force --seed 2 shards
        train -q --resume --steps 4
        [[ -L run/$name && $(stat -c %a target) == 600 && $(cksum <target) != "$before" ]]
    done
}

@test "a private run's final weights stay private" {
    chmod 600 run/*.safetensors
    train "${TINY[@]}" --force shards
    [[ $(stat -c %a run/*.safetensors | sort -u) == 600 ]]
    train -q --resume --steps 4 --keep 1
    [[ $(stat -c %a run/*.safetensors run/finished/* | sort -u) == 600 ]]
}

@test "shard keeps the modes of a directory and its files" {
    chmod 600 shards/*
    chmod 750 shards
    shard -q --size 500 <stream
    [[ $(stat -c %a shards) == 750 && $(stat -c %a shards/* | sort -u) == 600 ]]
}

@test "train-plot follows a link and keeps the mode" {
    command -v gnuplot >/dev/null || skip "gnuplot is not installed"
    keeps_link_and_mode link.svg train-plot -q --charts lr run -o link.svg
}

# across CHANGE COMMAND...: gives it one line before the change and again after. Sets `status`.
across() {
    local LC_ALL=C
    rm -f to from
    mkfifo to from
    "${@:2}" <to >from 2>err 3>&- &
    exec 7>to 8<from
    echo the >&7
    read -r first <&8
    $1
    echo the >&7
    exec 7>&-
    read -r second <&8 || true
    exec 8<&-
    status=0
    wait $! || status=$?
}

@test "a model that is written over while in use gives a message, and one that is replaced, the old answers" {
    for tool in 'sample --lines -t 0 -n 5' 'ckpt-eval --lines' 'chat -t 0 -n 1'; do
        read -ra command <<<"$tool -q --threads 1 m"
        for change in 'cp other/best.safetensors m' 'truncate -s 0 m'; do
            cp model m
            touch -d yesterday m
            across "$change" "${command[@]}"
            [[ $status == 1 && -z $second ]]
            grep -q 'changed while in use' err
        done
        cp model m
        across 'ckpt-convert -q other/best.safetensors m' "${command[@]}"
        [[ $status == 0 && ($tool == chat* || $first == "$second") ]]
    done
}

@test "with standard descriptors closed, no message or result lands in a file" {
    train "${TINY[@]:1}" -o closed shards <&- >&- 2>&- || true
    for name in best last final; do cmp {run,closed}/$name.safetensors; done
    [[ ! -s closed/.lock && $(cut -f 1 closed/log.tsv | xargs) == 'step 1 2' ]]
    shard -o again <stream >&- 2>&- || true
    diff -r shards again
    ckpt-convert model open
    ckpt-convert model shut <&- >&- 2>&- || true
    cmp open shut
}

@test "a closed standard input or output is an error, not an empty one" {
    for command in tok 'shard -o new' 'sample --lines model' 'ckpt-eval -q model' 'chat -q model' 'train -o new -'; do
        fails 1 'stdin: .*Bad file descriptor' sh -c "$command <&-"
    done
    for path in "$BUILD"/bin/*; do
        # shellcheck disable=SC2016
        fails 1 'stdout: cannot write: Bad file descriptor' sh -c '"$0" --help >&-' "$path"
    done
}
