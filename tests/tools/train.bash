# What train's suites share: a little text in `shards`, and a model that trains in milliseconds.

load "${BASH_SOURCE[0]%/*}/helpers"

setup_file() {
    prose 6000 | tok | shard -q -o "$BATS_FILE_TMPDIR/shards" >/dev/null
}

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    cp -r "$BATS_FILE_TMPDIR/shards" shards
}

TINY=(-q --device cpu --layers 1 --width 16 --heads 2 --context 16 --batch 4)

tiny() {
    train "${TINY[@]}" "$@"
}

# column NAME RUN: that column of the log, a line a row.
column() {
    awk -F'\t' -v name="$1" '
        NR == 1 { for (i = 1; i <= NF; i++) if ($i == name) wanted = i; next }
        { print $wanted }' "$2/log.tsv"
}

# validated RUN: the steps that have a validation loss, on one line.
validated() {
    awk -F'\t' 'NR > 1 && $8 != "" { print $1 }' "$1/log.tsv" | xargs
}

# note KEY CHECKPOINT
note() {
    head -c 20000 "$2" | grep -aoE "\"note\.$1\":\"[^\"]*\"" | cut -d'"' -f4
}

# setting KEY ARGUMENT...: what train would choose.
setting() {
    local key=$1
    shift
    train --print-config "$@" | sed -nE "s/^$key = //p"
}

# same_run A B: the checkpoints are the same, and so are the logs but for their times.
same_run() {
    diff <(cd "$1" && cksum ./*.safetensors) <(cd "$2" && cksum ./*.safetensors)
    diff <(cut -f 1,2,5- "$1/log.tsv") <(cut -f 1,2,5- "$2/log.tsv")
}

# snapshot FOLDER: prints the names and checksums of all that it holds.
snapshot() {
    find "$1" -type f -exec cksum {} + | sort -k 3
}

# await COMMAND...: waits up to a minute for it to succeed.
await() {
    local tries
    for ((tries = 0; tries < 6000; tries++)); do
        "$@" && return
        sleep 0.01
    done
    return 1
}

# has_rows RUN COUNT
has_rows() {
    [[ -f $1/log.tsv ]] && (($(wc -l <"$1/log.tsv") > $2))
}

# conversation QUESTION REPLY
conversation() {
    printf '{"messages":[{"role":"user","content":"%s"},{"role":"assistant","content":"%s"}]}\n' "$@"
}
