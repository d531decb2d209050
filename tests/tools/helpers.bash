# What the tools' tests share. tests/run puts the programs on PATH and sets BUILD.

bats_require_minimum_version 1.5.0
load "${BASH_SOURCE[0]%/*}/strict"

# Each test starts in an empty folder of its own.
setup() {
    cd "$BATS_TEST_TMPDIR" || return
}

# fails STATUS PATTERN COMMAND...: the command exits with STATUS, and says one line on stderr, which
# matches the extended regular expression.
fails() {
    local expected=$1 pattern=$2 status=0 message
    shift 2
    { message=$("$@" 2>&1 >&4) || status=$?; } 4>&1
    echo "exit status $status: $message" >&2
    [[ $status == "$expected" && $message != *$'\n'* && $message =~ $pattern ]]
}

# prose BYTES: that much English-like text, the same every time.
prose() {
    awk -v size="$1" 'BEGIN {
        n = split("the king and queen of a far land spoke to their people at dawn", words)
        for (state = 1; total < size; total += length(word)) {
            state = (state * 75 + 74) % 65537
            word = words[state % n + 1] (state % 11 == 0 ? ".\n" : " ")
            printf "%s", substr(word, 1, size - total)
        }
    }'
}

# damage FILE OFFSET: inverts one byte. A negative offset counts from the end.
damage() {
    local offset=$2 byte
    ((offset >= 0)) || offset=$(($(wc -c <"$1") + offset))
    byte=$(od -An -tu1 -j "$offset" -N 1 "$1")
    printf '%b' "\\0$(printf %o $((255 - byte)))" |
        dd of="$1" bs=1 seek="$offset" conv=notrunc status=none
}

# with_file_limit KIB COMMAND...: runs it as if the disk filled up at that size of file.
with_file_limit() {
    (ulimit -f "$1" && shift && exec "$@")
}

# near A B TOLERANCE
near() {
    echo "comparing $1 with $2" >&2
    [[ $1 =~ ^-?[0-9] && $2 =~ ^-?[0-9] ]] &&
        awk -v a="$1" -v b="$2" -v t="$3" 'BEGIN { exit !(a - b <= t && b - a <= t) }'
}
